#pragma once

#include <memory>
#include <stop_token>

#include "headrace/files.hpp"

namespace headrace {

/// An input that has been looked into.
struct Recognised {
    /// It gives the bytes that were looked at again, also if they came from a pipe.
    std::shared_ptr<const Input> input{};
    std::shared_ptr<const Format> format{};  ///< Null for text, whose reader unpacks it by itself.
    bool is_packed = false;                  ///< The format is that of what it unpacks to.
};

[[nodiscard]] Recognised recognise(std::shared_ptr<const Input> input, const FileOptions& options,
                                   const std::stop_token& stop);

/// The input as its format needs it: unpacked and, if need be, saved.
[[nodiscard]] std::shared_ptr<const Input> readable_input(const Recognised& found, const FileOptions& options,
                                                          const std::stop_token& stop);

}  // namespace headrace
