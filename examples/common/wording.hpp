#pragma once

#include <cstdint>
#include <headrace/error.hpp>
#include <string>
#include <string_view>

namespace cli {

/// Turns the library's `option_names` into --option-names.
[[nodiscard]] std::string with_flags(std::string_view message);
[[nodiscard]] headrace::Reject with_flags(headrace::Reject reject);
/// Any bytes as UTF-8 with no control character, with escapes for the rest.
[[nodiscard]] std::string plain_text(std::string_view bytes);
/// The same for a message, which keeps its lines and loses any secret that it quotes.
[[nodiscard]] std::string plain_message(std::string_view message);
/// 1234567 as 1,234,567.
[[nodiscard]] std::string grouped(std::uint64_t number);
[[nodiscard]] std::string rates(const headrace::Report& report, std::uint64_t rows);

}  // namespace cli
