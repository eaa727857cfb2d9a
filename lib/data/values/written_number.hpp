#pragma once

// Numbers as spreadsheets and reports write them: with thousands marks, a decimal comma or a currency sign.

#include <optional>
#include <string>
#include <string_view>

namespace headrace {

/// The readings of one text, each in the plain spelling that PostgreSQL takes. At least one is there.
struct WrittenNumber {
    std::optional<std::string> with_point;  ///< If a point marks decimals.
    std::optional<std::string> with_comma;  ///< If a comma does.
    std::string_view currency;
    bool accounting_sign = false;  ///< It is negative by brackets, as in (5), or by a minus at its end.

    /// True for 1.200 and 1,200.
    [[nodiscard]] bool has_two_values() const { return with_point && with_comma && *with_point != *with_comma; }
};

/// Nothing if the text is no number.
[[nodiscard]] std::optional<WrittenNumber> read_number(std::string_view text);

[[nodiscard]] bool is_currency(std::string_view text);

/// Whether it is only digits after an optional minus, with at most `points` points among them.
[[nodiscard]] inline bool is_plain_number(std::string_view text, int points) {
    if (text.starts_with('-')) text.remove_prefix(1);
    for (const char c : text) {
        if ((c < '0' || c > '9') && (c != '.' || --points < 0)) return false;
    }
    return !text.empty() && text != ".";
}

}  // namespace headrace
