find_package(CLI11 CONFIG REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

file(GLOB scripts CONFIGURE_DEPENDS store/format_1/*.sql)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
foreach(script IN LISTS scripts)
    file(READ "${script}" text)
    string(APPEND format_1 "${text}")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS store/format_2.sql store/mpp_tables.sql)
foreach(script mpp_tables.sql format_1/2_targets.sql format_1/6_search_path.sql)
    file(READ store/${script} text)
    string(APPEND mpp_format_1 "${text}")
endforeach()
file(READ store/format_2.sql format_2)
file(CONFIGURE OUTPUT formats.hpp @ONLY CONTENT [[
inline constexpr const char* format_1 = R"script(@format_1@)script";
inline constexpr const char* mpp_format_1 = R"script(@mpp_format_1@)script";
inline constexpr const char* format_2 = R"script(@format_2@)script";
]])

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(headrace_hudi_program ${sources})
set_target_properties(headrace_hudi_program PROPERTIES OUTPUT_NAME headrace-hudi)
target_compile_definitions(headrace_hudi_program PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_include_directories(headrace_hudi_program SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(headrace_hudi_program PRIVATE
    headrace::hudi headrace_common CLI11::CLI11 PostgreSQL::PostgreSQL nlohmann_json::nlohmann_json)
headrace_unity(headrace_hudi_program)
headrace_warnings(headrace_hudi_program)
headrace_install_program(headrace_hudi_program)
