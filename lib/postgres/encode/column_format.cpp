#include "postgres/encode/column_format.hpp"

#include "base/names.hpp"
#include "postgres/encode/epochs.hpp"

namespace headrace::pg {

const std::string* option_for(const std::map<std::string, std::string>& by_column, std::string_view column,
                              std::string_view field) {
    if (by_column.empty()) return nullptr;
    if (const auto exact = by_column.find(std::string(column)); exact != by_column.end()) return &exact->second;
    for (const std::string_view name : {column, field}) {
        for (const auto& [key, value] : by_column) {
            if (loose_name_key(key) == loose_name_key(name)) return &value;
        }
    }
    return nullptr;
}

ValueFormat value_format_of(const Field& field, Match match, const std::string& column, const Target& target,
                            const PostgresOptions& options) {
    using enum ValueFormat::PlainNumbers;
    if (field.origin == Field::Origin::computed || (options.changes && options.changes->as_replica))
        return {.column = column, .raw = true};
    const Spelling& spelling = field.spelling;
    const bool has_own_comma = spelling.own_decimal_mark && spelling.decimal_mark == DecimalMark::comma;
    const bool has_own_point = spelling.own_decimal_mark && !has_own_comma;
    // Named fields come from JSON and from typed sources, whose own numbers cannot be told from strings here.
    const bool has_own_numbers = match == Match::by_name || spelling.has_own_numbers;
    ValueFormat format{.column = column,
                       .mark = spelling.decimal_mark,
                       .mark_is_certain = spelling.own_decimal_mark && !has_own_numbers,
                       .marks_are_mixed = spelling.mixed,
                       .currency = spelling.currency,
                       .order = spelling.date_order,
                       .orders_are_mixed = spelling.mixed,
                       .timezone = options.timezone};
    if (options.decimal_comma && !field.declared.starts_with("numeric")) {
        format.mark = DecimalMark::comma;
        format.mark_is_given = true;
        format.mark_is_certain = spelling.sampled && !has_own_point && !has_own_numbers;
        format.marks_are_mixed = false;
        if (has_own_point || !spelling.sampled) format.plain_numbers = if_unambiguous;
    }
    if (has_own_numbers) {
        const bool has_commas = format.mark_is_given ? has_own_comma : spelling.decimal_mark == DecimalMark::comma;
        format.plain_numbers = has_commas ? if_unambiguous : always;
    }
    if (options.date_order != DateOrder::unknown) {
        format.order = options.date_order;
        format.order_is_given = format.server_has_order = true;
        format.orders_are_mixed = false;
    }
    if (options.time_format != TimeFormat::raw) format.epoch_digits = epoch_digits_of(options.time_format);
    if (const std::string* given = option_for(target.column_format, column, field.name)) format.overrule(*given);
    // Whatever the option says, 1.234 may have been a number.
    if (spelling.has_own_numbers && format.mark == DecimalMark::comma && format.plain_numbers == refused) {
        format.mark_is_certain = false;
        format.plain_numbers = if_unambiguous;
    }
    return format;
}

std::vector<Decision> decisions_of(const ValueFormat& format, const Spelling& spelling, const ColumnType& type) {
    std::vector<Decision> decisions;
    const auto note = [&](std::string_view value) {
        decisions.push_back({.column = format.column, .option = "column_format", .value = std::string(value)});
    };
    if (format.raw) return decisions;
    if (type.is_integer() || type.is_fractional()) {
        if (!format.mark_is_given && spelling.decimal_mark == DecimalMark::comma) note(name_of(format.mark));
        if (!spelling.currency.empty() && spelling.currency == format.currency) note(format.currency);
    } else if ((type.is_timestamp() || type.is(Codec::date)) && !format.order_is_given && format.pattern.empty() &&
               format.order != DateOrder::unknown) {
        note(name_of(format.order));
    }
    return decisions;
}

}  // namespace headrace::pg
