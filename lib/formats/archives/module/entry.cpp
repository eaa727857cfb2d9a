#include "headrace/files.hpp"
#include "headrace/inputs/archives.hpp"

/// What add_modules() looks for.
extern "C" [[gnu::visibility("default")]] void headrace_module(headrace::FileOptions* options) {
    options->formats.add(headrace::zip_format());
    options->formats.add(headrace::tar_format());
    options->formats.add(headrace::xlsx_format());
}
