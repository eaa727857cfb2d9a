#pragma once

#include <string>
#include <utility>

#include "headrace/error.hpp"

namespace headrace {

/// The exception in flight as an Error that names its node, unless it names one already.
[[nodiscard]] Error current_error(const std::string& node);

/// Calls into a node, so that whatever it throws names it.
template <class Call>
decltype(auto) in_node(const std::string& node, Call&& call) {
    try {
        return std::forward<Call>(call)();
    } catch (...) {
        throw current_error(node);
    }
}

}  // namespace headrace
