#include "migrate/state.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace headrace {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableFilter, schemas, tables, exclude_schemas, exclude_tables)

namespace migration {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan::Table, oid, sql, destination, file, is_followed, signature)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, stage, source, fingerprint, makes_tables, defined, slot, filter, keep_owners,
                                   has_large_objects, tables, sequences, materialized_views, not_copied, left_out,
                                   unfinished_columns, restoring_sql)

namespace {

constexpr int state_format = 1;
constexpr int lock_class = 1752329063;

bool has_state(Connection& target) {
    return !target.query("SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1", {state_schema}).empty();
}

}  // namespace

bool try_lock(Connection& target, Lock lock) {
    return target.query(fmt::format("SELECT pg_try_advisory_lock({}, {})", lock_class, static_cast<int>(lock)))
        .at(0)
        .flag(0);
}

void unlock(Connection& target, Lock lock) {
    target.execute(fmt::format("SELECT pg_advisory_unlock({}, {})", lock_class, static_cast<int>(lock)));
}

bool is_locked(Connection& target, Lock lock) {
    return !target
                .query(fmt::format(R"(
        SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = {} AND objid = {}
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
                                   lock_class, static_cast<int>(lock)))
                .empty();
}

std::optional<Plan> load_plan(Connection& target) {
    if (!has_state(target)) return std::nullopt;
    const Record row = target.query(fmt::format("SELECT format, plan FROM {}.plan", state_schema)).at(0);
    if (row.number(0) != state_format)
        throw Error(ErrorCode::destination, "a later release of headrace has begun this migration");
    return nlohmann::json::parse(row.text(1)).get<Plan>();
}

void save_plan(Connection& target, const Plan& plan) {
    // Each has a key, since the target may publish all its tables.
    if (!has_state(target)) {
        target.defer(fmt::format(R"(
            CREATE SCHEMA {0};
            CREATE TABLE {0}.plan (format integer PRIMARY KEY, plan text NOT NULL);
            CREATE TABLE {0}.progress (format integer PRIMARY KEY, applied numeric(20) NOT NULL);
            CREATE TABLE {0}.steps (number integer PRIMARY KEY, table_name text NOT NULL, locks_table boolean NOT NULL,
                title text NOT NULL, sql text NOT NULL, done boolean NOT NULL DEFAULT false);
            INSERT INTO {0}.plan VALUES ({1}, ''); INSERT INTO {0}.progress VALUES ({1}, 0))",
                                 state_schema, state_format));
    }
    target.execute(fmt::format("UPDATE {}.plan SET plan = {}", state_schema,
                               pg::quote_literal(nlohmann::json(plan).dump(-1, ' ', true))));
}

void drop_state(Connection& target) {
    target.execute(fmt::format("DROP SCHEMA IF EXISTS {} CASCADE", state_schema));
}

void save_steps(Connection& target, const std::vector<Step>& steps) {
    if (steps.empty() || !target.query(fmt::format("SELECT FROM {}.steps LIMIT 1", state_schema)).empty()) return;
    std::string rows;
    for (const Step& step : steps) {
        rows +=
            fmt::format("{}({}, {}, {}, {}, {})", rows.empty() ? "" : ", ", step.number, pg::quote_literal(step.table),
                        step.locks_table, pg::quote_literal(step.title), pg::quote_literal(step.sql));
    }
    target.execute(fmt::format("INSERT INTO {}.steps VALUES {}", state_schema, rows));
}

std::vector<Step> undone_steps(Connection& target) {
    std::vector<Step> steps;
    for (const Record& row :
         target.query(fmt::format("SELECT * FROM {}.steps WHERE NOT done ORDER BY 1", state_schema))) {
        steps.push_back({.number = row.number(0),
                         .table = row.text(1),
                         .locks_table = row.flag(2),
                         .title = row.text(3),
                         .sql = row.text(4)});
    }
    return steps;
}

std::string mark_done_sql(const Step& step) {
    return fmt::format("UPDATE {}.steps SET done = true WHERE number = {} AND NOT done RETURNING true", state_schema,
                       step.number);
}

pg::Lsn load_position(Connection& target) {
    return static_cast<pg::Lsn>(
        target.query(fmt::format("SELECT applied FROM {}.progress FOR UPDATE", state_schema)).at(0).number(0));
}

std::string move_position_sql(std::optional<pg::Lsn> from, pg::Lsn to) {
    return fmt::format("UPDATE {}.progress SET applied = {}{} RETURNING true", state_schema, to,
                       from ? fmt::format(" WHERE applied = {}", *from) : "");
}

}  // namespace migration
}  // namespace headrace
