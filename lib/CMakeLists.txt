macro(headrace_find)
    find_package(${ARGV} REQUIRED)
endmacro()
find_package(zlib-ng CONFIG QUIET)
set(HEADRACE_HAS_ZLIB_NG ${zlib-ng_FOUND} CACHE INTERNAL "")
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#include <chrono>\nint main() { return std::chrono::get_tzdb().zones.empty(); }"
    HEADRACE_HAS_STD_ZONES)
include(../cmake/Dependencies.cmake)
find_package(nlohmann_json CONFIG REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/asio.hpp REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

function(headrace_library target alias)
    add_library(${target} ${ARGN})
    add_library(headrace::${alias} ALIAS ${target})
    target_compile_features(${target} PUBLIC cxx_std_20)
    target_include_directories(${target}
        PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
        PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
    set_target_properties(${target} PROPERTIES
        EXPORT_NAME ${alias}
        VERSION ${PROJECT_VERSION}
        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
        DEFINE_SYMBOL ""
        POSITION_INDEPENDENT_CODE ON
        CXX_VISIBILITY_PRESET hidden
        VISIBILITY_INLINES_HIDDEN ON)
    if(BUILD_SHARED_LIBS)
        target_link_options(${target} PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
    endif()
    headrace_unity(${target})
    headrace_warnings(${target})
endfunction()

file(GLOB_RECURSE core CONFIGURE_DEPENDS base/*.cpp data/*.cpp engine/*.cpp io/*.cpp formats/*.cpp postgres/*.cpp
    reject_file/*.cpp new_files/*.cpp options/*.cpp conformance/*.cpp migrate/*.cpp)
file(GLOB_RECURSE gateway CONFIGURE_DEPENDS gateway/*.cpp)
file(GLOB parquet CONFIGURE_DEPENDS formats/parquet/*.cpp)
list(FILTER core EXCLUDE REGEX "/(formats/(parquet|archives|xlsx)|io/remote)/")
# headrace-kafka serves its metrics with the gateway's HTTP server.
if(HEADRACE_KAFKA AND HEADRACE_BUILD_PROGRAMS)
    set(HEADRACE_GATEWAY ON)
endif()
# The gateway uses parts of the core that a shared library does not export.
if(HEADRACE_GATEWAY AND BUILD_SHARED_LIBS)
    list(APPEND core ${gateway})
endif()

headrace_library(headrace_core core ${core})
set_target_properties(headrace_core PROPERTIES OUTPUT_NAME headrace)
# It must configure Asio before any other file has included that.
set_property(SOURCE postgres/mpp/segment_listener.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
# Before Ice Lake, AVX-512 lowers the core's clock, which costs a server on it more than the client saves.
# The kernels cannot use SVE, whose vectors have no fixed size, and would gain nothing from later kinds of AVX.
set(unused_vectors "HWY_AVX3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
if(hwy_VERSION VERSION_GREATER_EQUAL 1.3)
    string(APPEND unused_vectors "|HWY_AVX3_SPR|HWY_AVX10_2")
endif()
set_property(SOURCE formats/csv/scan.cpp formats/csv/field_scan.cpp postgres/encode/simd_parsers.cpp
    PROPERTY COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${unused_vectors})")
target_include_directories(headrace_core SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}" "${XXHASH_INCLUDE_DIR}")
set(json $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_libraries(headrace_core PRIVATE
    Threads::Threads PostgreSQL::PostgreSQL fmt::fmt hwy::hwy simdjson::simdjson
    ${HEADRACE_ZSTD} ${HEADRACE_ZLIB} ${HEADRACE_ZONES} LibLZMA::LibLZMA BZip2::BZip2 Snappy::snappy
    Iconv::Iconv OpenSSL::SSL OpenSSL::Crypto ${json} ${CMAKE_DL_LIBS})

if(NOT HEADRACE_HAS_ZLIB_NG)
    target_compile_definitions(headrace_core PRIVATE HEADRACE_LACKS_ZLIB_NG)
endif()
if(NOT HEADRACE_HAS_STD_ZONES)
    set_property(SOURCE data/values/zone_clock.cpp PROPERTY COMPILE_DEFINITIONS HEADRACE_LACKS_STD_ZONES)
endif()

add_library(headrace INTERFACE)
add_library(headrace::headrace ALIAS headrace)
target_link_libraries(headrace INTERFACE headrace_core)

if(HEADRACE_GATEWAY AND BUILD_SHARED_LIBS)
    add_library(headrace_gateway INTERFACE)
    add_library(headrace::gateway ALIAS headrace_gateway)
    set_target_properties(headrace_gateway PROPERTIES EXPORT_NAME gateway)
    target_link_libraries(headrace_gateway INTERFACE headrace_core)
elseif(HEADRACE_GATEWAY)
    headrace_library(headrace_gateway gateway ${gateway})
    target_include_directories(headrace_gateway SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}" "${XXHASH_INCLUDE_DIR}")
    target_link_libraries(headrace_gateway PUBLIC headrace_core PRIVATE fmt::fmt OpenSSL::SSL ${json})
    target_link_libraries(headrace INTERFACE headrace_gateway)
endif()

if(HEADRACE_PARQUET)
    find_package(Parquet CONFIG REQUIRED)
    headrace_library(headrace_parquet parquet ${parquet})
    # A shared core does not export these.
    set(also_in_parquet base/buffer.cpp base/hash.cpp base/strings.cpp data/values/zone_clock.cpp
        data/arrow/geo_metadata.cpp data/arrow/pandas_index.cpp)
    if(BUILD_SHARED_LIBS)
        target_sources(headrace_parquet PRIVATE ${also_in_parquet})
        target_include_directories(headrace_parquet SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
    endif()
    target_link_libraries(headrace_parquet PUBLIC headrace_core PRIVATE
        Parquet::parquet_shared fmt::fmt simdjson::simdjson ${HEADRACE_ZONES})
endif()

# The headers of their parts mark nothing for export, so a shared build exports all that is in the namespace.
function(headrace_connector name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
    if(BUILD_SHARED_LIBS)
        list(APPEND sources base/hash.cpp base/strings.cpp)
    endif()
    headrace_library(headrace_${name} ${name} ${sources})
    set_target_properties(headrace_${name} PROPERTIES CXX_VISIBILITY_PRESET default)
    # Otherwise GCC inlines no exported function, which slows decoding down.
    target_compile_options(headrace_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
    target_include_directories(headrace_${name} SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
    target_link_libraries(headrace_${name} PUBLIC headrace_core PRIVATE fmt::fmt ${json})
endfunction()

# mxgate has a Kafka source too.
if(HEADRACE_KAFKA OR (HEADRACE_GATEWAY AND HEADRACE_BUILD_PROGRAMS))
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET GLOBAL rdkafka>=2.4)
    headrace_connector(kafka kafka/*.cpp)
    find_package(CURL 7.85 REQUIRED)
    find_package(Protobuf CONFIG REQUIRED)
    if(BUILD_SHARED_LIBS)
        target_sources(headrace_kafka PRIVATE formats/avro/avro_schema.cpp formats/avro/json.cpp)
    endif()
    target_link_libraries(headrace_kafka PRIVATE
        CURL::libcurl OpenSSL::Crypto PkgConfig::rdkafka protobuf::libprotobuf simdjson::simdjson)
endif()

if(HEADRACE_HUDI AND HEADRACE_PARQUET)
    headrace_connector(hudi hudi/*.cpp)
    if(BUILD_SHARED_LIBS)
        target_sources(headrace_hudi PRIVATE formats/avro/avro_columns.cpp formats/avro/avro_schema.cpp formats/avro/json.cpp)
    endif()
    target_link_libraries(headrace_hudi PUBLIC headrace_parquet PRIVATE Parquet::parquet_shared Iconv::Iconv)
endif()

if(HEADRACE_ARCHIVES)
    find_package(LibArchive REQUIRED)
    find_package(EXPAT MODULE REQUIRED)
    file(GLOB archives CONFIGURE_DEPENDS formats/archives/*.cpp formats/xlsx/*.cpp)
    headrace_library(headrace_archives archives ${archives})
    if(BUILD_SHARED_LIBS)
        target_sources(headrace_archives PRIVATE base/buffer.cpp base/spill_file.cpp base/strings.cpp io/byte_stream.cpp)
    endif()
    target_link_libraries(headrace_archives PUBLIC headrace_core PRIVATE
        LibArchive::LibArchive EXPAT::EXPAT fmt::fmt simdjson::simdjson)
endif()

if(HEADRACE_REMOTE)
    find_package(Arrow CONFIG REQUIRED)
    find_package(CURL 7.85 REQUIRED)
    file(GLOB remote CONFIGURE_DEPENDS io/remote/*.cpp)
    headrace_library(headrace_remote remote ${remote})
    if(BUILD_SHARED_LIBS)
        target_sources(headrace_remote PRIVATE base/buffer.cpp base/hash.cpp base/strings.cpp)
    endif()
    target_include_directories(headrace_remote SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
    target_link_libraries(headrace_remote PUBLIC headrace_core PRIVATE
        Arrow::arrow_shared CURL::libcurl fmt::fmt simdjson::simdjson)
endif()

# The command and the Python package load these when an input needs them.
add_custom_target(headrace_modules)
foreach(folder formats/parquet formats/archives io/remote)
    cmake_path(GET folder FILENAME name)
    if(NOT TARGET headrace_${name} OR NOT (HEADRACE_BUILD_PROGRAMS OR HEADRACE_PYTHON))
        continue()
    endif()
    set(module headrace_${name}_module)
    add_library(${module} MODULE ${folder}/module/entry.cpp)
    set_target_properties(${module} PROPERTIES
        PREFIX ""
        OUTPUT_NAME headrace-${name}
        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
        CXX_VISIBILITY_PRESET hidden)
    target_link_libraries(${module} PRIVATE headrace_${name})
    # Whichever of these two is loaded first brings Arrow's clients for the stores.
    if(HEADRACE_REMOTE AND NOT name STREQUAL "archives")
        target_sources(${module} PRIVATE io/remote/module/curl_certificates.cpp)
        target_include_directories(${module} PRIVATE .)
        target_link_libraries(${module} PRIVATE CURL::libcurl ${CMAKE_DL_LIBS})
    endif()
    # Its copy of the core must not mix with that of the program which loads it.
    target_link_options(${module} PRIVATE "LINKER:--exclude-libs,ALL")
    headrace_warnings(${module})
    add_dependencies(headrace_modules ${module})
    if(SKBUILD)
        install(TARGETS ${module} DESTINATION headrace/bin)
    elseif(HEADRACE_INSTALL)
        install(TARGETS ${module} DESTINATION "${CMAKE_INSTALL_BINDIR}")
    endif()
endforeach()
