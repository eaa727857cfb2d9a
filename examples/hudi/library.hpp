#pragma once

// The program is built on headrace::hudi, and uses its names as its own.

#include <headrace/error.hpp>
#include <headrace/hudi/table_reader.hpp>
#include <string>

namespace hudi {

using namespace headrace::hudi;

[[noreturn]] inline void refuse(const std::string& message, const std::string& remedy = {}) {
    throw headrace::Error(headrace::ErrorCode::input, message, remedy);
}

}  // namespace hudi
