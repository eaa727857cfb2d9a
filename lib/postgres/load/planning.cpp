#include "postgres/load/planning.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "postgres/load/key_router.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/target/key.hpp"
#include "postgres/target/new_table.hpp"
#include "postgres/write/insert_sql.hpp"
#include "postgres/write/key_hash.hpp"

namespace headrace::pg {
namespace {

/// An index with a column that a sequence fills cannot set two of the load's rows against each other.
bool can_conflict(const ConflictIndex& index, const Mapping& mapping) {
    return std::ranges::none_of(index.equal_columns, [&](const std::string& name) {
        return mapping.table->find(name)->from_sequence() && !mapping.binding_of(name);
    });
}

/// The columns in which any two rows that conflict are equal, and that can be hashed by value.
std::vector<std::string> routing_columns(const std::vector<ConflictIndex>& indexes, const Mapping& mapping) {
    std::vector<std::string> names = indexes.front().equal_columns;
    std::erase_if(names, [&](const std::string& name) {
        const TableColumn& column = *mapping.table->find(name);
        const auto lacks_it = [&](const ConflictIndex& index) {
            return std::ranges::find(index.equal_columns, name) == index.equal_columns.end();
        };
        const bool may_take_default = column.has_default && mapping.schema.match() == Match::by_name;
        // Rows are routed before they are shaped.
        const std::optional<std::size_t> binding = mapping.binding_of(name);
        const bool is_given =
            binding && mapping.schema[mapping.bindings[*binding].field].origin < Field::Origin::nested;
        return !KeyRouter::can_route_by(column.type) || !is_given || may_take_default ||
               std::ranges::any_of(indexes, lacks_it);
    });
    const auto costly = [&](const std::string& name) { return !has_true_hash(mapping.table->find(name)->type); };
    if (!std::ranges::all_of(names, costly)) std::erase_if(names, costly);
    return names;
}

}  // namespace

bool needs_one_slot(const TableTraits& traits) {
    return traits.one_writer || traits.opaque || traits.needs_insert || traits.has_triggers ||
           traits.has_scripted_defaults || !traits.self_references.empty();
}

bool can_conflict(const Mapping& mapping) {
    return std::ranges::any_of(mapping.table->traits.conflict_indexes,
                               [&](const ConflictIndex& index) { return can_conflict(index, mapping); });
}

bool order_matters(const SinkState& sink, const Table& table, const Target& target) {
    // On other servers, one slot's wait for another's key could not be seen, so equal keys must share a slot.
    const bool has_several_servers = table.traits.sharding != Sharding::none || !sink.options().hosts.empty();
    return needs_one_slot(table.traits) || upserts(target) ||
           ((sink.attempt().rejects_allowed || has_several_servers) && !table.traits.conflict_indexes.empty());
}

SlotRules slot_rules(SinkState& sink, Connection& connection, const Mapping& mapping, const TargetState& target) {
    if (!order_matters(sink, *mapping.table, target.target)) return {};
    if (needs_one_slot(mapping.table->traits)) return {.ordered = true};
    std::vector<ConflictIndex> indexes = mapping.table->traits.conflict_indexes;
    std::erase_if(indexes, [&](const ConflictIndex& index) { return !can_conflict(index, mapping); });
    if (indexes.empty()) return {};
    std::vector<std::string> columns = routing_columns(indexes, mapping);
    if (columns.empty()) return {.ordered = true};
    const auto router = std::make_shared<KeyRouter>(sink, connection, target, mapping.table, std::move(columns));
    return {.ordered = true,
            .hash = [router](const Batch& batch, std::span<std::uint64_t> hashes) { router->hash(batch, hashes); }};
}

void check_upsert(Connection& connection, const Mapping& mapping, const Target& target) {
    if (connection.is_mpp()) return;
    const ColumnList columns = all_columns(mapping);
    const std::string sql = insert_sql(mapping, columns, std::vector<bool>(columns.size(), false), target).sql;
    try {
        // Citus cannot explain every statement with parameters, so there it runs, on no rows.
        connection.query(mapping.table->traits.sharding == Sharding::citus ? sql : "EXPLAIN " + sql,
                         std::vector<std::string>(columns.size(), "{}"));
    } catch (const ServerError& error) {
        if (error.sqlstate != "42P10") throw;
        refuse_unindexed_key(target.upsert_key, connection.since(180000, ", and not one WITHOUT OVERLAPS", ""));
    }
}

std::shared_ptr<const Table> lock_and_check(SinkState& sink, Connection& connection, TargetState& target,
                                            const Schema& schema) {
    if (target.shadow) return target.shadow;
    const bool late = target.sql_name.empty();
    if (late) {
        const TableName name = resolve_target(connection, target.target.table);
        if (!name.exists && !target.target.create) refuse_missing_table(name.sql);
        if (!name.exists) {
            // Other slots could not see a table made in this transaction, and would wait for it.
            Connection maker(sink.attempt().endpoint);
            create_missing_table(maker, name.sql, schema, target.target);
        }
        target.sql_name = name.sql;
    }
    lock_table(connection, target.sql_name, upserts(target.target));
    std::shared_ptr<const Table> table =
        describe_table(connection, target.sql_name, upserts(target.target), target.planned.get());
    if (late) {
        settle_key(*table, target.target);
        target.column_order = column_order(*table);
        sink.update(target);
    }
    if (!sink.attempt().spread || (target.planned && target.planned->traits == table->traits) ||
        !order_matters(sink, *table, target.target))
        return table;
    if (target.planned)
        throw Error(ErrorCode::transient, "the table's keys or triggers changed after the load was planned");
    throw Error(ErrorCode::usage,
                fmt::format("rows must reach {} in order, but the job was already spread over several slots",
                            in_quotes(target.target.table)),
                "Add this target before the run starts, or set `max_connections` to 1.");
}

}  // namespace headrace::pg
