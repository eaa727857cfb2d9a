find_package(OpenSSL REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

add_library(headrace_messages STATIC mxgate.proto)
protobuf_generate(TARGET headrace_messages)
target_include_directories(headrace_messages SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(headrace_messages PUBLIC protobuf::libprotobuf)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(headrace_gateway ${sources})
set_target_properties(headrace_gateway PROPERTIES OUTPUT_NAME headrace-gateway)
target_include_directories(headrace_gateway PRIVATE ..)
target_compile_definitions(headrace_gateway PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
# No row passes through this code, so optimising it would only slow the build.
target_compile_options(headrace_gateway PRIVATE -Og)
target_link_libraries(headrace_gateway PRIVATE headrace_consumer headrace_common headrace_messages gRPC::grpc++ OpenSSL::Crypto
    nlohmann_json::nlohmann_json spdlog::spdlog tomlplusplus::tomlplusplus)
headrace_join(headrace_gateway)
headrace_warnings(headrace_gateway)
headrace_install_program(headrace_gateway)

foreach(name mxgate mxgated)
    set(link "$<TARGET_FILE_DIR:headrace_gateway>/${name}")
    add_custom_command(TARGET headrace_gateway POST_BUILD
        COMMAND "${CMAKE_COMMAND}" -E create_symlink headrace-gateway "${link}")
    if(HEADRACE_INSTALL)
        install(FILES "${link}" TYPE BIN)
    endif()
endforeach()
