#pragma once

// Inputs whose bytes come from another input, or from a stream. They keep the path and the name of their origin.

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "headrace/input.hpp"

namespace headrace {

/// An input that can be read only once.
[[nodiscard]] std::shared_ptr<const Input> stream_input(std::string path, std::string name,
                                                        std::unique_ptr<ByteStream> bytes);

/// The same input, of which `opened` stands at the start. It serves the first reader that starts there.
[[nodiscard]] std::shared_ptr<const Input> opened_input(std::shared_ptr<const Input> input,
                                                        std::unique_ptr<ByteStream> opened);

/// The same input, which adds to `total` all that is read from it in order.
[[nodiscard]] std::shared_ptr<const Input> counted_input(std::shared_ptr<const Input> input,
                                                         std::shared_ptr<std::atomic<std::uint64_t>> total);

/// Reads all of an input now, into memory or, if it is large, into a temporary file.
[[nodiscard]] std::shared_ptr<const Input> saved_input(const Input& input, const std::stop_token& stop);

}  // namespace headrace
