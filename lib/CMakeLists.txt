find_package(Threads REQUIRED)
find_package(PostgreSQL 17 REQUIRED)
find_package(libpqxx 8 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy 1.3 CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(zstd CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
# Where GNU libiconv is installed its header shadows the C library's, but FindIconv would still pick the latter.
find_library(GNU_ICONV_LIBRARY iconv)
if(GNU_ICONV_LIBRARY)
    set(Iconv_IS_BUILT_IN OFF)
endif()
find_package(Iconv REQUIRED)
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
        POSITION_INDEPENDENT_CODE ON
        CXX_VISIBILITY_PRESET hidden
        VISIBILITY_INLINES_HIDDEN ON)
    headrace_warnings(${target})
endfunction()

# Each folder uses only those before it.
headrace_library(headrace headrace base values batch interchange operators graph endpoints formats postgres)
target_include_directories(headrace SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
target_link_libraries(headrace PRIVATE
    Threads::Threads PostgreSQL::PostgreSQL libpqxx::pqxx fmt::fmt hwy::hwy simdjson::simdjson
    zstd::libzstd ZLIB::ZLIB Iconv::Iconv)

if(HEADRACE_PARQUET)
    find_package(Parquet CONFIG REQUIRED)
    headrace_library(headrace_parquet parquet parquet)
    if(BUILD_SHARED_LIBS)
        # The shared core does not export these.
        target_sources(headrace_parquet PRIVATE base/buffer.cpp base/hash.cpp base/strings.cpp batch/cells.cpp formats/byte_stream.cpp formats/input_file.cpp)
        target_include_directories(headrace_parquet SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
    endif()
    target_link_libraries(headrace_parquet PUBLIC headrace PRIVATE Parquet::parquet_shared fmt::fmt simdjson::simdjson)
endif()
