include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/headrace")

install(DIRECTORY include/headrace TYPE INCLUDE)
foreach(target headrace headrace_core headrace_gateway headrace_parquet headrace_archives headrace_remote
        headrace_kafka headrace_hudi)
    # What needs a library that the core does not is a component, with a file of its own.
    string(REGEX REPLACE "_(core|gateway)$" "" export ${target})
    if(TARGET ${target})
        install(TARGETS ${target} EXPORT ${export}-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
    endif()
    if(TARGET ${target} AND export STREQUAL target)
        install(EXPORT ${export}-targets NAMESPACE headrace:: DESTINATION "${package_dir}")
    endif()
endforeach()

configure_file(cmake/headrace-config.cmake.in package/headrace-config.cmake @ONLY)
write_basic_package_version_file(package/headrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_dir}")
install(FILES cmake/Dependencies.cmake DESTINATION "${package_dir}")
