#include "postgres/schema/system_catalog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "postgres/schema/column_types.hpp"

namespace headrace::pg {
namespace {

using Name = std::vector<std::string>;

/// Queries the catalog. What it is told to expect, it asks in one round trip.
class Inquiry {
public:
    explicit Inquiry(Connection& connection, const std::vector<std::string>& expected = {}) : connection_(&connection) {
        if (expected.empty()) return;
        for (std::size_t i = 0; std::vector<Record>& answer : connection.query_all(expected))
            answers_[expected[i++]] = std::move(answer);
    }

    [[nodiscard]] Connection& server() const { return *connection_; }
    /// The queries since the last call.
    [[nodiscard]] std::vector<std::string> take_asked() { return std::exchange(asked_, {}); }

    [[nodiscard]] const std::vector<Record>& expected_answer(const std::string& sql) const { return answers_.at(sql); }
    /// Lets an expected answer stand for another query that means the same.
    void answer_with(const std::string& expected, const std::string& other) {
        answers_[other] = std::move(answers_.extract(expected).mapped());
    }

    std::vector<Record> query(const std::string& sql, const std::string& parameter) {
        auto answer = answers_.extract(asked_.emplace_back(with_parameter(sql, parameter)));
        return answer ? std::move(answer.mapped()) : connection_->query(sql, {parameter});
    }

private:
    Connection* connection_;
    std::map<std::string, std::vector<Record>> answers_;
    std::vector<std::string> asked_;
};

/// The parts of a name as SQL reads it, if it is one.
std::optional<Name> parse_name(std::string_view text) {
    Name parts;
    for (text = trim(text); parts.size() < 2; text.remove_prefix(1)) {
        std::string& part = parts.emplace_back();
        if (text.starts_with('"')) {
            while (true) {
                const std::size_t close = text.find('"', 1);
                if (close == std::string_view::npos) return std::nullopt;
                part += text.substr(1, close - 1);
                text.remove_prefix(close + 1);
                if (!text.starts_with('"')) break;
                part += '"';
            }
        } else {
            const auto plain = [](char c) {
                return is_digit(c) || c == '_' || c == '$' || (c & 0x80) != 0 ||
                       ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
            };
            part = ascii_lower({text.begin(), std::ranges::find_if_not(text, plain)});
            text.remove_prefix(part.size());
        }
        if (part.empty()) return std::nullopt;
        if (text.empty()) return parts;
        if (text[0] != '.') return std::nullopt;
    }
    return std::nullopt;
}

std::string quote(const Name& name) {
    return name.size() == 1 ? quote_name(name[0]) : quote_name(name[0]) + '.' + quote_name(name[1]);
}

bool is_state_schema(const std::string& schema) {
    return schema == "headrace" || schema == "matrixgate_internal";
}

/// The next table of that name on the search path. Without one, a user's table in a state schema is not overlooked.
std::vector<Record> find_past_state_schemas(Connection& connection, const Record& hidden) {
    const std::string name = hidden.text(1);
    std::vector<Record> found = connection.query(fmt::format(R"(
        SELECT nspname, relname, c.oid FROM pg_catalog.unnest(pg_catalog.current_schemas(true)) WITH ORDINALITY path (schema, place)
        JOIN pg_catalog.pg_namespace n ON nspname = schema JOIN pg_catalog.pg_class c ON relnamespace = n.oid
        WHERE relname = $1 AND nspname NOT IN ({}) ORDER BY place LIMIT 1)",
                                                             state_schemas_sql),
                                                 {name});
    const bool is_own = hidden.text(0) != "headrace" || name == "format" || name == "labels" || name == "positions" ||
                        name == "request_keys" || name.starts_with("kafka_") || name.starts_with("hudi_");
    if (found.empty() && !is_own) found.push_back(hidden);
    return found;
}

constexpr const char* name_sql = R"(
    SELECT (SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = relnamespace), relname, oid
    FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass($1))";

/// SQL for the oid of the table $1. The first fails if there is none, and the second is NULL then.
constexpr std::string_view sure_table = "$1::regclass";
constexpr std::string_view possible_table = "pg_catalog.to_regclass($1)";

std::string columns_sql(const Connection& server, std::string_view table = sure_table) {
    return fmt::format(R"(
        SELECT attname, atttypid, atttypmod, pg_catalog.format_type(atttypid, atttypmod), pg_catalog.format_type(atttypid, -1),
               attnotnull, {},
               coalesce((SELECT pg_catalog.pg_get_expr(adbin, adrelid) FROM pg_catalog.pg_attrdef
                         WHERE adrelid = attrelid AND adnum = attnum),
                        (SELECT pg_catalog.pg_get_expr(typdefaultbin, 0) FROM pg_catalog.pg_type WHERE oid = atttypid)),
               pg_catalog.has_column_privilege(attrelid, attnum, 'INSERT')
        FROM pg_catalog.pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped ORDER BY attnum)",
                       server.since(120000, "attidentity, attgenerated <> ''", "'', false"), table);
}

std::string about_sql(const Connection& server, std::string_view table = sure_table) {
    return fmt::format(R"(
        SELECT c.oid, relname, relkind, relhasindex, relhastriggers, relchecks > 0,
               {} OR (relhasrules AND EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = c.oid AND ev_type = '3')),
               pg_catalog.to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL, relhassubclass,
               pg_catalog.has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE'), {},
               EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'timescaledb')
        FROM pg_catalog.pg_class c WHERE c.oid = {})",
                       server.since(90500, "pg_catalog.row_security_active(c.oid)", "false"),
                       server.since(120000, "coalesce(pg_catalog.pg_partition_root(c.oid)::oid, c.oid)", "c.oid"),
                       table);
}

std::vector<TableColumn> read_columns(Inquiry& catalog, const std::string& table) {
    std::vector<TableColumn> columns;
    for (const Record& row : catalog.query(columns_sql(catalog.server()), table)) {
        const auto type = static_cast<std::uint32_t>(row.number(1));
        columns.push_back({.name = row.text(0),
                           .type = {.codec = basic_codec(type),
                                    .oid = type,
                                    .modifier = static_cast<int>(row.number(2)),
                                    .base_name = row.text(4)},
                           .type_name = row.text(3),
                           .not_null = row.flag(5),
                           .has_default = !row.text(6).empty() || !row.text(8).empty(),
                           .default_sql = row.text(8),
                           .generated = row.flag(7),
                           .identity = !row.text(6).empty(),
                           .always_identity = row.text(6) == "a",
                           .may_insert = row.flag(9)});
    }
    resolve_types(
        columns, [&](const std::string& sql, const std::string& oids) { return catalog.query(sql, oids); },
        catalog.server().is_mpp());
    return columns;
}

void read_triggers(Inquiry& catalog, const std::string& tree, bool upserting, TableTraits& traits) {
    constexpr std::int64_t for_each_row = 1;
    constexpr std::int64_t before_or_instead = 2 | 64;
    const std::int64_t events = upserting ? 4 | 16 : 4;
    for (const Record& row :
         catalog.query(fmt::format("SELECT tgtype FROM pg_catalog.pg_trigger WHERE tgrelid = ANY($1) AND {}",
                                   is_users_trigger(catalog.server())),
                       tree)) {
        const std::int64_t type = row.number(0);
        if ((type & events) == 0) continue;
        traits.has_triggers = true;
        traits.has_before_triggers |= (type & for_each_row) != 0 && (type & before_or_instead) != 0;
        traits.has_after_triggers |= (type & for_each_row) == 0 || (type & before_or_instead) == 0;
    }
}

void read_constraints(Inquiry& catalog, const std::string& tree, Table& table) {
    const std::string_view refers_to_itself = catalog.server().since(120000, R"(
        (conparentid = 0 OR conrelid = ($1::oid[])[1])
        AND (confrelid = ($1::oid[])[1] OR confrelid IN (SELECT pg_catalog.pg_partition_ancestors(($1::oid[])[1])::oid)))",
                                                                     "confrelid = ($1::oid[])[1]");
    std::string last;
    for (const Record& row : catalog.query(fmt::format(R"(
        SELECT c.oid, conname, contype, condeferrable, {},
               (SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = conrelid AND attnum = conkey[i]),
               (SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = confrelid AND attnum = confkey[i])
        FROM pg_catalog.pg_constraint c, pg_catalog.generate_series(1, coalesce(pg_catalog.cardinality(conkey), 1)) i
        WHERE conrelid = ANY($1) AND contype <> 'n' ORDER BY conname, c.oid, i)",
                                                       refers_to_itself),
                                           tree)) {
        const bool first = std::exchange(last, row.text(0)) != row.text(0);
        std::vector<std::string>& columns = table.constraint_columns[row.text(1)];
        if (first) columns.clear();
        if (!row.text(5).empty()) columns.push_back(row.text(5));
        table.traits.has_checks |= row.text(2) == "c";
        table.traits.has_foreign_keys |= row.text(2) == "f";
        table.traits.has_late_checks |= row.text(2) == "f" || row.flag(3);
        if (!row.flag(4)) continue;
        if (first) table.traits.self_references.emplace_back();
        table.traits.self_references.back().from.push_back(row.text(5));
        table.traits.self_references.back().to.push_back(row.text(6));
    }
}

/// pg_depend would not tell the columns of the expressions from those of the predicate.
void read_index_inputs(Inquiry& catalog, const std::string& oid, ConflictIndex& index) {
    for (const Record& row : catalog.query(R"(
        SELECT attname, indexprs::text LIKE '%:varattno ' || attnum || ' %', indpred::text LIKE '%:varattno ' || attnum || ' %'
        FROM pg_catalog.pg_index JOIN pg_catalog.pg_attribute ON attrelid = indrelid
        WHERE indexrelid = $1 AND attnum > 0 ORDER BY attnum)",
                                           oid)) {
        if (row.flag(1)) index.expression_columns.push_back(row.text(0));
        if (row.flag(2)) index.predicate_columns.push_back(row.text(0));
    }
}

void read_indexes(Inquiry& catalog, const std::string& tree, Table& table) {
    std::string last;
    for (const Record& row : catalog.query(fmt::format(R"(
        SELECT c.oid, relname, {} AND indrelid <> ($1::oid[])[1],
               (SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = indrelid AND attnum = indkey[i]),
               NOT indisexclusion AND indclass[i] < 16384
                   AND coalesce((SELECT {} FROM pg_catalog.pg_collation WHERE oid = indcollation[i]), true), {},
               indisprimary, indisvalid AND NOT indisexclusion, NOT indimmediate,
               CASE WHEN indkey[i] = 0 THEN pg_catalog.pg_get_indexdef(indexrelid, i + 1, false) END,
               pg_catalog.pg_get_expr(indpred, indrelid), indexprs IS NOT NULL,
               (SELECT pg_catalog.quote_ident(nspname) || '.' || pg_catalog.quote_ident(collname)
                FROM pg_catalog.pg_collation l JOIN pg_catalog.pg_namespace n ON n.oid = collnamespace
                JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = indkey[i]
                WHERE l.oid = indcollation[i] AND l.oid <> attcollation)
        FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid, pg_catalog.generate_series(0, {} - 1) i
        WHERE indrelid = ANY($1) AND (indisunique OR indisexclusion) ORDER BY relname, c.oid, i)",
                                                       catalog.server().since(100000, "relispartition", "false"),
                                                       catalog.server().since(120000, "collisdeterministic", "true"),
                                                       catalog.server().since(150000, "indnullsnotdistinct", "false"),
                                                       catalog.server().since(110000, "indnkeyatts", "indnatts")),
                                           tree)) {
        const bool first = std::exchange(last, row.text(0)) != row.text(0);
        const std::string column = row.text(3);
        std::vector<std::string>& named = table.constraint_columns[row.text(1)];
        if (first) named.clear();
        if (!column.empty()) named.push_back(column);
        if (row.flag(2)) continue;  // A partition's share of an index that is listed too.
        if (first) {
            table.traits.conflict_indexes.push_back({.name = row.text(1),
                                                     .nulls_are_equal = row.flag(5),
                                                     .is_primary = row.flag(6),
                                                     .is_unique = row.flag(7),
                                                     .is_deferrable = row.flag(8),
                                                     .predicate = row.text(10)});
        }
        ConflictIndex& index = table.traits.conflict_indexes.back();
        if (!row.is_null(12)) index.collations[column] = row.text(12);
        if (column.empty()) index.expressions.push_back(row.text(9));
        if (first && (!index.predicate.empty() || row.flag(11))) read_index_inputs(catalog, row.text(0), index);
        index.columns = named;
        if (row.flag(4) && !column.empty()) index.equal_columns.push_back(column);
        if (first && !table.locality && !index.equal_columns.empty()) table.locality = {.column = column};
    }
}

/// A function that someone wrote may do anything, such as update a counter.
bool has_scripted_defaults(Inquiry& catalog, const std::string& oid, const std::vector<TableColumn>& columns) {
    if (std::ranges::none_of(columns, [](const TableColumn& column) {
            return !column.from_sequence() && column.default_sql.find('(') != std::string::npos;
        }))
        return false;
    return !catalog
                .query(R"(
        SELECT FROM pg_catalog.pg_attrdef a
        JOIN pg_catalog.pg_depend d ON d.classid = a.tableoid AND d.objid = a.oid
        JOIN pg_catalog.pg_proc p ON d.refclassid = p.tableoid AND d.refobjid = p.oid
        JOIN pg_catalog.pg_language l ON l.oid = p.prolang
        WHERE adrelid = $1 AND provolatile = 'v' AND lanname NOT IN ('c', 'internal'))",
                       oid)
                .empty();
}

/// The table and then its partitions, as an array of oids.
std::string read_partitions(Inquiry& catalog, const std::string& oid, Table& table) {
    for (const Record& row : catalog.query(R"(
        SELECT attname FROM pg_catalog.pg_partitioned_table JOIN pg_catalog.pg_attribute
        ON attrelid = partrelid AND attnum = ANY(partattrs) WHERE partrelid = $1 ORDER BY attnum)",
                                           oid)) {
        table.constraint_columns[""].push_back(row.text(0));
    }
    for (const Record& row : catalog.query(R"(
        SELECT attname, partstrat, children FROM pg_catalog.pg_partition_tree($1::oid)
            JOIN pg_catalog.pg_partitioned_table ON partrelid = relid
            JOIN pg_catalog.pg_attribute ON attrelid = partrelid AND attnum = partattrs[0],
            LATERAL (SELECT count(*) FROM pg_catalog.pg_inherits WHERE inhparent = partrelid) counted (children)
        WHERE children > 32 AND (partstrat <> 'h' OR partnatts = 1) ORDER BY children DESC LIMIT 1)",
                                           oid)) {
        using enum Locality::By;
        table.locality = {.by = row.text(1) == "h" ? hash : (row.text(1) == "l" ? list : range),
                          .column = row.text(0),
                          .partitions = static_cast<std::uint32_t>(row.number(2))};
    }
    const Record tree = catalog
                            .query(R"(
        SELECT pg_catalog.array_agg(relid::oid ORDER BY level), pg_catalog.bool_or(relkind = 'f')
        FROM pg_catalog.pg_partition_tree($1::oid) JOIN pg_catalog.pg_class c ON c.oid = relid)",
                                   oid)
                            .at(0);
    table.traits.opaque |= tree.flag(1);
    return tree.text(0);
}

/// Greenplum 6 partitions by inheritance, but routes rows all the same. Gives what read_partitions() does.
std::string read_heirs(Inquiry& catalog, const std::string& oid) {
    std::vector<std::string> tree{oid};
    for (const Record& row : catalog.query(
             "SELECT parchildrelid FROM pg_catalog.pg_partition p JOIN pg_catalog.pg_partition_rule ON paroid = p.oid "
             "WHERE parrelid = $1 AND NOT paristemplate",
             oid))
        tree.push_back(row.text(0));
    return array_parameter(tree);
}

bool is_hypertable(Inquiry& catalog, const std::string& oid) {
    return !catalog
                .query(R"(
        SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        JOIN timescaledb_information.hypertables ON hypertable_schema = nspname AND hypertable_name = relname
        WHERE c.oid = $1)",
                       oid)
                .empty();
}

/// Citus has writers take turns on a table that has copies, and upserts on any of its tables.
void read_citus(Inquiry& catalog, const std::string& oid, bool upserting, TableTraits& traits) {
    for (const Record& row :
         catalog.query("SELECT repmodel <> 's' FROM pg_catalog.pg_dist_partition WHERE logicalrelid::oid = $1", oid)) {
        traits.sharding = Sharding::citus;
        traits.one_writer = upserting || row.flag(0);
    }
}

TableName find_table(Inquiry& catalog, const std::string& text, const std::string& default_schema) {
    Connection& connection = catalog.server();
    std::vector<Name> readings = readings_of(text);
    for (Name& reading : readings) {
        if (reading.size() == 1 && !default_schema.empty()) reading.insert(reading.begin(), default_schema);
        std::vector<Record> found = catalog.query(name_sql, quote(reading));
        if (reading.size() == 1 && !found.empty() && is_state_schema(found[0].text(0)))
            found = find_past_state_schemas(connection, found[0]);
        if (found.empty()) continue;
        const Name name{found[0].text(0), found[0].text(1)};
        return {.sql = quote(name), .exists = true, .schema = name[0], .name = name[1], .oid = found[0].text(2)};
    }
    Name missing = readings.front();
    if (missing.size() == 1) {
        for (const Record& schema : connection.query("SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))")) {
            if (missing.size() == 1 && !is_state_schema(schema.text(0)))
                missing.insert(missing.begin(), schema.text(0));
        }
    }
    return {.sql = quote(missing)};
}

void refuse_state_schema(const TableName& table) {
    const Name name = parse_name(table.sql).value_or(Name());
    if (name.size() == 2 && is_state_schema(name[0])) {
        throw Error(ErrorCode::destination,
                    fmt::format("{} is in a schema that headrace keeps for its own state", printable(table.sql, 300)),
                    "Name a table in another schema. ALTER TABLE with SET SCHEMA moves one of yours.");
    }
}

std::shared_ptr<const Table> read_table(Inquiry& catalog, const std::string& sql_name, bool upserting) {
    const Connection& connection = catalog.server();
    const Record about = catalog.query(about_sql(connection), sql_name).at(0);
    const std::string oid = about.text(0);
    const std::string kind = about.text(2);
    if (kind != "r" && kind != "p" && kind != "v" && kind != "f") {
        throw Error(Failure{.code = ErrorCode::destination,
                            .message = sql_name + " is not a table or a view, so it cannot take rows",
                            .sqlstate = "42809"});
    }
    const auto table = std::make_shared<Table>(
        Table{.sql_name = sql_name, .bare_name = about.text(1), .columns = read_columns(catalog, sql_name)});
    table->index_columns();
    table->has_indexes = about.flag(3);
    table->may_lock = about.flag(9);
    table->root = about.text(10);
    // The defaults behind a view cannot be seen from here.
    for (TableColumn& column : table->columns) column.has_default |= kind == "v";
    table->traits.opaque = kind == "v" || kind == "f";
    table->traits.needs_insert = kind == "v" || about.flag(6);
    if (connection.is_mpp()) {
        table->traits.sharding = Sharding::mpp;
        table->traits.one_writer = upserting;
    }
    table->traits.is_beside_citus = about.flag(7);
    if (about.flag(7)) read_citus(catalog, oid, upserting, table->traits);

    table->traits.is_hypertable = about.flag(11) && is_hypertable(catalog, oid);
    table->traits.has_heirs = about.flag(8) && kind == "r" && !table->traits.is_hypertable && !connection.is_mpp();
    table->traits.has_scripted_defaults = has_scripted_defaults(catalog, oid, table->columns);

    const bool partitioned = table->partitioned = kind == "p";
    const std::string tree = partitioned ? read_partitions(catalog, oid, *table) : '{' + oid + '}';
    const bool has_heirs = about.flag(8) && connection.is_mpp() && connection.server_version() < 100000;
    const std::string takers = has_heirs ? read_heirs(catalog, oid) : tree;
    if (partitioned || has_heirs || about.flag(4)) read_triggers(catalog, takers, upserting, table->traits);
    if (partitioned || about.flag(4) || about.flag(5)) read_constraints(catalog, tree, *table);
    if (partitioned || has_heirs || about.flag(3)) read_indexes(catalog, takers, *table);
    table->queries = catalog.take_asked();
    return table;
}

}  // namespace

std::vector<Name> readings_of(const std::string& text) {
    std::vector<Name> readings;
    if (const std::optional<Name> parsed = parse_name(text)) readings.push_back(*parsed);
    readings.push_back({text});
    if (const std::size_t dot = text.find('.'); dot > 0 && dot < text.size() - 1)
        readings.push_back({text.substr(0, dot), text.substr(dot + 1)});
    return readings;
}

TableName resolve_table(Connection& connection, const std::string& text, const std::string& default_schema) {
    Inquiry catalog(connection);
    return find_table(catalog, text, default_schema);
}

TableName resolve_target(Connection& connection, const std::string& text, const std::string& default_schema) {
    TableName table = resolve_table(connection, text, default_schema);
    refuse_state_schema(table);
    return table;
}

void lock_table(Connection& connection, const std::string& sql_name, bool upserting) {
    // With no ON CONFLICT, only a lock keeps two sessions from both inserting a key.
    if (upserting && connection.is_mpp())
        return connection.defer(fmt::format("LOCK TABLE {} IN EXCLUSIVE MODE", sql_name));
    // LOCK needs more than a grant on some columns, EXPLAIN the right to run every default, and an empty COPY would
    // fire statement triggers. The name differs, in case a cancellation has come between the two statements.
    connection.defer(
        fmt::format("PREPARE headrace_lock_{0} AS INSERT INTO {1} DEFAULT VALUES; DEALLOCATE headrace_lock_{0}",
                    Clock::now().time_since_epoch().count(), sql_name));
}

bool is_empty(Connection& connection, const std::string& sql_name) {
    return connection.query(fmt::format("SELECT FROM {} LIMIT 1", sql_name)).empty();
}

std::string is_users_trigger(const Connection& server) {
    // Before 15, a partition's copy of its parent's trigger counts as internal.
    const std::string_view inherited =
        server.since(150000, "", server.since(130000, " OR (tgparentid <> 0 AND tgfoid >= 16384)", ""));
    return fmt::format("(NOT tgisinternal{}) AND tgenabled <> 'D'", inherited);
}

std::vector<TableColumn> describe_columns(Connection& connection, const std::string& table) {
    Inquiry catalog(connection);
    return read_columns(catalog, table);
}

std::shared_ptr<const Table> describe_table(Connection& connection, const std::string& sql_name, bool upserting,
                                            const Table* earlier) {
    Inquiry catalog(connection, earlier != nullptr ? earlier->queries
                                                   : std::vector{with_parameter(about_sql(connection), sql_name),
                                                                 with_parameter(columns_sql(connection), sql_name)});
    return read_table(catalog, sql_name, upserting);
}

FoundTable describe_target(Connection& connection, const std::string& text, bool upserting) {
    // Mostly the text means what it would in SQL, so that table is described before its name is known.
    const std::string likeliest = quote(readings_of(text).front());
    const std::vector expected{with_parameter(name_sql, likeliest),
                               with_parameter(about_sql(connection, possible_table), likeliest),
                               with_parameter(columns_sql(connection, possible_table), likeliest)};
    Inquiry catalog(connection, expected);
    const TableName name = find_table(catalog, text, {});
    refuse_state_schema(name);
    if (!name.exists) return {.name = name};
    const std::vector<Record>& about = catalog.expected_answer(expected[1]);
    const bool is_likeliest = !about.empty() && about[0].text(0) == name.oid;
    if (!is_likeliest) return {.name = name, .table = describe_table(connection, name.sql, upserting)};
    (void)catalog.take_asked();
    catalog.answer_with(expected[1], with_parameter(about_sql(connection), name.sql));
    catalog.answer_with(expected[2], with_parameter(columns_sql(connection), name.sql));
    return {.name = name, .table = read_table(catalog, name.sql, upserting)};
}

}  // namespace headrace::pg
