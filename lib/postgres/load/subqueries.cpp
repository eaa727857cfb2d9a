#include "postgres/load/subqueries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "data/values/json.hpp"
#include "postgres/target/shaping.hpp"

namespace headrace::pg {
namespace {

/// The plan of a query on Citus names shards, each with its number at the end.
std::string table_of_scan(Connection& connection, const std::string& name) {
    if (!connection.query("SELECT pg_catalog.to_regclass('pg_catalog.pg_dist_shard') IS NOT NULL").at(0).flag(0))
        return name;
    const std::vector<Record> shards = connection.query(
        R"sql(SELECT logicalrelid FROM pg_catalog.pg_dist_shard WHERE shardid::text = substring($1 FROM '_([0-9]+)"$'))sql",
        {name});
    return shards.empty() ? name : shards[0].text(0);
}

/// Whether the plan of a query scans the table or one of its partitions.
bool reads_table(Connection& connection, const std::string& query, const std::string& table) {
    const std::string plan = connection.query_binary("EXPLAIN (VERBOSE, FORMAT JSON) " + query, {}).at(0).text(0);
    const auto value_after = [&](std::size_t at) {
        const std::size_t start = plan.find(": ", at) + 2;
        return json_unquote(trim(std::string_view(plan).substr(start, plan.find('\n', start) - start), ", "));
    };
    for (std::size_t at = 0; (at = plan.find(R"( "Relation Name": )", at + 1)) != std::string::npos;) {
        const std::string name = table_of_scan(
            connection, quote_name(value_after(plan.find(R"( "Schema": )", at))) + '.' + quote_name(value_after(at)));
        const std::string_view or_related =
            connection.since(120000, " OR pg_catalog.pg_partition_root($1) = pg_catalog.pg_partition_root($2)", "");
        if (connection.query(fmt::format("SELECT $1::regclass = $2::regclass{}", or_related), {name, table})
                .at(0)
                .flag(0))
            return true;
    }
    return false;
}

/// Just past the parenthesis that closes the one at `start`.
std::size_t end_of_parentheses(const std::string& sql, std::size_t start) {
    int depth = 0;
    for (std::size_t at = start; at < sql.size(); ++at) {
        if (sql[at] == '\'' || sql[at] == '"') at = std::min(sql.find(sql[at], at + 1), sql.size() - 1);
        depth += sql[at] == '(' ? 1 : (sql[at] == ')' ? -1 : 0);
        if (depth == 0) return at + 1;
    }
    return sql.size();
}

bool starts_scalar_subquery(const std::string& lower, std::size_t at) {
    const std::string_view before = trim(std::string_view(lower).substr(0, at));
    const auto follows = [&](std::string_view word) {
        return before.ends_with(word) &&
               (before.size() == word.size() || !is_letter(before[before.size() - word.size() - 1]));
    };
    return lower[at] == '(' && trim(std::string_view(lower).substr(at + 1)).starts_with("select") &&
           std::ranges::none_of(std::array{"in", "exists", "any", "some", "all", "array", "from", "join"}, follows);
}

/// As a literal with its type. Nothing if it does not read the table, or cannot stand by itself.
std::optional<std::string> value_of_subquery(Connection& connection, const std::string& subquery,
                                             const std::string& table) {
    std::optional<std::string> literal;
    connection.defer("SAVEPOINT headrace_values");
    try {
        if (reads_table(connection, "SELECT " + subquery, table)) {
            const Record row =
                connection
                    .query_binary(
                        fmt::format(
                            "SELECT v, pg_catalog.format_type(pg_catalog.pg_typeof(v), -1) FROM (SELECT {} AS v) one",
                            subquery),
                        {})
                    .at(0);
            literal = fmt::format("({}::{})", row.is_null(0) ? "NULL" : quote_literal(row.text(0)), row.text(1));
        }
    } catch (const ServerError& error) {
        if (!error.sqlstate.starts_with("42")) throw;
        connection.execute("ROLLBACK TO headrace_values");
    }
    connection.execute("RELEASE headrace_values");
    return literal;
}

}  // namespace

std::string with_earlier_values(SinkState& sink, Connection& connection, const std::string& sql,
                                const std::string& from, const TargetState& target) {
    const SinkState::Attempt& attempt = sink.attempt();
    const std::set<std::string> words = names_in_sql(sql);
    const auto reads_target = [&](const std::string& expression) {
        return reads_table(connection, fmt::format("SELECT {} {}", expression, from), target.sql_name);
    };
    // In these two ways, the table stays as it is until all rows have come.
    if (attempt.way == Way::shadow || attempt.way == Way::in_place ||
        (!words.contains("select") && !words.contains("table")) || !reads_target(sql))
        return sql;
    const std::string lower = ascii_lower(sql);
    std::string settled;
    for (std::size_t at = 0, end = 0; at < sql.size(); at = end) {
        end = sql[at] == '\'' || sql[at] == '"' ? std::min(sql.find(sql[at], at + 1), sql.size() - 1) + 1 : at + 1;
        std::optional<std::string> literal;
        if (starts_scalar_subquery(lower, at)) {
            const std::string subquery = sql.substr(at, end_of_parentheses(sql, at) - at);
            literal = sink.constant(target.sql_name + subquery,
                                    [&] { return value_of_subquery(connection, subquery, target.sql_name); });
            if (literal) end = at + subquery.size();
        }
        settled += literal.value_or(sql.substr(at, end - at));
    }
    // A run that resumes could not tell what the table was like before.
    if (reads_target(settled) || (attempt.label && !attempt.commits_once)) {
        throw Error(
            ErrorCode::usage, "`set` or `where` reads the table that is loaded, and would see a part of the load",
            "Use a subquery that has one value for all rows, in a load that commits once. To leave out rows that are "
            "there already, use `on_conflict` \"skip\".");
    }
    return settled;
}

}  // namespace headrace::pg
