#pragma once

#include <optional>
#include <string_view>

#include "headrace/schema.hpp"
#include "values/datetime.hpp"

namespace headrace {

/// The type whose plain spelling this text is, and which would give the same text's meaning back: 007 is text.
/// One of boolean, int64, decimal, date, time, timestamp, timestamptz, uuid and text.
[[nodiscard]] Kind guess_kind(std::string_view text, DayMonth order = DayMonth::neither);

/// The narrowest kind that holds the values of both unchanged.
[[nodiscard]] Kind common_kind(Kind a, Kind b);

/// Narrows down a column's type, value by value.
class TypeGuess {
public:
    void add(Kind kind) { kind_ = kind_ ? common_kind(*kind_, kind) : kind; }
    [[nodiscard]] Kind kind() const { return kind_.value_or(Kind::text); }

private:
    std::optional<Kind> kind_;
};

}  // namespace headrace
