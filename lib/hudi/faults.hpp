#pragma once

#include <stdexcept>
#include <string>

#include "formats/avro/cursor.hpp"
#include "headrace/error.hpp"
#include "headrace/hudi/table_reader.hpp"

namespace headrace::hudi {

using namespace avro;

/// A file that a snapshot needs is gone.
struct Cleaned : ConcurrentChange {
    using ConcurrentChange::ConcurrentChange;
};

[[noreturn]] inline void refuse(const std::string& message, const std::string& remedy = {}) {
    throw Error(ErrorCode::input, message, remedy);
}

template <class Read>
auto in_file(const std::string& name, Read read) {
    try {
        return read();
    } catch (const Damaged& damage) {
        refuse(name + " cannot be read: " + damage.what());
    }
}

}  // namespace headrace::hudi
