#include <headrace/kafka.hpp>

/// What the Python package looks for.
extern "C" [[gnu::visibility("default")]] void headrace_read(const headrace::KafkaOptions* options,
                                                             std::shared_ptr<headrace::Source>* source) {
    *source = headrace::read_kafka(*options);
}
