#include "postgres/refresh/shadow_tables.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "base/strings.hpp"
#include "postgres/refresh/catalog_query.hpp"
#include "postgres/refresh/side_by_side.hpp"

namespace headrace::pg {
namespace {

constexpr std::string_view in_use_key = "pg_catalog.hashtext('headrace shadow')";
/// Autovacuum gives way after a second. Anyone else who holds a shadow, such as pg_dump, may do so for hours.
constexpr const char* shadow_lock_limit = "SET LOCAL lock_timeout = '3s'";
/// An index build spends some of its time on one core, so this many pay even on two.
constexpr std::size_t fewest_builders = 4;
constexpr const char* fewer_workers =
    "SELECT pg_catalog.set_config(name, least(setting::int, 1)::text, true) FROM pg_catalog.pg_settings WHERE name = "
    "'max_parallel_maintenance_workers'";
constexpr std::size_t frozen_send_bytes = std::size_t{128} << 10;

void replace_all(std::string& text, std::string_view from, std::string_view to) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
        text.replace(at, from.size(), to);
}

}  // namespace

ShadowTables::ShadowTables(SinkState& sink, Connection& guard, const Table& live)
    : sink_(&sink), number_(static_cast<std::int32_t>(std::random_device()() >> 1U)) {
    guard.defer(fmt::format("SELECT pg_catalog.pg_advisory_xact_lock({}, {})", in_use_key, number_));
    for (const Record& row : ask_catalog(guard, fmt::format(R"(
        WITH tree (id, level) AS (SELECT {0}::regclass, 0 UNION SELECT relid, level FROM pg_partition_tree({0}::regclass))
        SELECT c.oid, c.oid::regclass, relnamespace::regnamespace, relkind, relname
        FROM (TABLE tree UNION ALL SELECT indexrelid, NULL FROM tree JOIN pg_index ON indrelid = id) objects
        JOIN pg_class c ON c.oid = id ORDER BY level, c.oid)",
                                                            quote_literal(live.sql_name)))) {
        const std::string name = fmt::format("{}{}_{}", shadow_prefix, number_, row.text(0));
        live_names_[name] = row.text(4);
        if (row.text(3) == "r" || row.text(3) == "p")
            nodes_.push_back({.oid = row.text(0),
                              .live = row.text(1),
                              .shadow = row.text(2) + '.' + name,
                              .is_leaf = row.text(3) == "r"});
    }
}

std::vector<std::string> ShadowTables::live_leaves() const {
    std::vector<std::string> names;
    for (const Node& node : nodes_) {
        if (node.is_leaf) names.push_back(node.live);
    }
    return names;
}

ShadowSql ShadowTables::sql(Connection& connection) const {
    std::vector<std::string> oids;
    for (const Node& node : nodes_) oids.push_back(node.oid);
    return {connection, number_, std::move(oids)};
}

std::string ShadowTables::with_live_names(std::string message) const {
    replace_all(message, fmt::format("check constraint \"{}\"", bound_constraint), "partition constraint");
    for (std::size_t at = 0; (at = message.find(shadow_prefix, at)) != std::string::npos; ++at) {
        const std::size_t size =
            std::min(message.find_first_not_of("0123456789_", at + shadow_prefix.size()), message.size()) - at;
        if (const auto live = live_names_.find(message.substr(at, size)); live != live_names_.end())
            message.replace(at, size, live->second);
    }
    return message;
}

void ShadowTables::begin(Connection& connection) const {
    sink_->begin(connection);
    connection.defer(shadow_lock_limit);
}

void ShadowTables::create(Connection& connection, bool checks_rows) {
    checks_rows_ = checks_rows;
    const ShadowSql statements = sql(connection);
    connection.defer(shadow_lock_limit);
    execute_all(connection, statements.create());
    execute_all(connection, statements.revoke_defaults());
    if (!checks_rows) return;
    for (const ShadowSql::Index& index : statements.indexes()) {
        if (index.may_refuse) execute_all(connection, {index.build, index.constraint});
    }
    execute_all(connection, statements.own_foreign_keys());
}

void ShadowTables::keep_filled(Connection& connection) {
    std::vector<std::string> queries;
    for (const Node& node : nodes_)
        queries.push_back(node.is_leaf ? fmt::format("SELECT FROM {} LIMIT 1", node.shadow) : "SELECT");
    const std::vector<std::vector<Record>> answers = connection.query_all(queries);
    std::vector<Node> kept;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
        if (!answers[i].empty()) kept.push_back(nodes_[i]);
    }
    nodes_ = std::move(kept);
}

void ShadowTables::copy_frozen(const ShadowTables& from, Connection& reader, Connection& writer) {
    begin(writer);
    create(writer, false);
    std::erase_if(nodes_, [&](const Node& node) {
        return std::ranges::find(from.nodes_, node.oid, &Node::oid) == from.nodes_.end();
    });
    std::string buffer;
    for (const Node& node : nodes_) {
        if (!node.is_leaf) continue;
        writer.start_copy(fmt::format("COPY {} FROM STDIN (FORMAT binary, FREEZE)", node.shadow));
        reader.start_copy_out(fmt::format("COPY {} TO STDOUT (FORMAT binary)",
                                          std::ranges::find(from.nodes_, node.oid, &Node::oid)->shadow));
        reader.read_copy([&](std::string_view row) {
            if (buffer.append(row).size() < frozen_send_bytes) return true;
            writer.put(buffer);
            buffer.clear();
            return true;
        });
        writer.put(std::exchange(buffer, {}));
        writer.end_copy();
    }
    writer.execute("COMMIT");
}

void ShadowTables::build(Connection& connection) {
    begin(connection);
    std::vector<ShadowSql::Index> indexes = sql(connection).indexes();
    connection.execute("COMMIT");
    std::erase_if(indexes, [&](const ShadowSql::Index& index) { return checks_rows_ && index.may_refuse; });

    sink_->attempt().phase("building indexes");
    const std::size_t most = sink_->options().max_connections;
    const std::size_t builders =
        std::max(sink_->attempt().connections, most == 0 && sink_->attempt().connections > 1 ? fewest_builders : 1);
    side_by_side(*sink_, connection, builders, "COMMIT", indexes.size(), [&](Connection& builder, std::size_t task) {
        begin(builder);
        // The builds share the server's cores, and the workers of each would mostly add the work of merging.
        if (std::min(builders, indexes.size()) > sink_->attempt().connections) builder.defer(fewer_workers);
        execute_all(builder, {indexes[task].build, "COMMIT"});
    });

    sink_->attempt().phase("analyzing");
    begin(connection);
    for (const ShadowSql::Index& index : indexes) connection.defer(index.constraint);
    execute_all(connection, sql(connection).analyze());
    connection.execute("COMMIT");
}

void drop_unused_shadows(Connection& connection, const std::string& target, const std::vector<std::int32_t>& own) {
    if (connection.is_mpp()) return;
    // Anyone could give a table such a name, and a trigger that would run as this role.
    connection.defer("BEGIN");
    const std::vector<Record> sets = ask_catalog(connection, fmt::format(R"(
        SELECT split_part(relname, '_', 3), string_agg(oid::regclass::text, ', ') FROM pg_class
        WHERE relname ~ '^{0}[0-9]{{1,10}}_[0-9]+$' AND relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE')
            AND has_schema_privilege(relnamespace, 'USAGE') AND relowner IN (
                SELECT relowner FROM pg_class WHERE oid = to_regclass({1}) OR oid IN (SELECT relid FROM pg_partition_tree(to_regclass({1}))))
        GROUP BY 1)",
                                                                         shadow_prefix, quote_literal(target)));
    connection.execute("COMMIT");
    for (const Record& set : sets) {
        try {
            connection.defer(fmt::format("BEGIN; {}", shadow_lock_limit));
            const bool is_free =
                connection
                    .query(fmt::format("SELECT pg_catalog.pg_try_advisory_xact_lock({}, {})", in_use_key, set.text(0)))
                    .at(0)
                    .flag(0);
            // DROP must lock the tables that its foreign keys refer to, and should not keep their readers waiting.
            // If it fails, the shadows are at least empty, and so stand in nobody's way.
            if (is_free || std::ranges::find(own, set.number(0)) != own.end()) {
                connection.execute(fmt::format(
                    "TRUNCATE {0}; COMMIT; BEGIN; SET LOCAL lock_timeout = '300ms'; DROP TABLE IF EXISTS {0}",
                    set.text(1)));
            }
            connection.execute("COMMIT");
        } catch (const ServerError& error) {
            if (!connection.roll_back()) throw;
            if (const Log& log = connection.endpoint().log)
                log(LogLevel::warning,
                    printable(fmt::format("{} could not be dropped yet: {}", set.text(1), error.message), 1000));
        }
    }
}

}  // namespace headrace::pg
