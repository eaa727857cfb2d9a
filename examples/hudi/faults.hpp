#pragma once

#include <headrace/error.hpp>
#include <stdexcept>
#include <string>

namespace hudi {

/// Bytes that are not what their format says. Whoever knows the file's name adds it, with in_file().
struct Damaged : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// The table, or the progress, changed under a run. Starting again helps.
struct ConcurrentChange : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// A file that a snapshot needs is gone.
struct Cleaned : ConcurrentChange {
    using ConcurrentChange::ConcurrentChange;
};

[[noreturn]] inline void refuse(const std::string& message, const std::string& remedy = {}) {
    throw headrace::Error(headrace::ErrorCode::input, message, remedy);
}

template <class Read>
auto in_file(const std::string& name, Read read) {
    try {
        return read();
    } catch (const Damaged& damage) {
        refuse(name + " cannot be read: " + damage.what());
    }
}

}  // namespace hudi
