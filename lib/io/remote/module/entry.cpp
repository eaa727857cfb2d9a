#include "headrace/files.hpp"
#include "headrace/inputs/remote.hpp"

/// What add_modules() looks for.
extern "C" [[gnu::visibility("default")]] void headrace_module(headrace::FileOptions* options) {
    options->places = {headrace::web_place(), headrace::object_store_place()};
}
