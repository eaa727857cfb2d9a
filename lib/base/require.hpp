#pragma once

#include <string>
#include <utility>

#include "headrace/error.hpp"

namespace headrace {

/// Refuses a caller's mistake.
inline void require(bool condition, std::string otherwise) {
    if (!condition) throw Error(ErrorCode::usage, std::move(otherwise));
}

}  // namespace headrace
