find_package(CLI11 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

add_library(headrace_messages STATIC mxgate.proto)
protobuf_generate(TARGET headrace_messages)
target_include_directories(headrace_messages SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(headrace_messages PUBLIC protobuf::libprotobuf)
# Without it, Abseil's headers call functions that only a debug build of Abseil has.
target_compile_definitions(headrace_messages PUBLIC NDEBUG)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(headrace_gateway_program ${sources})
set_target_properties(headrace_gateway_program PROPERTIES OUTPUT_NAME headrace-gateway)
target_include_directories(headrace_gateway_program PRIVATE ..)
target_include_directories(headrace_gateway_program SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}")
# It must configure Asio before any other file has included that.
set_property(SOURCE admin/control_socket.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(headrace_gateway_program PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(headrace_gateway_program PRIVATE headrace::gateway headrace_consumer headrace_common headrace_messages
    CLI11::CLI11 gRPC::grpc++
    nlohmann_json::nlohmann_json spdlog::spdlog tomlplusplus::tomlplusplus)
headrace_unity(headrace_gateway_program)
headrace_warnings(headrace_gateway_program)
headrace_install_program(headrace_gateway_program)

foreach(name mxgate mxgated)
    set(link "$<TARGET_FILE_DIR:headrace_gateway_program>/${name}")
    add_custom_command(TARGET headrace_gateway_program POST_BUILD
        COMMAND "${CMAKE_COMMAND}" -E create_symlink headrace-gateway "${link}")
    if(HEADRACE_INSTALL)
        install(FILES "${link}" TYPE BIN)
    endif()
endforeach()
