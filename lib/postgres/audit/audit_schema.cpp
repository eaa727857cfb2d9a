#include "postgres/audit/audit_schema.hpp"

#include <fmt/format.h>

#include <array>

#include "postgres/state/migration.hpp"

namespace headrace::pg {
namespace {

constexpr std::int64_t removed_at_once = 5000;
constexpr int most_removals = 10;

// The view and the two insert_ tables have mxgate's columns, in its order.
constexpr const char* create_tables = R"(
    CREATE TABLE matrixgate_internal.mxgate_process (
        id bigserial PRIMARY KEY,
        pid integer NOT NULL,
        host text NOT NULL,
        port integer NOT NULL,
        source text NOT NULL,
        database text NOT NULL DEFAULT current_database(),
        external_table_schema text NOT NULL,
        has_metrics boolean NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now(),
        exited_at timestamptz,
        exited boolean NOT NULL DEFAULT false,
        schema_cleaned boolean NOT NULL DEFAULT false,
        mxgate_config json NOT NULL,
        updated_at timestamptz DEFAULT now());
    CREATE VIEW matrixgate_internal.mxgate_process_view AS TABLE matrixgate_internal.mxgate_process;
    CREATE TABLE matrixgate_internal.insert_catalog (
        id bigserial PRIMARY KEY,
        mxgate_id bigint NOT NULL,
        insert_sequence bigint NOT NULL,
        slot_id integer NOT NULL,
        session_id integer NOT NULL,
        created_at timestamptz NOT NULL DEFAULT statement_timestamp(),
        status text NOT NULL,
        source text NOT NULL,
        flows_cnt integer NOT NULL,
        total_lines bigint NOT NULL,
        bytes_length bigint NOT NULL,
        target_table text NOT NULL,
        message text,
        job_id integer NOT NULL);
    CREATE TABLE matrixgate_internal.insert_error_log (
        catalog_id bigint NOT NULL,
        created_at timestamptz NOT NULL,
        received_at timestamptz NOT NULL,
        line_number bigint NOT NULL,
        errmsg text NOT NULL,
        rawdata text NOT NULL);
    CREATE INDEX ON matrixgate_internal.insert_error_log (catalog_id);
    CREATE TABLE matrixgate_internal.rate_history (
        sampled_at timestamptz NOT NULL,
        target_table text NOT NULL,
        rows bigint NOT NULL,
        bytes bigint NOT NULL,
        waiting_row_seconds double precision NOT NULL,
        by_minute boolean NOT NULL DEFAULT false);
    CREATE INDEX ON matrixgate_internal.rate_history (by_minute, sampled_at);
    -- Or nothing could be deleted from them under a publication of all tables.
    ALTER TABLE matrixgate_internal.insert_error_log REPLICA IDENTITY FULL;
    ALTER TABLE matrixgate_internal.rate_history REPLICA IDENTITY FULL)";

void clean_up_after_processes(Connection& connection) {
    // Whoever can write to the table must not thereby have any other schema dropped.
    for (const Record& row : connection.query(R"(
        SELECT id, nspname, pg_catalog.pg_has_role(nspowner, 'USAGE')
        FROM matrixgate_internal.mxgate_process
            LEFT JOIN pg_catalog.pg_namespace ON nspname = external_table_schema AND nspname LIKE '\_matrixgate\_%'
        WHERE NOT schema_cleaned AND (exited OR updated_at < now() - interval '2 hours') LIMIT 100)")) {
        if (!row.text(1).empty() && !row.flag(2)) continue;
        if (!row.text(1).empty())
            connection.execute(fmt::format("DROP SCHEMA IF EXISTS {} CASCADE", quote_name(row.text(1))));
        connection.query("UPDATE matrixgate_internal.mxgate_process SET schema_cleaned = true WHERE id = $1",
                         {row.text(0)});
    }
}

}  // namespace

std::string ensure_audit_schema(Connection& connection) {
    try {
        migrate_schema(connection, "matrixgate_internal", std::array{std::string(create_tables)});
        return {};
    } catch (const Error& error) {
        // The server's own refusals are no Error, so this one is about the format.
        if (error.code() != ErrorCode::destination || !connection.roll_back()) throw;
        return error.failure().message;
    }
}

void tidy_audit_log(Connection& connection, std::chrono::milliseconds retention) {
    clean_up_after_processes(connection);
    if (retention.count() == 0) return;
    const std::string age = std::to_string(retention.count());
    // Only the lowest ids are looked at, which spares each insert an index on the time. Nothing is deleted without
    // looking first, since on an MPP database that locks the whole table.
    for (int round = 0; round < most_removals; ++round) {
        const Record old = connection
                               .query(R"(
            SELECT count(*), array_agg(id)
            FROM (SELECT id, created_at FROM matrixgate_internal.insert_catalog ORDER BY id LIMIT $2) oldest
            WHERE created_at < now() - $1 * interval '1 ms')",
                                      {age, std::to_string(removed_at_once)})
                               .at(0);
        if (old.number(0) == 0) break;
        connection.query("DELETE FROM matrixgate_internal.insert_error_log WHERE catalog_id = ANY($1)", {old.text(1)});
        connection.query("DELETE FROM matrixgate_internal.insert_catalog WHERE id = ANY($1)", {old.text(1)});
        if (old.number(0) < removed_at_once) break;
    }
    connection.query(R"(
        DELETE FROM matrixgate_internal.mxgate_process
        WHERE schema_cleaned AND coalesce(exited_at, updated_at) < now() - $1 * interval '1 ms')",
                     {age});
}

void thin_out_history(Connection& connection) {
    constexpr std::string_view samples = "FROM matrixgate_internal.rate_history WHERE NOT by_minute AND sampled_at <=";
    const Record last = connection
                            .query(fmt::format("SELECT max(sampled_at) FROM (SELECT sampled_at {} now() - interval '1 "
                                               "day' ORDER BY 1 LIMIT 200000) oldest",
                                               samples))
                            .at(0);
    // Sent together, these are one transaction. Its lock keeps two processes from both adding the same samples up.
    connection.execute(fmt::format(R"(
        SELECT pg_catalog.pg_advisory_xact_lock(7522525896800494438);
        INSERT INTO matrixgate_internal.rate_history
        SELECT pg_catalog.date_trunc('minute', sampled_at), target_table, sum(rows), sum(bytes), sum(waiting_row_seconds), true
        {0} {1} GROUP BY 1, 2;
        DELETE {0} {1};
        DELETE FROM matrixgate_internal.rate_history WHERE by_minute AND sampled_at < now() - interval '400 days')",
                                   samples, quote_literal(last.is_null(0) ? "-infinity" : last.text(0))));
}

}  // namespace headrace::pg
