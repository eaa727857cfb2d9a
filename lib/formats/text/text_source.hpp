#pragma once

#include <cstddef>
#include <memory>

#include "headrace/format.hpp"

namespace headrace {

/// Reads one input of delimited text or JSON Lines, as Format::read() does for other formats.
[[nodiscard]] std::shared_ptr<Source> read_text(std::shared_ptr<const Input> input, const FormatContext& context,
                                                std::size_t range_bytes);

[[noreturn]] void refuse_changed_input(const Input& input);

}  // namespace headrace
