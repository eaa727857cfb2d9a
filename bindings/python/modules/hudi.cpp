#include <headrace/hudi.hpp>

/// What the Python package looks for.
extern "C" [[gnu::visibility("default")]] void headrace_read(const headrace::HudiOptions* options,
                                                             std::shared_ptr<headrace::Source>* source) {
    *source = headrace::read_hudi(*options);
}

extern "C" [[gnu::visibility("default")]] void headrace_shut_down_s3() {
    headrace::shut_down_s3();
}
