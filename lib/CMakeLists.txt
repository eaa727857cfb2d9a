macro(headrace_find)
    find_package(${ARGV} REQUIRED)
endmacro()
include(../cmake/Dependencies.cmake)
find_package(nlohmann_json CONFIG REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

function(headrace_library target alias)
    list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
    file(GLOB sources CONFIGURE_DEPENDS ${patterns})
    add_library(${target} ${sources})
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
    headrace_warnings(${target})
endfunction()

# Each folder uses only those before it.
headrace_library(headrace headrace base values batch interchange operators graph endpoints formats postgres
    transfer gateway net)
# A shared core does not export these, so headrace::parquet compiles them too, and they must stand alone.
set(also_in_parquet base/buffer.cpp base/hash.cpp base/strings.cpp values/zone_clock.cpp
    interchange/pandas_index.cpp formats/byte_stream.cpp formats/hive_folders.cpp formats/input_file.cpp)
list(TRANSFORM also_in_parquet REPLACE ".*/" "" OUTPUT_VARIABLE alone)
# Highway includes the scans once for each instruction set, and the listener must configure Asio before it is read.
headrace_join(headrace EXCEPT ${alone} scan.cpp field_scan.cpp usual_spellings.cpp segment_listener.cpp)
# Before Ice Lake, AVX-512 lowers the core's clock, which costs a server on it more than the client saves.
# The other two would only compile the same instructions again.
set_property(SOURCE formats/scan.cpp formats/field_scan.cpp postgres/usual_spellings.cpp
    PROPERTY COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_AVX3|HWY_AVX3_SPR|HWY_AVX10_2)")
target_include_directories(headrace SYSTEM PRIVATE "${BOOST_INCLUDE_DIR}" "${XXHASH_INCLUDE_DIR}")
target_link_libraries(headrace PRIVATE
    Threads::Threads PostgreSQL::PostgreSQL libpqxx::pqxx fmt::fmt hwy::hwy simdjson::simdjson
    zstd::libzstd zlib-ng::zlib Iconv::Iconv OpenSSL::SSL $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

if(HEADRACE_PARQUET)
    find_package(Parquet CONFIG REQUIRED)
    headrace_library(headrace_parquet parquet parquet)
    headrace_join(headrace_parquet)
    if(BUILD_SHARED_LIBS)
        target_sources(headrace_parquet PRIVATE ${also_in_parquet})
        target_include_directories(headrace_parquet SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
    endif()
    target_link_libraries(headrace_parquet PUBLIC headrace PRIVATE Parquet::parquet_shared fmt::fmt simdjson::simdjson)
endif()
