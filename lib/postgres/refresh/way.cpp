#include "postgres/refresh/way.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/strings.hpp"
#include "postgres/refresh/partition_scope.hpp"
#include "postgres/refresh/reconcile.hpp"
#include "postgres/refresh/swap_obstacles.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/target/key.hpp"

namespace headrace::pg {
namespace {

/// Below this, making and switching a shadow costs a plain load more than building the indexes last saves.
constexpr std::uint64_t least_shadowed_append_bytes = std::uint64_t{16} << 20;

std::string obstacle_in_options(SinkState& sink) {
    if (sink.init() == InitState::pending) return "`init_sql` has changed rows, and must commit with the load";
    if (!sink.drift().is_empty()) return "columns are added or widened, which must commit with the rows";
    if (keeps_state(sink.options()))
        return "the catalog's entry, or a program's own statements, must commit with the rows";
    return sink.options().hosts.empty() ? "" : "the rows would go to several `hosts`";
}

bool gains_from_shadow(SinkState& sink, Connection& connection, const TargetState& target, const PlanContext& context) {
    const Table& table = *target.planned;
    // An upsert refuses a NULL in its key, which a unique index would take.
    const auto is_not_null = [&](const std::string& name) {
        return table.find(name) != nullptr && table.find(name)->not_null;
    };
    if (context.bytes < least_shadowed_append_bytes || !context.can_restart || !context.commits_once ||
        !context.is_only_job || sink.learned().avoids_shadow || !obstacle_in_options(sink).empty() ||
        table.traits.sharding != Sharding::none || !std::ranges::all_of(target.target.upsert_key, is_not_null))
        return false;
    // No snapshot can see a row in a table that has no pages.
    return !connection
                .query(R"(
        SELECT FROM pg_catalog.pg_class WHERE oid = $1::regclass AND relkind = 'r' AND NOT relispartition AND relhasindex
            AND pg_catalog.pg_has_role(relowner, 'USAGE') AND pg_catalog.pg_relation_size(oid) = 0)",
                       {target.sql_name})
                .empty();
}

void only_add_rows(Target& target) {
    target.upsert_key.clear();
    target.on_conflict = OnConflict::replace;
    target.newest_by.clear();
}

}  // namespace

void check_refresh(Connection& connection, const Table& table, const Target& target) {
    if (target.mode == LoadMode::replace_partitions) require_partitions(connection, table);
    if (target.mode != LoadMode::append && !target.upsert_key.empty() && !connection.is_mpp() && !table.traits.opaque) {
        const ConflictIndex* index = index_on(table, target.upsert_key);
        if (index == nullptr || !index->is_plain())
            refuse_unindexed_key(target.upsert_key, ", and one with no condition, expression or WITHOUT OVERLAPS");
    }
    if (target.sync_where.empty()) return;
    try {
        connection.query_binary(fmt::format("SELECT FROM {} WHERE {} LIMIT 0", table.sql_name, sync_condition(target)),
                                {});
    } catch (const ServerError& error) {
        if (!error.sqlstate.starts_with("42") && !error.sqlstate.starts_with("22")) throw;
        throw Error(
            Failure{.code = ErrorCode::usage,
                    .message = "`sync_where` is not a valid condition on the table: " + printable(error.message, 500),
                    .sqlstate = error.sqlstate});
    }
}

std::unique_ptr<ShadowLoad> choose_way(SinkState& sink, Connection& connection, TargetState& target,
                                       const PlanContext& context, bool has_earlier_rows) {
    SinkState::Attempt& attempt = sink.attempt();
    const LoadMode mode = target.target.mode;
    const bool appends = mode == LoadMode::append;
    // The rows that have committed will not come again, so the others must not be taken for the whole input.
    if (has_earlier_rows || sink.has_committed()) {
        if (!appends) only_add_rows(target.target);
        return nullptr;
    }
    if (appends && !gains_from_shadow(sink, connection, target, context)) return nullptr;
    const bool is_new = !appends && target.guessed_types && is_empty(connection, target.sql_name);
    // A program's hooks may put a weaker role in place, which this connection would pass by.
    if (sink.init() != InitState::pending && !has_hooks(sink.options()))
        drop_unused_shadows(connection, target.sql_name, {});

    std::string obstacle = context.is_only_job ? obstacle_in_options(sink) : "other sinks commit with this one";
    if (obstacle.empty() && sink.learned().avoids_shadow) obstacle = "the swap has not worked out";
    // A new table takes a shadow only as a plain load would, so that its columns can be widened.
    const bool wants_shadow = is_new ? gains_from_shadow(sink, connection, target, context) : mode != LoadMode::sync;
    if (obstacle.empty() && wants_shadow) {
        auto load = std::make_unique<ShadowLoad>(sink, !appends && !is_new);
        obstacle = load->begin(connection, target, context.can_restart);
        if (obstacle.empty()) {
            attempt.way = Way::shadow;
            attempt.endpoint.trace(1, "loading a copy of the table, which will then take its place");
            only_add_rows(target.target);
            return load;
        }
    }
    if (appends) {
        attempt.endpoint.trace(1, "the indexes stay in place, because " + obstacle);
    } else if (is_new) {
        attempt.way = Way::into_new_table;
        only_add_rows(target.target);
    } else {
        attempt.way = Way::in_place;
        // The one slot goes on with the transaction that has the lock.
        if (std::unique_ptr<Connection> holder = sink.writer_lock().take_kept(); holder && holder->is_quiet()) {
            sink.writer_lock().follow(attempt.endpoint.stop);
            sink.give_back(std::move(holder));
        }
        if (attempt.endpoint.log && mode != LoadMode::sync)
            attempt.endpoint.log(LogLevel::info, "replacing the rows in place, because " + obstacle);
    }
    return nullptr;
}

std::string describe_way(SinkState& sink, Connection& connection, const Table& table, const Target& target) {
    if (target.mode == LoadMode::sync) {
        return fmt::format("Would sync in place: match rows by ({}), and write the differences in one transaction.",
                           printable(fmt::format("{}", fmt::join(target.upsert_key, ", ")), 300));
    }
    std::string obstacle = obstacle_in_options(sink);
    if (obstacle.empty()) obstacle = swap_obstacle(connection, table, target.mode);
    if (obstacle.empty()) {
        connection.execute("SAVEPOINT headrace");
        try {
            ShadowTables(sink, connection, table).create(connection, false);
        } catch (const ServerError& error) {
            obstacle = "no copy of the table can be made: " + printable(error.reason(), 500);
        }
        connection.execute("ROLLBACK TO headrace");
    }
    const std::string_view what = target.mode == LoadMode::replace ? "the table" : "each partition that has new rows";
    if (obstacle.empty())
        return fmt::format(
            "Would replace by a swap, since that loses nothing: load a copy of {}, build its indexes, and switch to "
            "it.",
            what);
    return fmt::format("Would replace the rows in place, in one transaction, because {}.", obstacle);
}

}  // namespace headrace::pg
