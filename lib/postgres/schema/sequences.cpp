#include "postgres/schema/sequences.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "data/values/numbers.hpp"

namespace headrace::pg {
namespace {

/// Up to so many steps are taken with nextval(), which cannot undo another session's. setval() could only if the
/// others drew more values than this between two statements.
constexpr std::int64_t most_single_steps = 50'000;
constexpr std::string_view nextval_start = "nextval('";
constexpr std::string_view nextval_end = "'::regclass)";

struct SequenceFacts {
    std::string name;
    Int128 step = 1;
    Int128 limit = 0;  ///< The last value that it can give.
    bool may_read = false;
    bool may_draw = false;
    bool may_set = false;
};

/// Empty if the sequence belongs to a partition's parent.
std::string name_of_sequence(Connection& connection, const std::string& sql_name, const TableColumn& column) {
    if (column.identity)
        return connection.query("SELECT pg_catalog.pg_get_serial_sequence($1, $2)", {sql_name, column.name})
            .at(0)
            .text(0);
    std::string name = column.default_sql.substr(nextval_start.size());
    name.resize(name.size() - nextval_end.size());
    for (std::size_t at = 0; (at = name.find("''", at)) != std::string::npos; ++at) name.erase(at, 1);
    return connection.query("SELECT $1::regclass", {name}).at(0).text(0);
}

SequenceFacts facts_of_sequence(Connection& connection, const std::string& name) {
    const std::string limits =
        connection.server_version() >= 100000
            ? "seqincrement, seqmin, seqmax FROM pg_catalog.pg_sequence WHERE seqrelid = $1::text::regclass"
            : "increment_by, min_value, max_value FROM " + name;
    const Record row = connection
                           .query(fmt::format("SELECT pg_catalog.has_sequence_privilege($1::text, 'SELECT'), "
                                              "pg_catalog.has_sequence_privilege($1::text, 'USAGE, UPDATE'), "
                                              "pg_catalog.has_sequence_privilege($1::text, 'UPDATE'), {}",
                                              limits),
                                  {name})
                           .at(0);
    return {.name = name,
            .step = row.number(3),
            .limit = row.number(row.number(3) > 0 ? 5 : 4),
            .may_read = row.flag(0),
            .may_draw = row.flag(1),
            .may_set = row.flag(2)};
}

/// The value after which the sequence goes on.
Int128 last_value_of(Connection& connection, const SequenceFacts& sequence) {
    if (!sequence.may_read) return connection.query("SELECT pg_catalog.nextval($1)", {sequence.name}).at(0).number(0);
    const Record row = connection.query("SELECT last_value, is_called FROM " + sequence.name).at(0);
    return row.number(0) - (row.flag(1) ? 0 : sequence.step);
}

/// Returns why it could not, or nothing.
std::string catch_up(Connection& connection, const SequenceFacts& sequence, Int128 furthest) {
    const Int128 direction = sequence.step > 0 ? 1 : -1;
    if (!sequence.may_read && !sequence.may_draw) return "this role has no privilege on it";
    const Int128 last = last_value_of(connection, sequence);
    // The next value must lie beyond the furthest.
    const Int128 steps = (furthest - last) * direction <= 0 ? 0 : (furthest - last) / sequence.step;
    if (steps == 0) return {};
    if ((furthest - sequence.limit) * direction > 0) return "the table has values beyond the sequence's limit";
    if (steps <= most_single_steps && sequence.may_draw) {
        connection.query("SELECT count(pg_catalog.nextval($1)) FROM pg_catalog.generate_series(1, $2::int)",
                         {sequence.name, format_scaled(steps, 0)});
        return {};
    }
    if (!sequence.may_set) return "this role has no UPDATE privilege on it";
    connection.query("SELECT pg_catalog.setval($1, $2)",
                     {sequence.name, format_scaled(last + (steps * sequence.step), 0)});
    return {};
}

}  // namespace

bool has_sequence(const TableColumn& column) {
    const std::string& sql = column.default_sql;
    const bool draws = sql.starts_with(nextval_start) && sql.ends_with(nextval_end) &&
                       sql.find(nextval_end) + nextval_end.size() == sql.size();
    return (column.identity || draws) && (column.type.is_integer() || column.type.is(Codec::numeric));
}

std::string advance_sequence(Connection& connection, const std::string& sql_name, const TableColumn& column) {
    std::string name;
    std::string why;
    std::string_view furthest_of = "max";
    try {
        name = name_of_sequence(connection, sql_name, column);
        if (name.empty()) return {};
        const SequenceFacts sequence = facts_of_sequence(connection, name);
        if (sequence.step < 0) furthest_of = "min";
        const Record furthest =
            connection
                .query(fmt::format("SELECT {}({})::bigint FROM {}", furthest_of, quote_name(column.name), sql_name))
                .at(0);
        if (!furthest.text(0).empty()) why = catch_up(connection, sequence, furthest.number(0));
    } catch (const ServerError& error) {
        why = error.message;
    }
    if (why.empty()) return {};
    const std::string fix = name.empty()
                                ? ""
                                : fmt::format(" Its owner can run: SELECT setval({}, {}({})) FROM {}",
                                              quote_literal(name), furthest_of, quote_name(column.name), sql_name);
    return printable(
        fmt::format("the sequence of the column {} was not advanced past the loaded values, so the next INSERT "
                    "may collide with one: {}.{}",
                    in_quotes(column.name), why, fix),
        2000);
}

}  // namespace headrace::pg
