find_package(CLI11 CONFIG REQUIRED)
find_package(indicators CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(headrace_cli ${sources})
set_target_properties(headrace_cli PROPERTIES OUTPUT_NAME headrace)
target_compile_definitions(headrace_cli PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(headrace_cli PRIVATE
    headrace_common CLI11::CLI11 indicators::indicators nlohmann_json::nlohmann_json)
headrace_unity(headrace_cli)
headrace_warnings(headrace_cli)
headrace_install_program(headrace_cli)
add_dependencies(headrace_cli headrace_modules)

if(HEADRACE_GATEWAY)
    add_subdirectory(gateway)
endif()
