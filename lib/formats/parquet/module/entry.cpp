#include "headrace/parquet.hpp"

/// What parquet_module() looks for.
extern "C" [[gnu::visibility("default")]] void headrace_parquet_format(
    std::shared_ptr<const headrace::Format>* format) {
    *format = headrace::parquet_format();
}
