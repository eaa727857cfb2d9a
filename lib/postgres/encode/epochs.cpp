#include "postgres/encode/epochs.hpp"

#include <fmt/format.h>

#include <array>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/numbers.hpp"
#include "data/values/written_number.hpp"

namespace headrace::pg {
namespace {

/// Reads counts of a unit since 1970, as microseconds.
class EpochReader {
public:
    explicit EpochReader(int digits)
        : digits_(digits),
          unit_(std::array{"nanoseconds", "microseconds", "milliseconds", "seconds"}.at(
              static_cast<std::size_t>(digits / 3))) {}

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

std::string epoch_remedy(const std::string& text, const ValueFormat& format) {
    if (!is_plain_number(text, 1)) {
        return format.column.empty() || format.epoch_is_own
                   ? ""
                   : fmt::format("If this column holds dates rather than Unix times, use {}.", format.as_option("ymd"));
    }
    const std::string_view unit = likely_epoch_unit(text);
    return fmt::format("If that is the wrong unit, use {}.",
                       format.epoch_is_own ? format.as_option(unit) : fmt::format("`time_format` \"{}\"", unit));
}

}  // namespace

int epoch_digits_of(TimeFormat format) {
    return 3 * (static_cast<int>(TimeFormat::unix_nano) - static_cast<int>(format));
}

ColumnRewrite from_epoch(int digits, const ValueFormat& format) {
    const auto apply = [reader = EpochReader(digits), format](const Column& column,
                                                              std::vector<ClientReject>& refusals) {
        const auto owner = std::make_shared<std::pair<Column, std::vector<std::int64_t>>>(column, column.size());
        for (std::uint32_t row = 0; row < column.size(); ++row) {
            try {
                if (!column.is_null(row)) owner->second[row] = reader.read(column, row);
            } catch (const BadValue& bad) {
                refusals.push_back(
                    {.row = row, .reason = bad.what(), .remedy = epoch_remedy(cell_text(column, row), format)});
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

ColumnRewrite long_numbers_as_dates(ColumnRewrite counts) {
    const auto apply = [counts = std::move(counts)](const Column& given, std::vector<ClientReject>& refusals) {
        const Column column = as_text(given);
        std::vector<std::uint32_t> rows;
        for (std::uint32_t row = 0; row < column.size(); ++row) {
            if (!column.is_null(row) && column.text(row).size() > 8 && is_plain_number(column.text(row), 1))
                rows.push_back(row);
        }
        if (rows.empty()) return Column(column);
        std::vector<ClientReject> among_rows;
        const Column dates = as_text(counts.apply(column.take(rows), among_rows));
        for (ClientReject& refusal : among_rows) {
            refusal.row = rows[refusal.row];
            refusals.push_back(std::move(refusal));
        }
        ColumnBuilder out(Kind::text);
        for (std::size_t row = 0, next = 0; row < column.size(); ++row) {
            const bool is_count = next < rows.size() && rows[next] == row;
            append_text_cell(out, is_count ? dates : column, is_count ? next++ : row);
        }
        return out.finish();
    };
    return {.output = Kind::text, .apply = apply};
}

}  // namespace headrace::pg
