#pragma once

// Reads the text of a column by one format, and restates it in the plain spelling that PostgreSQL takes.

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "headrace/schema.hpp"
#include "headrace/value.hpp"

namespace headrace {

/// A value that has two meanings, or that contradicts the format of its column.
class AmbiguousValue : public BadValue {
public:
    AmbiguousValue(const std::string& error, std::string remedy) : BadValue(error), remedy_(std::move(remedy)) {}
    [[nodiscard]] const std::string& remedy() const { return remedy_; }

private:
    std::string remedy_;
};

/// How one column's values are written: what a sample showed, overruled by the options.
struct ValueFormat {
    /// Whether a number such as 1.5 is let through although the comma marks decimals.
    enum class PlainNumbers {
        refused,
        if_unambiguous,  ///< The comma was given for all columns, and this one may not have it.
        always,          ///< JSON's own numbers have a point, whatever the strings among them have.
    };

    std::string column{};  ///< For remedies.
    bool raw = false;      ///< Every value is left to the server.

    DecimalMark mark = DecimalMark::unknown;
    bool mark_is_given = false;
    /// Whether the mark is known well enough to read 1.200 as twelve hundred.
    bool mark_is_certain = false;
    bool marks_are_mixed = false;
    PlainNumbers plain_numbers = PlainNumbers::refused;
    std::string currency{};

    DateOrder order = DateOrder::unknown;
    bool order_is_given = false;
    bool order_is_own = false;  ///< It was given for this very column, which therefore has dates.
    bool orders_are_mixed = false;
    bool server_has_order = false;  ///< The session's DateStyle has been set to that order.
    std::string pattern{};
    std::string timezone{};
    /// For counts of time since 1970: the unit, as a power of ten of a nanosecond.
    std::optional<int> epoch_digits{};
    bool epoch_is_own = false;  ///< The unit was given for this very column.

    /// Applies what the option `column_format` says. Throws a usage Error if that is no format.
    void overrule(std::string_view text);
    /// The start of a remedy that gives this column a format: `column_format` "price=decimal-comma".
    [[nodiscard]] std::string as_option(std::string_view format) const;
};

[[nodiscard]] std::string_view name_of(DateOrder order);
[[nodiscard]] std::string_view name_of(DecimalMark mark);
/// The unit in which a number of that many digits is a time of our own day.
[[nodiscard]] std::string_view likely_epoch_unit(std::string_view count);

/// Whether the text is empty or one of the words that tools write for a missing value, such as NULL, NA and \N.
[[nodiscard]] bool is_null_word(std::string_view text);

// Each of these gives nothing if the text is to go to the server as it is, whether that will take it or not.
// They throw AmbiguousValue.

[[nodiscard]] std::optional<std::string> plain_number(std::string_view text, const ValueFormat& format, bool integer);
/// `server_mark` is the decimal mark of the server's lc_monetary.
[[nodiscard]] std::optional<std::string> plain_money(std::string_view text, const ValueFormat& format,
                                                     DecimalMark server_mark);
/// A date, with or without a time. `zoned` says that the column keeps the instant, and not just the clock.
[[nodiscard]] std::optional<std::string> plain_time(std::string_view text, const ValueFormat& format, bool zoned);
/// A time of day.
[[nodiscard]] std::optional<std::string> plain_clock(std::string_view text, const ValueFormat& format, bool zoned);
/// .NET writes 1.02:03:04 for a day and two hours, which the server would take for 1.02 days.
[[nodiscard]] std::optional<std::string> plain_interval(std::string_view text);
/// Bytes that are written as 0xDEADBEEF.
[[nodiscard]] std::optional<std::string> plain_bytes(std::string_view text);

}  // namespace headrace
