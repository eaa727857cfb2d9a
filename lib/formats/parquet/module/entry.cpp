#include "headrace/files.hpp"
#include "headrace/parquet.hpp"

/// What add_modules() looks for.
extern "C" [[gnu::visibility("default")]] void headrace_module(headrace::FileOptions* options) {
    options->formats.add(headrace::parquet_format());
    options->formats.add(headrace::arrow_format());
}
