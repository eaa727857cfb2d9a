cmake_minimum_required(VERSION 3.25)
project(headrace VERSION 0.2.0 LANGUAGES CXX)

option(HEADRACE_BUILD_PROGRAMS "Build the headrace command" ${PROJECT_IS_TOP_LEVEL})
option(HEADRACE_GATEWAY "Build headrace::gateway and, with the command, headrace serve and mxgate" ON)
option(HEADRACE_KAFKA "Build headrace::kafka, which needs librdkafka, and with the command headrace-kafka"
    ${HEADRACE_BUILD_PROGRAMS})
option(HEADRACE_HUDI "With HEADRACE_PARQUET, build headrace::hudi and, with the command, headrace-hudi" ON)
option(HEADRACE_BUILD_TESTS "Build the tests, which need Catch2" OFF)
option(HEADRACE_BUILD_FUZZERS "Build the libFuzzer targets, which need Clang" OFF)
option(HEADRACE_PARQUET "Build headrace::parquet, which needs Arrow C++" OFF)
option(HEADRACE_ARCHIVES "Build headrace::archives for zip, tar and xlsx, which needs libarchive and Expat"
    ${HEADRACE_PARQUET})
option(HEADRACE_REMOTE "Build headrace::remote for the web and object stores, which needs libcurl and Arrow C++"
    ${HEADRACE_PARQUET})
option(HEADRACE_PYTHON "Build the Python package, which needs pybind11" OFF)
option(HEADRACE_INSTALL "Install the library and its CMake package" ${PROJECT_IS_TOP_LEVEL})
option(HEADRACE_WERROR "Make warnings errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
    endif()
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Arrow and gRPC ask for it, and the cache keeps it, so a second configuration would otherwise compile everything again.
set(THREADS_PREFER_PTHREAD_FLAG ON)

include(GNUInstallDirs)
include(cmake/Unity.cmake)
include(cmake/Warnings.cmake)

# What is installed finds headrace's libraries beside it, and the others where they were at the build.
if(NOT DEFINED CMAKE_INSTALL_RPATH)
    file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${bin_to_lib}")
    set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

add_subdirectory(lib)
if(HEADRACE_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(benchmarks)
endif()
if(HEADRACE_BUILD_PROGRAMS)
    add_subdirectory(examples)
endif()
if(HEADRACE_PYTHON)
    add_subdirectory(bindings/python)
endif()
if(HEADRACE_BUILD_TESTS AND TARGET headrace_hudi_program AND TARGET headrace_kafka_program)
    # What runs under the sanitizers. The samples and the benchmarks would only lengthen those builds.
    add_custom_target(headrace_tested)
    add_dependencies(headrace_tested
        headrace_tests headrace_cli headrace_gateway_program headrace_kafka_program headrace_hudi_program
        sample_embed_gateway)
endif()
if(HEADRACE_INSTALL)
    include(cmake/Install.cmake)
endif()
if(HEADRACE_BUILD_FUZZERS OR HEADRACE_BUILD_TESTS)
    add_subdirectory(tests/fuzz)
endif()
