#include "postgres/sink/closing.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/strings.hpp"
#include "postgres/refresh/aftercare.hpp"
#include "postgres/refresh/shadow_tables.hpp"
#include "postgres/schema/sequences.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace::pg {
namespace {

void analyze(SinkState& sink, const Report& report) {
    const std::uint64_t changed = report.rows_inserted + report.rows_updated + report.rows_deleted;
    const PostgresOptions& options = sink.options();
    if (!options.analyze || options.changes || !may_need_analyze(changed) || sink.target_names().size() > 1) return;
    quietly(
        sink, [&](Connection& connection) { analyze_if_changed(sink, connection, sink.target({}).sql_name, changed); },
        {}, "could not analyze the table");
}

}  // namespace

void quietly(SinkState& sink, const std::function<void(Connection&)>& work, std::chrono::milliseconds limit,
             const std::string& failure) {
    try {
        std::unique_ptr<Connection> connection = sink.take_connection(limit);
        with_errors([&] { work(*connection); });
        connection->clear_limit();
        sink.give_back(std::move(connection));
    } catch (const Error& error) {
        if (const Log& log = sink.attempt().endpoint.log; log && error.code() != ErrorCode::cancelled)
            log(LogLevel::warning, failure + ": " + error.failure().message);
    }
}

void advance_sequences(SinkState& sink, std::chrono::milliseconds limit) {
    const Log& log = sink.attempt().endpoint.log;
    for (const auto& [table, column] : sink.loaded_serials()) {
        quietly(
            sink,
            [&](Connection& connection) {
                const std::string warning = advance_sequence(connection, table, column);
                if (!warning.empty() && log) log(LogLevel::warning, warning);
            },
            limit, "could not advance the sequence of the column " + in_quotes(column.name));
    }
}

void finalize(SinkState& sink, const Report& report, bool has_statistics) {
    // An earlier run of the label may have ended between its last commit and this.
    if (report.rows_loaded > 0 || report.resumed) advance_sequences(sink, {});
    // The rows are in, so what belongs to them is done even after a cancellation.
    Endpoint& endpoint = sink.attempt().endpoint;
    const std::stop_token stop = endpoint.stop;
    if (stop.stop_requested()) {
        sink.drop_spare();
        endpoint.stop = {};
        advance_sequences(sink, clean_up_limit);
    }
    const std::optional<Label>& label = sink.attempt().label;
    const std::string& sql = sink.options().finalize_sql;
    const bool wanted = !trim(sql).empty() && !(label && label->finalized() && report.commits == 0);
    if (label && !label->complete()) {
        // The positions say as much, only at greater length.
        quietly(sink, [&](Connection& connection) { label->mark_complete(connection); });
    }
    if (!stop.stop_requested() && !has_statistics) analyze(sink, report);
    if (wanted && stop.stop_requested())
        throw Error(ErrorCode::cancelled, "the run was cancelled before `finalize_sql`");
    if (!wanted) return;
    const std::unique_ptr<Connection> connection = sink.take_connection();
    if (connection->is_mpp()) connection->execute(segment_settings_sql(false, false));
    run_finalize_sql(*connection, sql, label);
}

void drop_created_tables(SinkState& sink) {
    sink.drop_spare();
    sink.attempt().endpoint.stop = {};
    for (const std::string& name : sink.target_names()) {
        const TargetState state = sink.target(name);
        if (!state.created) continue;
        quietly(sink, [&](Connection& connection) {
            connection.execute(fmt::format("BEGIN ISOLATION LEVEL READ COMMITTED; LOCK TABLE {}", state.sql_name));
            const bool empty = is_empty(connection, state.sql_name);
            if (const std::optional<Label>& label = sink.attempt().label; label && empty)
                label->note(connection, Label::Step::created, false);
            connection.execute(empty ? fmt::format("DROP TABLE {}; COMMIT", state.sql_name) : "ROLLBACK");
            if (empty && !state.created_schema.empty()) connection.execute("DROP SCHEMA " + state.created_schema);
        });
    }
}

void drop_shadows(SinkState& sink, const std::vector<std::int32_t>& numbers) {
    sink.drop_spare();
    const std::stop_token stop = std::exchange(sink.attempt().endpoint.stop, {});
    quietly(sink, [&](Connection& connection) { drop_unused_shadows(connection, sink.target({}).sql_name, numbers); });
    sink.drop_spare();
    sink.attempt().endpoint.stop = stop;
}

}  // namespace headrace::pg
