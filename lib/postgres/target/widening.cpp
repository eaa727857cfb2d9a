#include "postgres/target/widening.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/strings.hpp"
#include "data/values/guess.hpp"
#include "data/values/written_number.hpp"
#include "postgres/encode/column_format.hpp"
#include "postgres/target/new_table.hpp"

namespace headrace::pg {
namespace {

/// Whether the server prints this number just as it is written.
bool prints_as_written(std::string_view text) {
    if (!is_plain_number(text, 1)) return false;
    const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
    const bool is_negative_zero =
        digits.size() < text.size() && digits.find_first_not_of("0.") == std::string_view::npos;
    return is_digit(digits.front()) && is_digit(digits.back()) && !is_negative_zero &&
           (digits.size() == 1 || digits[0] != '0' || digits[1] == '.');
}

/// The kind that a column of `kind` must have in order to hold a value too.
Kind kind_with(Kind kind, std::string_view text, const ValueFormat& format) {
    try {
        const Kind own = guess_kind(text, format).value_or(kind);
        return kind == Kind::decimal && own == Kind::text && is_bare_power_of_ten(text) ? kind : common_kind(kind, own);
    } catch (const AmbiguousValue&) {
        // A number or a date that contradicts the column's format is a bad row, which its adapter will say.
        const bool is_number = read_number(text).has_value();
        const bool is_dated = kind == Kind::date || kind == Kind::timestamp || kind == Kind::timestamptz;
        try {
            if (is_number && kind == Kind::int64) (void)plain_number(text, format, true);
            if (is_number && kind == Kind::decimal) (void)plain_number(text, format, false);
            if (!is_number && is_dated) (void)plain_time(text, format, true);
        } catch (const AmbiguousValue&) {
            return kind;
        }
        return Kind::text;
    }
}

}  // namespace

bool may_need_widening(const Field& field) {
    return field.declared.empty() && field.spelling.sampled && field.looks_like && field.looks_like != Type(Kind::text);
}

void Widening::begin(Way way, bool has_earlier_rows) {
    const std::scoped_lock lock(mutex_);
    way_ = way;
    has_earlier_rows_ = has_earlier_rows;
}

bool Widening::want(const ColumnKey& key, Kind kind, std::string reason) {
    const std::scoped_lock lock(mutex_);
    const bool loses_spellings =
        never_text_.contains(key) || (way_ == Way::in_place && (has_earlier_rows_ || respelt_.contains(key)));
    if (way_ == Way::none || (kind == Kind::text && loses_spellings)) return false;
    Wider& wider = wanted_.try_emplace(key, Wider{.kind = kind, .reason = reason}).first->second;
    if (common_kind(wider.kind, kind) != wider.kind)
        wider = {.kind = common_kind(wider.kind, kind), .reason = std::move(reason)};
    is_due_ = true;
    return true;
}

void Widening::examine_text(const Batch& batch, const Binding& binding, const ColumnKey& key, const ValueFormat& format,
                            std::map<std::uint32_t, Reject>& refused) {
    const Column& column = batch.column(binding.field);
    const Field& field = batch.schema()[binding.field];
    const bool is_sampled = field.spelling.sampled || field.looks_like || field.origin == Field::Origin::computed;
    Kind kind = binding.column->type.as_type().kind;
    const bool is_number = kind == Kind::int64 || kind == Kind::decimal;
    const int points = kind == Kind::decimal && format.mark != DecimalMark::comma && !format.marks_are_mixed ? 1 : 0;
    bool respells = false;
    for (std::uint32_t row = 0; row < column.size() && kind != Kind::text; ++row) {
        if (column.is_null(row)) continue;
        const std::string_view text = column.text(row);
        const bool is_plain = is_number && prints_as_written(text);
        if (is_plain && text.size() < 19 && (points > 0 || text.find('.') == std::string_view::npos)) continue;
        const Kind needed = kind_with(kind, text, format);
        const auto reason = [&] {
            return fmt::format("{}: line {} has the value {}", batch.provenance().input, batch.line(row),
                               in_quotes(text));
        };
        if (needed == kind || (is_sampled && want(key, needed, reason()))) {
            respells |= needed != Kind::text && (!is_plain || format.mark == DecimalMark::comma);
            kind = needed;
            continue;
        }
        Reject reject = batch.reject(
            row, fmt::format("{} is unlike the values that gave the new column its type", in_quotes(text)), key.second);
        reject.value = text;
        reject.remedy = fmt::format("Give the column a type that holds every value, as with `column_type` \"{}={}\".",
                                    printable(key.second, 200), sql_type_of(needed));
        refused.try_emplace(row, std::move(reject));
    }
    if (!respells || kind == Kind::text) return;
    const std::scoped_lock lock(mutex_);
    respelt_.insert(key);
}

std::map<std::uint32_t, Reject> Widening::examine(const Batch& batch, const Mapping& mapping,
                                                  const std::string& sql_name, const Target& target,
                                                  const PostgresOptions& options, const std::set<std::string>* only) {
    std::map<std::uint32_t, Reject> refused;
    for (const Binding& binding : mapping.bindings) {
        if (binding.field >= batch.schema().size() || (only != nullptr && !only->contains(binding.column->name)))
            continue;
        // Once a batch is shaped, only its computed values are new.
        const bool is_computed = batch.schema()[binding.field].origin == Field::Origin::computed;
        if (!is_computed && batch.schema().fields().back().origin == Field::Origin::computed) continue;
        const Field& field = batch.schema()[binding.field];
        const ColumnType& type = binding.column->type;
        const ColumnKey key(sql_name, binding.column->name);
        if (!field.declared.empty() || type.array || option_for(target.column_type, key.second, field.name) != nullptr)
            continue;
        const bool is_guessed = type.codec != Codec::text && type.codec != Codec::float4 &&
                                type.codec != Codec::float8 && type.codec != Codec::int2 && type.codec != Codec::int4 &&
                                type.codec != Codec::interval &&
                                (field.spelling.sampled || (!type.is_json() && type.codec != Codec::bytea));
        const auto later = [&](std::string_view what) {
            return fmt::format("{} has {} from line {} on", batch.provenance().input, what, batch.line(0));
        };
        if (is_computed) {
            // Other types come back in spellings of the server's own, which are not looked into.
            if (type.is(Codec::int8) || type.is(Codec::date))
                examine_text(batch, binding, key, {.mark = DecimalMark::point}, refused);
        } else if (type.is(Codec::date) && field.type == Type(Kind::timestamp)) {
            (void)want(key, Kind::timestamp, later("times of day"));
        } else if (type.is(Codec::float4) && field.type == Type(Kind::float64)) {
            (void)want(key, Kind::float64, later("more digits"));
        } else if ((type.is(Codec::int2) || type.is(Codec::int4)) && field.type == Type(Kind::int64)) {
            (void)want(key, Kind::int64, later("larger numbers"));
        } else if (field.type == Type(Kind::text) && is_guessed) {
            examine_text(batch, binding, key,
                         value_format_of(field, mapping.schema.match(), key.second, target, options), refused);
        } else if (type.is_integer() && !field.looks_like &&
                   (field.type == Type(Kind::float64) || field.type.scale > 0)) {
            (void)want(key, Kind::decimal, later("fractions"));
        }
    }
    return refused;
}

void Widening::apply(Connection& connection, const DecisionLog& decided, bool may_roll_back) {
    std::unique_lock lock(mutex_);
    const std::map<ColumnKey, Wider> wanted = wanted_;
    lock.unlock();
    for (const auto& [key, wider] : wanted) {
        const auto& [table, column] = key;
        if (wider.kind == Kind::text && way_ == Way::restart &&
            !connection.query(fmt::format("SELECT FROM {} LIMIT 1", table)).empty()) {
            const std::scoped_lock noting(mutex_);
            if ((has_earlier_rows_ || respelt_.contains(key)) && never_text_.insert(key).second) continue;
        }
        const std::string type = sql_type_of(wider.kind);
        connection.execute(
            fmt::format("ALTER TABLE {0} ALTER {1} TYPE {2} USING {1}::{2}", table, quote_name(column), type));
        decided({.column = column, .option = "column_type", .value = type});
        if (const Log& log = connection.endpoint().log) {
            log(wider.kind == Kind::text ? LogLevel::warning : LogLevel::info,
                fmt::format("the column {} is widened to {}, because {}", in_quotes(column), type, wider.reason));
        }
    }
    lock.lock();
    if (!may_roll_back) wanted_.clear();
    is_due_ = false;
}

}  // namespace headrace::pg
