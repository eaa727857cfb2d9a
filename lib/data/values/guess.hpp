#pragma once

#include <optional>
#include <string_view>

#include "data/values/value_format.hpp"
#include "headrace/schema.hpp"

namespace headrace {

/// The type whose plain spelling this text is, and which would give the same text's meaning back: 007 is text.
/// One of boolean, int64, decimal, date, time, timestamp, timestamptz, uuid and text.
[[nodiscard]] Kind guess_kind(std::string_view text);

/// The same for every spelling that the format allows, so also bytes and json. Nothing for a word that may stand for
/// NULL. Throws AmbiguousValue if the text is a number or a date that a typed column could not take without doubt.
[[nodiscard]] std::optional<Kind> guess_kind(std::string_view text, const ValueFormat& format);

/// The narrowest kind that holds the values of both unchanged.
[[nodiscard]] Kind common_kind(Kind a, Kind b);

/// Whether the text is a number such as 12E3, which alone is more often a code, but not among fractions.
[[nodiscard]] bool is_bare_power_of_ten(std::string_view text);

/// Narrows down a column's type, value by value.
class TypeGuess {
public:
    void add(Kind kind) { kind_ = kind_ ? common_kind(*kind_, kind) : kind; }
    [[nodiscard]] bool empty() const { return !kind_; }
    [[nodiscard]] Kind kind() const { return kind_.value_or(Kind::text); }

private:
    std::optional<Kind> kind_;
};

}  // namespace headrace
