#pragma once

#include <cstdint>
#include <headrace/error.hpp>
#include <headrace/log_text.hpp>
#include <string>
#include <string_view>

namespace cli {

using headrace::plain_text;

/// Turns the library's `option_names` into --option-names.
[[nodiscard]] std::string with_flags(std::string_view message);
[[nodiscard]] headrace::Reject with_flags(headrace::Reject reject);
/// As plain_text(), for a message, which keeps its lines and loses any secret that it quotes.
[[nodiscard]] std::string plain_message(std::string_view message);
/// 1234567 as 1,234,567.
[[nodiscard]] std::string grouped(std::uint64_t number);
[[nodiscard]] std::string rates(const headrace::Report& report, std::uint64_t rows);

}  // namespace cli
