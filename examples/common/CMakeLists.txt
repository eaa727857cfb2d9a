# What the three programs share.
add_library(headrace_common STATIC printer.cpp process.cpp secrets.cpp wording.cpp)
target_include_directories(headrace_common PUBLIC ..)
target_link_libraries(headrace_common PUBLIC headrace::core fmt::fmt Threads::Threads)
headrace_unity(headrace_common)
headrace_warnings(headrace_common)
