#include "postgres/target/drift.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/names.hpp"
#include "base/strings.hpp"
#include "base/waiting.hpp"
#include "data/batch/cells.hpp"
#include "data/values/guess.hpp"
#include "postgres/encode/column_format.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/target/new_table.hpp"
#include "postgres/target/shaping.hpp"

namespace headrace::pg {
namespace {

constexpr std::uint32_t varchar_oid = 1043;
constexpr int modifier_header = 4;

/// A type that holds more than a column's own. Of two for one column, the higher rank holds both their values.
struct WiderType {
    int rank = 0;
    std::string name{};
};

struct PlainDecimal {
    std::string whole;  ///< With its sign.
    std::size_t whole_digits;
    bool has_fraction;
};

std::optional<PlainDecimal> as_decimal(std::string_view text, const ValueFormat& format) {
    const std::string plain = plain_number(text, format, false).value_or(std::string(trim(text)));
    const std::size_t point = std::min(plain.find('.'), plain.size());
    const std::string_view whole = trim(std::string_view(plain).substr(0, point), "+-");
    const std::string_view fraction = std::string_view(plain).substr(std::min(point + 1, plain.size()));
    if (!is_digits(std::string(whole) + std::string(fraction))) return std::nullopt;
    return PlainDecimal{.whole = (plain.starts_with('-') ? "-0" : "0") + std::string(whole),
                        .whole_digits = whole.size() - std::min(whole.find_first_not_of('0'), whole.size()),
                        .has_fraction = !trim(fraction, "0").empty()};
}

WiderType wider_integer(const ColumnType& type, const PlainDecimal& number) {
    std::int64_t value = 0;
    if (number.has_fraction ||
        std::from_chars(number.whole.data(), number.whole.data() + number.whole.size(), value).ec != std::errc())
        return {.rank = 3, .name = "numeric"};
    if (!std::in_range<std::int32_t>(value) && type.codec != Codec::int8) return {.rank = 2, .name = "bigint"};
    if (!std::in_range<std::int16_t>(value) && type.codec == Codec::int2) return {.rank = 1, .name = "integer"};
    return {};
}

/// A numeric keeps its scale, since rounding to that is what its owner has asked for.
WiderType wider_numeric(const ColumnType& type, const PlainDecimal& number) {
    constexpr int usual_digits = 38;
    constexpr int most_digits = 1000;
    const int precision = (type.modifier - modifier_header) >> 16;
    const int scale = (((type.modifier - modifier_header) & 0x7FF) ^ 0x400) - 0x400;
    const int needed =
        static_cast<int>(std::min<std::size_t>(number.whole_digits, 2 * std::size_t{most_digits})) + scale;
    if (needed <= precision || needed > most_digits) return {};
    const int digits = needed <= usual_digits ? usual_digits : most_digits;
    return {.rank = digits, .name = fmt::format("numeric({},{})", digits, scale)};
}

WiderType wider_for(const ColumnType& type, std::string_view text, const ValueFormat& format) {
    if (type.oid == varchar_oid) {
        const int most = type.modifier - modifier_header;
        const auto characters = [&] { return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }); };
        return std::ssize(text) > most && characters() > most ? WiderType{.rank = 1, .name = "text"} : WiderType();
    }
    const std::size_t safe_size = type.codec == Codec::int2 ? 4 : (type.codec == Codec::int4 ? 9 : 18);
    if (type.is_integer() && text.size() <= safe_size && std::ranges::all_of(text, is_digit)) return {};
    try {
        if (type.codec == Codec::date) {
            const bool has_time = text.find(':') != std::string_view::npos && !text.ends_with("00:00:00") &&
                                  guess_kind(text, format) == Kind::timestamp;
            return has_time ? WiderType{.rank = 1, .name = "timestamp"} : WiderType();
        }
        const std::optional<PlainDecimal> number = as_decimal(text, format);
        return number ? (type.is_integer() ? wider_integer : wider_numeric)(type, *number) : WiderType();
    } catch (const AmbiguousValue&) {
        return {};
    }
}

bool could_be_wider(const TableColumn& column, const Field& field) {
    const ColumnType& type = column.type;
    if (type.array || type.domain || field.binary || field.type.list) return false;
    if (type.is_integer() || type.is(Codec::date)) return field.type != type.as_type();
    return type.modifier >= modifier_header && (type.oid == varchar_oid || type.is(Codec::numeric));
}

/// In the lock's queue, the load would hold up every later reader for as long as an earlier one runs.
void lock_to_alter(Connection& connection, const std::string& sql_name) {
    const std::string usual = connection.query("SELECT pg_catalog.current_setting('lock_timeout')").at(0).text(0);
    const Endpoint& endpoint = connection.endpoint();
    const Clock::time_point start = Clock::now();
    connection.execute("SAVEPOINT headrace_alter");
    for (bool is_first = true;; is_first = false) {
        try {
            // That is long enough for the server to find a deadlock first.
            return connection.execute(fmt::format(
                "SET LOCAL lock_timeout = '1500ms'; LOCK TABLE {}; SET LOCAL lock_timeout = {}; RELEASE headrace_alter",
                sql_name, quote_literal(usual)));
        } catch (const ServerError& error) {
            if (error.sqlstate != "55P03" || (endpoint.timeout.count() > 0 && Clock::now() - start > endpoint.timeout))
                throw;
        }
        connection.execute("ROLLBACK TO headrace_alter");
        if (is_first && endpoint.log)
            endpoint.log(LogLevel::info, "waiting until no other session uses the table, in order to alter it");
        if (!sleep_for(std::chrono::seconds(3), endpoint.stop)) throw_cancelled();
    }
}

}  // namespace

bool Drift::note_fields(const Mapping& mapping, const std::string& sql_name, const Target& target) {
    if (mapping.added.empty()) return false;
    const std::vector<FieldName> names = names_for_columns(mapping.schema, target);
    const std::scoped_lock lock(mutex_);
    for (const std::size_t field : mapping.added) {
        const std::string& column = names[field].distinct;
        const auto is_it = [&](const Change& change) { return change.table == sql_name && change.column == column; };
        if (std::ranges::any_of(changes_, is_it)) continue;
        const auto is_new = [](const Change& change) { return change.field.has_value(); };
        if (std::cmp_greater_equal(std::ranges::count_if(changes_, is_new), target.max_new_columns)) {
            throw Error(ErrorCode::input,
                        fmt::format("the input has more than {} new fields, such as {}", target.max_new_columns,
                                    in_quotes(column)),
                        "If each of them should be a column, raise `max_new_columns`.");
        }
        changes_.push_back({.table = sql_name, .column = column, .field = mapping.schema[field]});
    }
    return true;
}

bool Drift::note_values(const Batch& batch, const Mapping& mapping, const std::string& sql_name, const Target& target,
                        const PostgresOptions& options) {
    bool has_any = false;
    std::vector<Binding> bindings = mapping.replaced;
    bindings.insert(bindings.end(), mapping.bindings.begin(), mapping.bindings.end());
    for (const auto& [index, column] : bindings) {
        const Field& field = mapping.schema[index];
        if (index >= batch.schema().size() || !could_be_wider(*column, field)) continue;
        const bool is_replaced = std::ranges::find(mapping.replaced, index, &Binding::field) != mapping.replaced.end();
        if (is_replaced && (column->type.oid == varchar_oid || !names_in_sql(target).contains(column->name))) continue;
        if (const std::scoped_lock lock(mutex_); fixed_.contains({sql_name, column->name})) continue;
        const ValueFormat format = value_format_of(field, mapping.schema.match(), column->name, target, options);
        const Column values = field.type == Type(Kind::text) ? batch.column(index) : as_text(batch.column(index));
        Change change{.table = sql_name, .column = column->name, .from = column->type_name};
        int rank = 0;
        for (std::size_t row = 0; row < values.size(); ++row) {
            WiderType wider = values.is_null(row) ? WiderType() : wider_for(column->type, values.text(row), format);
            if (wider.rank <= rank) continue;
            rank = wider.rank;
            change.to = std::move(wider.name);
            change.reason = fmt::format("{}: line {} has the value {}", batch.provenance().input, batch.line(row),
                                        in_quotes(values.text(row)));
        }
        if (rank == 0) continue;
        has_any = true;
        const std::scoped_lock lock(mutex_);
        changes_.push_back(std::move(change));
    }
    return has_any;
}

bool Drift::is_empty() const {
    const std::scoped_lock lock(mutex_);
    return changes_.empty();
}

std::set<std::string> Drift::added_to(const std::string& sql_name) const {
    const std::scoped_lock lock(mutex_);
    std::set<std::string> columns;
    for (const Change& change : changes_) {
        if (change.field && change.table == sql_name) columns.insert(change.column);
    }
    return columns;
}

std::vector<Drift::Change> Drift::due(Connection& connection, const std::string& sql_name) const {
    std::unique_lock lock(mutex_);
    std::vector<Change> changes = changes_;
    std::erase_if(changes, [&](const Change& each) {
        return each.table != sql_name || fixed_.contains({sql_name, each.column});
    });
    lock.unlock();
    if (changes.empty()) return changes;
    const std::shared_ptr<const Table> table = describe_table(connection, sql_name, false);
    std::set<std::string> altered;
    std::erase_if(changes, [&](const Change& change) {
        const auto is_named_so = [&](const TableColumn& column) {
            return change.column == column.name || is_clipped_from(column.name, change.column);
        };
        if (change.field) return std::ranges::any_of(table->columns, is_named_so);
        const TableColumn* column = table->find(change.column);
        return column == nullptr || column->type_name != change.from || !altered.insert(change.column).second;
    });
    return changes;
}

void Drift::say_once(const Connection& connection, const std::string& message) {
    std::unique_lock lock(mutex_);
    const bool is_new = said_.insert(message).second;
    lock.unlock();
    if (is_new && connection.endpoint().log) connection.endpoint().log(LogLevel::warning, message);
}

bool Drift::widen(Connection& connection, const Change& change, const std::string& sql) {
    try {
        connection.execute(fmt::format("SAVEPOINT headrace_alter; {}; RELEASE headrace_alter", sql));
        return true;
    } catch (const ServerError& error) {
        if (cause_of(error.sqlstate) != Cause::request) throw;
        connection.execute("ROLLBACK TO headrace_alter; RELEASE headrace_alter");
        say_once(connection, fmt::format("the column {} cannot be widened to {}: {}", in_quotes(change.column),
                                         change.to, printable(error.reason(), 500)));
    }
    const std::scoped_lock lock(mutex_);
    fixed_.emplace(change.table, change.column);
    return false;
}

std::string Drift::apply(Connection& connection, const std::string& sql_name, const Target& target,
                         const DecisionLog& decided) {
    if (!is_due(connection, sql_name)) return {};
    lock_to_alter(connection, sql_name);
    std::string script;
    // A column may have been widened twice, so one round may lead to the next.
    for (std::vector<Change> changes; !(changes = due(connection, sql_name)).empty();) {
        for (const Change& change : changes) {
            const std::string type =
                change.field ? new_column_type(connection, change.column, *change.field, target) : change.to;
            const std::string sql = fmt::format("ALTER TABLE {} {} {} {}{}", sql_name, change.field ? "ADD" : "ALTER",
                                                quote_name(change.column), change.field ? "" : "TYPE ", type);
            if (change.field) {
                connection.execute(sql);
                say_once(connection, fmt::format("the column {} is added, as {}", in_quotes(change.column), type));
            } else if (widen(connection, change, sql)) {
                say_once(connection, fmt::format("the column {} is widened from {} to {}, because {}",
                                                 in_quotes(change.column), change.from, type, change.reason));
            } else {
                continue;
            }
            decided({.column = change.column, .option = "column_type", .value = type});
            script += (script.empty() ? "" : "; ") + sql;
        }
    }
    return script;
}

}  // namespace headrace::pg
