find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka>=2.4)

file(GLOB sources CONFIGURE_DEPENDS fault.cpp settings.cpp client/*.cpp decoding/*.cpp running/*.cpp store/*.cpp)
file(GLOB program_sources CONFIGURE_DEPENDS main.cpp sql/*.cpp)

add_library(headrace_consumer STATIC ${sources})
target_link_libraries(headrace_consumer
    PUBLIC headrace_common
    PRIVATE fmt::fmt OpenSSL::Crypto PkgConfig::rdkafka simdjson::simdjson)
headrace_unity(headrace_consumer)
headrace_warnings(headrace_consumer)

if(NOT HEADRACE_KAFKA)
    return()
endif()
add_executable(headrace_kafka ${program_sources})
set_target_properties(headrace_kafka PROPERTIES OUTPUT_NAME headrace-kafka)
target_compile_definitions(headrace_kafka PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(headrace_kafka PRIVATE headrace_consumer headrace_common CLI11::CLI11)
headrace_unity(headrace_kafka)
headrace_warnings(headrace_kafka)
headrace_install_program(headrace_kafka)
