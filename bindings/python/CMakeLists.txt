find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/headrace")

function(headrace_extension name library)
    list(TRANSFORM ARGN PREPEND native/)
    Python_add_library(headrace${name}_module MODULE WITH_SOABI ${ARGN})
    set(target headrace${name}_module)
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME ${name}
        LIBRARY_OUTPUT_DIRECTORY "${package}"
        CXX_VISIBILITY_PRESET hidden
        VISIBILITY_INLINES_HIDDEN ON)
    target_link_libraries(${target} PRIVATE ${library})
    # Debian's pyconfig.h includes a file beside its folder, where a compiler with its own sysroot does not look.
    list(GET Python_INCLUDE_DIRS 0 headers)
    target_compile_options(${target} PRIVATE "-idirafter${headers}/..")
    # Another extension in the process may hold another version of headrace.
    target_link_options(${target} PRIVATE "LINKER:--exclude-libs,ALL")
    headrace_warnings(${target})
    if(SKBUILD)
        install(TARGETS ${target} DESTINATION headrace)
    endif()
endfunction()

headrace_extension(_core "headrace::core;pybind11::headers;${CMAKE_DL_LIBS}"
    bind_batches.cpp bind_conformance.cpp bind_connectors.cpp bind_files.cpp bind_graph.cpp module.cpp nodes.cpp
    records.cpp interpreter.cpp loose_rows.cpp row_reader.cpp values.cpp)
target_compile_definitions(headrace_core_module PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
headrace_unity(headrace_core_module)
add_dependencies(headrace_core_module headrace_modules)
file(MAKE_DIRECTORY "${package}/bin")
foreach(name parquet archives remote)
    if(TARGET headrace_${name}_module)
        file(CREATE_LINK "${PROJECT_BINARY_DIR}/bin/headrace-${name}.so" "${package}/bin/headrace-${name}.so" SYMBOLIC)
    endif()
endforeach()

foreach(name kafka hudi)
    if(NOT TARGET headrace::${name})
        continue()
    endif()
    set(target headrace_${name}_module)
    add_library(${target} MODULE modules/${name}.cpp)
    set_target_properties(${target} PROPERTIES
        PREFIX ""
        OUTPUT_NAME headrace-${name}
        LIBRARY_OUTPUT_DIRECTORY "${package}/bin"
        CXX_VISIBILITY_PRESET hidden)
    target_link_libraries(${target} PRIVATE headrace::${name})
    target_link_options(${target} PRIVATE "LINKER:--exclude-libs,ALL")
    headrace_warnings(${target})
    if(SKBUILD)
        install(TARGETS ${target} DESTINATION headrace/bin)
    endif()
endforeach()

# Links, so that a change to the Python source needs no build.
file(GLOB sources CONFIGURE_DEPENDS headrace/*.py headrace/*.pyi headrace/py.typed)
file(GLOB earlier_links "${package}/*.py")
file(REMOVE "${package}/py.typed" ${earlier_links})
file(MAKE_DIRECTORY "${package}")
foreach(source IN LISTS sources)
    get_filename_component(name "${source}" NAME)
    file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()
