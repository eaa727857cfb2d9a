find_package(fmt CONFIG REQUIRED)

# It reaches behind the public API, to convert rows that no server takes.
add_executable(headrace_convert convert.cpp)
set_target_properties(headrace_convert PROPERTIES OUTPUT_NAME headrace-convert)
target_include_directories(headrace_convert PRIVATE "${PROJECT_SOURCE_DIR}/lib")
target_link_libraries(headrace_convert PRIVATE headrace::headrace fmt::fmt)
headrace_warnings(headrace_convert)
