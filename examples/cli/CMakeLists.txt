find_package(CLI11 CONFIG REQUIRED)
find_package(indicators CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_library(headrace_commands OBJECT
    command_line.cpp console.cpp dry_run.cpp load.cpp main.cpp summary.cpp)
target_compile_definitions(headrace_commands PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(headrace_commands
    PUBLIC headrace_common
    PRIVATE CLI11::CLI11 indicators::indicators nlohmann_json::nlohmann_json)
headrace_unity(headrace_commands)
headrace_warnings(headrace_commands)

function(headrace_program target name parquet_source)
    add_executable(${target} ${parquet_source})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(${target} PRIVATE headrace_commands)
    headrace_warnings(${target})
    headrace_install_program(${target})
endfunction()

headrace_program(headrace_cli headrace parquet_by_twin.cpp)
if(HEADRACE_PARQUET)
    headrace_program(headrace_cli_parquet headrace-parquet parquet_linked.cpp)
    target_link_libraries(headrace_cli_parquet PRIVATE headrace::parquet)
endif()
if(HEADRACE_GATEWAY)
    add_subdirectory(gateway)
endif()
