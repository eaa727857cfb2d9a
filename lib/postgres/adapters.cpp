#include "postgres/adapters.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "batch/cells.hpp"
#include "postgres/cells.hpp"
#include "postgres/reshape.hpp"
#include "values/datetime.hpp"
#include "values/guess.hpp"
#include "values/json.hpp"
#include "values/numbers.hpp"

namespace headrace::pg {
namespace {

constexpr std::uint32_t money_oid = 790;
constexpr std::string_view date_order_remedy = "Set `date_order` to dmy, mdy or ymd.";

/// An adapter that only looks. `object(text)` returns a reason, or nothing.
template <class Object>
Adapter checking(const std::string& remedy, const Object& object) {
    return {.output = Kind::text, .apply = [=](const Column& column, std::vector<Objection>& objections) {
                for (std::uint32_t row = 0; row < column.size(); ++row) {
                    if (column.is_null(row)) continue;
                    if (auto reason = object(column.text(row)))
                        objections.push_back({.row = row, .reason = std::move(*reason), .remedy = remedy});
                }
                return column;
            }};
}

Adapter then(Adapter first, Adapter second) {
    if (!first.apply || !second.apply) return second.apply ? std::move(second) : std::move(first);
    return {.output = second.output,
            .apply = [a = std::move(first.apply), b = std::move(second.apply)](const Column& column, auto& objections) {
                return b(a(column, objections), objections);
            }};
}

/// Reads counts of a unit since 1970, as microseconds.
class EpochReader {
public:
    explicit EpochReader(TimeFormat format) {
        static const std::map<TimeFormat, std::pair<int, std::string_view>> units{
            {TimeFormat::unix_second, {9, "seconds"}},
            {TimeFormat::unix_ms, {6, "milliseconds"}},
            {TimeFormat::unix_us, {3, "microseconds"}},
            {TimeFormat::unix_nano, {0, "nanoseconds"}}};
        std::tie(digits_, unit_) = units.at(format);
    }

    [[nodiscard]] std::int64_t read(const Column& column, std::size_t row) const {
        const ColumnLayout& layout = column.layout();
        std::int64_t whole = 0;
        if (column.type().kind == Kind::text && layout.ends[row] + Padded::slack <= layout.readable_bytes &&
            parse_int({column.text(row).data(), column.text(row).size()}, whole) && whole >= 0) {
            if (digits_ == 0)
                return (whole / 1'000'000'000 * micros_per_second) + nanos_to_micros(whole % 1'000'000'000);
            const Int128 micros = Int128{whole} * powers_of_ten[static_cast<std::size_t>(digits_ - 3)];
            if (micros <= Int128{last_second} * micros_per_second) return static_cast<std::int64_t>(micros);
        }
        return read(cell_text(column, row));
    }

private:
    // A time outside the years 1 to 9999 nearly always has another unit.
    static constexpr std::int64_t first_second = -62'135'596'800;
    static constexpr std::int64_t last_second = 253'402'300'799;

    [[nodiscard]] std::int64_t read(const std::string& text) const {
        std::int64_t whole = 0;
        Int128 nanos = 0;
        if (parse_int(PaddedCopy(text).text(), whole)) {
            nanos = Int128{whole} * static_cast<Int128>(powers_of_ten[static_cast<std::size_t>(digits_)]);
        } else if (!parse_scaled(trim(text), digits_, nanos)) {
            throw BadValue(fmt::format("{} is not a count of {}", in_quotes(text), unit_));
        }
        const Int128 seconds = nanos / 1'000'000'000;
        if (seconds < first_second || seconds > last_second)
            throw BadValue(fmt::format("{} {} from 1970 is outside the years 1 to 9999", text, unit_));
        return (static_cast<std::int64_t>(seconds) * micros_per_second) +
               nanos_to_micros(static_cast<std::int64_t>(nanos % 1'000'000'000));
    }

    int digits_ = 0;
    std::string_view unit_;
};

/// Whether the digits before the comma are split into threes by `mark`, as in 1.234.567.
bool is_grouped(std::string_view whole, std::string_view mark) {
    if (whole.starts_with('-') || whole.starts_with('+')) whole.remove_prefix(1);
    std::size_t size = whole.find(mark);
    if (size == 0 || size > 3 || whole[0] == '0') return false;
    while (std::ranges::all_of(whole.substr(0, size), is_digit)) {
        if (size == whole.size()) return true;
        whole.remove_prefix(size);
        if (!whole.starts_with(mark) || whole.size() < mark.size() + 3) return false;
        whole.remove_prefix(mark.size());
        size = 3;
    }
    return false;
}

std::string with_decimal_point(std::string_view text, bool integer) {
    text = trim(text);
    const std::size_t comma = text.find(',');
    std::string number(text.substr(0, comma));
    for (const std::string_view mark : {".", " ", "\u00A0", "\u202F", "'"}) {
        if (!is_grouped(number, mark)) continue;
        if (mark == "." && !integer && comma == std::string_view::npos && std::ranges::count(number, '.') == 1) {
            throw BadValue(fmt::format("the point in {} could mark thousands or decimals", in_quotes(text)));
        }
        for (std::size_t at = number.find(mark); at != std::string::npos; at = number.find(mark))
            number.erase(at, mark.size());
    }
    return comma == std::string_view::npos ? number : number + '.' + std::string(text.substr(comma + 1));
}

[[gnu::always_inline]] inline std::optional<std::string> ambiguity(std::string_view text) {
    const bool iso = text.size() > 4 && text[4] == '-' && is_digit(text[1]) && is_digit(text[2]);
    if (iso || !is_ambiguous_date(text)) return std::nullopt;
    return fmt::format("{} can be read as more than one date", in_quotes(text));
}

std::optional<std::string> ambiguity_in_parts(std::string_view literal) {
    for (std::size_t at = 0; at < literal.size();) {
        const std::size_t end = std::min(literal.find_first_of("{}[](),\"", at), literal.size());
        if (auto reason = ambiguity(literal.substr(at, end - at))) return reason;
        at = end + 1;
    }
    return std::nullopt;
}

Adapter no_surprises(Kind guessed, KindGuesser guess) {
    return checking("Make the table yourself, with a type that holds every value, and load again.",
                    [guessed, guess = std::move(guess)](std::string_view text) {
                        // Among other decimals, 12E3 is no code.
                        const bool exponent = guessed == Kind::decimal &&
                                              text.find_first_of("eE") != std::string_view::npos &&
                                              guess(text.substr(0, text.find_first_of("eE"))) == Kind::int64;
                        const bool fits = exponent || common_kind(guessed, guess(text)) == guessed;
                        return fits
                                   ? std::nullopt
                                   : std::optional(fmt::format(
                                         "{} is unlike the values that gave the new column its type", in_quotes(text)));
                    });
}

/// Applies the options that say how values are spelt.
Adapter respell(Type from, const ColumnType& to, const PostgresOptions& options, Match match) {
    const bool text = from == Type(Kind::text);
    const bool number = !from.list && from.kind >= Kind::int16 && from.kind <= Kind::decimal;
    if (to.is_timestamp() && options.time_format != TimeFormat::raw && (text || number))
        return from_epoch(options.time_format);
    if (text && options.decimal_comma && (to.is_fractional() || to.is_integer())) {
        return rewriting(Kind::text, "With `decimal_comma`, write it with a comma, or with no point.",
                         [integer = to.is_integer(), keyed = match == Match::by_name](
                             const Column& column, std::size_t row, ColumnBuilder& out) {
                             // A number of JSON's has a point, whatever the strings around it have.
                             const std::string_view value = column.text(row);
                             if (keyed && value.find(',') == std::string_view::npos) return out.append_text(value);
                             out.append_text(with_decimal_point(value, integer));
                         });
    }
    if (text && options.decimal_comma && to.oid == money_oid) {
        return checking(
            "Load it into a numeric column, or without `decimal_comma` under an lc_monetary that has the comma.",
            [](std::string_view value) {
                const bool marked = value.find_first_of(",.") != std::string_view::npos;
                return marked ? std::optional<std::string>(
                                    "money is read by the server's lc_monetary, whatever `decimal_comma` says")
                              : std::nullopt;
            });
    }
    const bool dated =
        to.time_range || to.codec == Codec::date || to.codec == Codec::timestamp || to.codec == Codec::timestamptz;
    if (!text || !dated || options.date_order != DateOrder::unknown) return {.output = from};
    if (to.array || to.time_range) return checking(std::string(date_order_remedy), &ambiguity_in_parts);
    Adapter check = checking(std::string(date_order_remedy), [](std::string_view value) { return ambiguity(value); });
    check.minds_only_unsure = true;
    return check;
}

}  // namespace

Adapter from_epoch(TimeFormat format) {
    const auto apply = [reader = EpochReader(format)](const Column& column, std::vector<Objection>& objections) {
        const auto owner = std::make_shared<std::pair<Column, std::vector<std::int64_t>>>(column, column.size());
        for (std::uint32_t row = 0; row < column.size(); ++row) {
            try {
                if (!column.is_null(row)) owner->second[row] = reader.read(column, row);
            } catch (const BadValue& bad) {
                objections.push_back({.row = row, .reason = bad.what(), .remedy = "Check `time_format`."});
            }
        }
        const ColumnLayout& given = column.layout();
        return Column(Kind::timestamptz, column.size(),
                      {.validity = given.validity,
                       .absent = given.absent,
                       .bit_offset = given.bit_offset,
                       .values = owner->second.data(),
                       .owner = owner});
    };
    return {.output = Kind::timestamptz, .apply = apply};
}

DayMonth day_month(DateOrder order) {
    if (order == DateOrder::dmy) return DayMonth::day_first;
    return order == DateOrder::mdy ? DayMonth::month_first : DayMonth::neither;
}

KindGuesser kind_guesser(const PostgresOptions& options) {
    return [comma = options.decimal_comma, order = day_month(options.date_order)](std::string_view text) {
        const Kind kind = guess_kind(text, order);
        if (!comma || (kind != Kind::decimal && kind != Kind::text)) return kind;
        // Without a comma, 1.234 and 555 123 could be anything.
        if (std::ranges::count(text, ',') != 1 || text != trim(text)) return Kind::text;
        return guess_kind(with_decimal_point(text, false)) == Kind::decimal ? Kind::decimal : Kind::text;
    };
}

Adapter choose_adapter(const Schema& schema, std::size_t field, const ColumnType& to, const PostgresOptions& options,
                       bool guessed) {
    Adapter adapter = reshape(schema[field], to, options);
    if (options.decimal_comma && schema[field].declared.starts_with("numeric")) {
        PostgresOptions as_printed = options;
        as_printed.decimal_comma = false;
        return choose_adapter(schema, field, to, as_printed, guessed);
    }
    if (guessed && schema[field].declared.empty() && adapter.output == Type(Kind::text) && !to.array &&
        !to.is(Codec::text) && !to.is_json()) {
        adapter = then(std::move(adapter), no_surprises(to.as_type().kind, kind_guesser(options)));
    }
    const Type shaped = adapter.output;
    return then(std::move(adapter), respell(shaped, to, options, schema.match()));
}

}  // namespace headrace::pg
