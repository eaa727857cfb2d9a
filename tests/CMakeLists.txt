find_package(Catch2 3 CONFIG REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
include(Catch)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(headrace_tests ${sources})
# A few tests reach behind the public API, to choose range sizes and to learn which values go in binary.
target_include_directories(headrace_tests PRIVATE unit "${PROJECT_SOURCE_DIR}/lib")
target_link_libraries(headrace_tests PRIVATE
    headrace::headrace Catch2::Catch2WithMain PostgreSQL::PostgreSQL fmt::fmt hwy::hwy)
# The time goes to the library and the server, so optimising the tests would only slow the build.
target_compile_options(headrace_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
headrace_unity(headrace_tests)
headrace_warnings(headrace_tests)

catch_discover_tests(headrace_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

file(GLOB releases RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/releases" CONFIGURE_DEPENDS releases/[0-9]*)
foreach(release IN LISTS releases)
    add_executable(release_${release} releases/${release}/program.cpp)
    target_link_libraries(release_${release} PRIVATE headrace::headrace)
    target_compile_options(release_${release} PRIVATE -O0 -U_FORTIFY_SOURCE)
    headrace_warnings(release_${release})
endforeach()
