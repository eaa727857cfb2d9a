#include "migrate/copier.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/strings.hpp"
#include "headrace/graph.hpp"
#include "headrace/postgres.hpp"
#include "migrate/definitions.hpp"
#include "postgres/replication/replication_source.hpp"
#include "postgres/source/snapshot.hpp"

namespace headrace::migration {
namespace {

using TableState = MigrationReport::Table::State;

constexpr std::size_t send_bytes = std::size_t{128} << 10;
constexpr int first_with_range_scans = 140000;

/// A check's function may count on the role's own search path. The run's last commit waits for all of these.
constexpr const char* worker_settings_sql = R"(
    SELECT set_config(name, '256MB', false) FROM pg_settings WHERE name = 'maintenance_work_mem' AND setting::int < 262144;
    SET search_path TO DEFAULT; SET synchronous_commit = off)";

}  // namespace

void Copier::add_table(const SourceTable& table, const std::string& destination, std::uint64_t range_bytes) {
    const bool divides = table.pages > 0 && table.condition.empty() && !setup_.is_mpp &&
                         setup_.source->server_version() >= first_with_range_scans;
    const std::uint64_t count =
        divides ? std::clamp<std::uint64_t>((table.bytes + range_bytes - 1) / range_bytes, 1, table.pages) : 1;
    const auto reported = std::ranges::find(report_->tables, table.sql, &MigrationReport::Table::name);
    const auto place = static_cast<std::size_t>(reported - report_->tables.begin());
    if (reported == report_->tables.end()) report_->tables.push_back({.name = table.sql, .bytes = table.bytes});
    Table& added = tables_.emplace_back(
        Table{.source = &table, .destination = destination, .place = place, .ranges = count, .tasks_left = count});
    by_name_[table.sql] = &added;
    for (std::uint64_t range = 0; range < count; ++range) {
        std::string condition =
            count == 1 ? table.condition : fmt::format("WHERE ctid >= '({},0)'", table.pages * range / count);
        if (range + 1 < count) condition += fmt::format(" AND ctid < '({},0)'", table.pages * (range + 1) / count);
        ranges_.push_back({.table = &added, .condition = std::move(condition)});
    }
}

void Copier::add_step(Step step) {
    const auto table = by_name_.find(step.table);
    if (table == by_name_.end()) return steps_.push_back({.kind = Task::Kind::index, .step = std::move(step)});
    (step.locks_table ? table->second->keys : table->second->indexes).push_back(std::move(step));
}

void Copier::run(const std::function<void()>& meanwhile) {
    run_workers(
        workers_for(setup_.options->parallel), setup_.options->stop,
        [this](const std::stop_token& stop) { work(stop); },
        [&] {
            const std::scoped_lock lock(mutex_);
            meanwhile();
        });
}

void Copier::work(const std::stop_token& stop) {
    Sessions sessions;
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !ranges_.empty() || !steps_.empty() || running_ == 0; }) &&
           !stop.stop_requested()) {
        // An index is built while its table is still in the cache.
        std::deque<Task>& queue = steps_.empty() ? ranges_ : steps_;
        if (queue.empty()) return;
        const Task task = std::move(queue.front());
        queue.pop_front();
        ++running_;
        if (task.kind == Task::Kind::range) report_->tables[task.table->place].state = TableState::copying;
        lock.unlock();
        carry_out(task, sessions, stop);
        lock.lock();
        finish(task);
        --running_;
        changed_.notify_all();
    }
}

void Copier::finish(const Task& task) {
    Table* table = task.table;
    if (table == nullptr || --table->tasks_left > 0) return;
    MigrationReport::Table& reported = report_->tables[table->place];
    if (task.kind == Task::Kind::range) {
        reported.state = TableState::indexing;
        table->tasks_left = 1;
        return steps_.push_back({.kind = Task::Kind::keys, .table = table});
    }
    table->tasks_left = table->indexes.size();
    for (Step& step : std::exchange(table->indexes, {}))
        steps_.push_back({.kind = Task::Kind::index, .table = table, .step = std::move(step)});
    if (table->tasks_left > 0) return;
    reported.state = TableState::done;
    if (const Log& log = setup_.options->log)
        log(LogLevel::info,
            fmt::format("{}: {} row{}", printable(reported.name, 300), reported.rows, reported.rows == 1 ? "" : "s"));
}

void Copier::carry_out(const Task& task, Sessions& sessions, const std::stop_token& stop) {
    if (!sessions.target) {
        sessions.target = connect({.db = setup_.options->db, .log = setup_.options->log, .stop = stop});
        act_as_replica(*sessions.target);
        sessions.target->execute(worker_settings_sql);
    }
    Connection& target = *sessions.target;
    if (task.kind == Task::Kind::index) return run_step(target, task.step);
    if (task.kind == Task::Kind::range)
        return about(printable(task.table->source->sql, 300), [&] { copy_range(task, sessions, stop); });
    for (const Step& step : task.table->keys) run_step(target, step);
    // Statistics on expressions need their indexes, and so come once more at the end.
    if (task.table->destination == task.table->source->sql) target.execute("ANALYZE " + task.table->destination);
}

void Copier::run_step(Connection& target, const Step& step) {
    about(step.title, [&] {
        // The session of a run that was killed may still be at it, and then holds the mark's row.
        target.defer(fmt::format("BEGIN; {}", definition_settings_sql));
        const bool is_due = !target.query(mark_done_sql(step)).empty();
        target.execute((is_due ? step.sql : "") + "; COMMIT");
    });
}

void Copier::copy_range(const Task& task, Sessions& sessions, const std::stop_token& stop) {
    if (setup_.is_mpp) return load_into_cluster(task, stop);
    if (!sessions.source) {
        sessions.source = connect({.db = setup_.options->from, .log = setup_.options->log, .stop = stop});
        pg::begin_reading(*sessions.source);
        sessions.source->execute(
            fmt::format("SET TRANSACTION SNAPSHOT {}; SET LOCAL enable_tidscan = on; SET LOCAL enable_seqscan = off; "
                        "SET LOCAL jit = off; "
                        "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL synchronize_seqscans = off",
                        pg::quote_literal(setup_.snapshot)));
    }
    try {
        sessions.source->execute(
            fmt::format("SAVEPOINT locking; LOCK TABLE ONLY {} IN ACCESS SHARE MODE NOWAIT", task.table->source->sql));
    } catch (const pg::ServerError& error) {
        if (error.sqlstate != "55P03") throw;
        // DDL waits for the first session's lock, and this one would wait behind it for ever.
        sessions.source->execute("ROLLBACK TO locking; RELEASE locking");
        const std::scoped_lock lock(first_source_);
        return pipe(task, *setup_.source, *sessions.target);
    }
    pipe(task, *sessions.source, *sessions.target);
    sessions.source->execute("ROLLBACK TO locking; RELEASE locking");
}

void Copier::pipe(const Task& task, Connection& source, Connection& target) {
    const Table& table = *task.table;
    const std::vector<SourceColumn> stored = columns_of(target, table.destination);
    std::vector<std::string> names;
    bool is_binary = target.server_version() / 10000 >= source.server_version() / 10000;
    for (const SourceColumn& column : columns_of(source, table.source->sql)) {
        const auto twin = std::ranges::find(stored, column.name, &SourceColumn::name);
        if (twin != stored.end() ? twin->is_generated : column.is_generated) continue;
        names.push_back(pg::quote_name(column.name));
        is_binary =
            is_binary && column.is_portable && twin != stored.end() && twin->is_portable && twin->type == column.type;
    }
    const std::string list = fmt::format("{}", fmt::join(names, ", "));
    const std::string_view format = is_binary ? "binary" : "text";
    // Frozen rows are visible to all at once, so the index builds and the first VACUUM need not write them again.
    const bool freezes = setup_.may_freeze && table.ranges == 1 && !table.source->is_extensions;
    target.defer(freezes ? "BEGIN; TRUNCATE ONLY " + table.destination : "BEGIN");
    target.start_copy(fmt::format("COPY {} {} FROM STDIN (FORMAT {}, FREEZE {})", table.destination,
                                  names.empty() ? "" : '(' + list + ')', format, freezes));
    source.start_copy_out(fmt::format("COPY (SELECT {} FROM ONLY {} {}) TO STDOUT (FORMAT {})", list, table.source->sql,
                                      task.condition, format));
    std::string bytes;
    std::uint64_t messages = 0;
    std::uint64_t counted = 0;
    source.read_copy([&](std::string_view row) {
        bytes += row;
        ++messages;
        if (bytes.size() < send_bytes) return true;
        target.put(bytes);
        bytes.clear();
        count(table, messages - 1 - std::exchange(counted, messages - 1));
        return !target.copy_has_failed();
    });
    target.put(bytes);
    const std::uint64_t loaded = target.end_copy();
    // The binary form ends with a message that is no row.
    if (const std::uint64_t read = messages - (is_binary ? 1 : 0); loaded != read || target.copy_has_failed())
        throw Error(ErrorCode::destination,
                    fmt::format("{} rows were read, but the target has taken {}", read, loaded));
    target.execute("COMMIT");
    count(table, loaded - counted);
}

/// The sink knows how to reach a cluster's segments, and what they can read.
void Copier::load_into_cluster(const Task& task, const std::stop_token& stop) {
    const Table& table = *task.table;
    Graph graph({.log = setup_.options->log});
    graph
        .from(read_postgres({.db = setup_.options->from,
                             .query = fmt::format("SELECT * FROM ONLY {} {}", table.source->sql, task.condition),
                             .snapshot = setup_.snapshot}))
        .to(postgres({.db = setup_.options->db, .target = {.table = table.destination}, .analyze = false}),
            {.parallel = 1, .retry_count = 0});
    Run run = graph.start();
    const std::stop_callback cancel(stop, [&] { run.cancel(); });
    count(table, run.wait().rows_loaded);
}

void Copier::count(const Table& table, std::uint64_t rows) {
    const std::scoped_lock lock(mutex_);
    report_->tables[table.place].rows += rows;
}

}  // namespace headrace::migration
