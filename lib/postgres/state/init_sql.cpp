#include "postgres/state/init_sql.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "postgres/client/sql_script.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace::pg {
namespace {

/// Changes when the table `c` is emptied, rewritten, renamed or detached.
std::string table_mark(const Connection& server) {
    return fmt::format("pg_catalog.concat_ws(':', c.oid, c.relfilenode, c.relnamespace, {}, c.relname)",
                       server.since(100000, "c.relispartition", "false"));
}

/// What the session and the database's tables were like before the SQL ran.
class Before {
public:
    explicit Before(Connection& connection)
        : row_(connection
                   .query(fmt::format(R"(
        SELECT pg_catalog.txid_current(), pg_catalog.array_agg(name), pg_catalog.array_agg(setting),
               (SELECT coalesce(pg_catalog.array_agg({}), '{{}}')
                FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
                WHERE relkind IN ('r', 'p', 'f') AND c.oid >= 16384 AND nspname NOT IN ({}))
        FROM pg_catalog.pg_settings WHERE context IN ('user', 'superuser') AND name NOT LIKE 'transaction%')",
                                      table_mark(connection), state_schemas_sql))
                   .at(0)) {}

    /// Whether this transaction has taken rows from a table that was there, changed some, or added some to the target.
    /// Only the server's own tables count their rows, so a write to any other is taken for the worst.
    [[nodiscard]] bool has_touched_rows(Connection& connection, const std::string& target) const {
        return connection
            .query(fmt::format(R"(
        WITH held AS (SELECT relation, mode FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid())
        SELECT EXISTS (
            SELECT FROM pg_catalog.unnest($1::text[]) mark
            JOIN held ON relation = pg_catalog.split_part(mark, ':', 1)::oid
            LEFT JOIN pg_catalog.pg_class c ON c.oid = relation
            WHERE CASE WHEN mode = 'AccessExclusiveLock' THEN mark <> {} OR EXISTS (
                           SELECT FROM pg_catalog.pg_attribute a
                           WHERE attrelid = relation AND attisdropped AND pg_catalog.age(a.xmin) <= 0)
                       WHEN mode IN ('RowExclusiveLock', 'ExclusiveLock') THEN
                           {} OR relkind = 'f' OR NOT pg_catalog.current_setting('track_counts')::boolean
                           OR pg_catalog.to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL
                           OR pg_catalog.pg_stat_get_xact_tuples_updated(relation) > 0
                           OR pg_catalog.pg_stat_get_xact_tuples_deleted(relation) > 0
                           OR (pg_catalog.pg_stat_get_xact_tuples_inserted(relation) > 0 AND pg_catalog.to_regclass($2)
                               IN (SELECT relation FROM held WHERE mode = 'RowExclusiveLock')) END))",
                               table_mark(connection), connection.is_mpp()),
                   {row_.text(3), target})
            .at(0)
            .flag(0);
    }

    void restore_settings(Connection& connection) const {
        connection.query(R"(
        SELECT pg_catalog.set_config(name, earlier, false) FROM unnest($1::text[], $2::text[]) settings (name, earlier)
        JOIN pg_catalog.pg_settings USING (name) WHERE setting IS DISTINCT FROM earlier)",
                         {row_.text(1), row_.text(2)});
    }

private:
    Record row_;
};

/// For a role named like a state schema, "$user" would have the SQL make its tables there, and look for them there.
void leave_state_schemas(Connection& connection) {
    connection.query(fmt::format(R"(
        SELECT pg_catalog.set_config('search_path', coalesce(pg_catalog.string_agg(
                   CASE WHEN name NOT IN ({0}) THEN pg_catalog.quote_ident(name) END, ', ' ORDER BY place), ''), false)
        FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) WITH ORDINALITY path (name, place)
        HAVING pg_catalog.bool_or(name IN ({0}) AND name = current_user))",
                                 state_schemas_sql));
}

InitResult run_in_transaction(Connection& connection, const std::string& sql, const std::string& target,
                              const std::optional<Label>& label) {
    connection.defer("BEGIN ISOLATION LEVEL READ COMMITTED");
    if (label) label->hold(connection);
    const Before before(connection);
    connection.execute(sql);
    connection.defer("SET CONSTRAINTS ALL IMMEDIATE; RESET ROLE");
    const bool writes_to_target = !connection
                                       .query(R"(
        SELECT FROM pg_catalog.pg_locks
        WHERE pid = pg_catalog.pg_backend_pid() AND relation = pg_catalog.to_regclass($1)
            AND mode IN ('RowExclusiveLock', 'ExclusiveLock'))",
                                              {target})
                                       .empty();
    const bool must_wait = before.has_touched_rows(connection, target);
    if (label) label->note(connection, Label::Step::initialized);
    if (!must_wait) {
        connection.execute("COMMIT");
        return {InitState::committed, writes_to_target};
    }
    before.restore_settings(connection);
    return {InitState::pending, writes_to_target};
}

/// `may_repeat` says that a lost connection leaves no doubt about whether the SQL has committed.
template <class Run>
auto as_users_sql(std::string_view option, bool may_repeat, Run run) {
    try {
        return run();
    } catch (const ServerError& error) {
        // A deadlock has rolled all of it back.
        throw Error(Failure{.code = error.sqlstate == "40P01" ? ErrorCode::transient : ErrorCode::destination,
                            .message = fmt::format("`{}` failed: {}", option, printable(error.reason(), 1000)),
                            .sqlstate = error.sqlstate});
    } catch (const Error& error) {
        if (error.code() != ErrorCode::transient || may_repeat) throw;
        throw Error(ErrorCode::destination, fmt::format("during `{}`, {}", option, error.failure().message),
                    error.failure().remedy);
    }
}

}  // namespace

InitResult run_init_sql(Connection& connection, const std::string& sql, const std::string& target,
                        const std::optional<Label>& label) {
    return as_users_sql("init_sql", label.has_value(), [&] {
        const std::string script = as_one_transaction(sql);
        leave_state_schemas(connection);
        try {
            return run_in_transaction(connection, script, target, label);
        } catch (const ServerError& error) {
            if (!error.needs_own_transactions()) throw;
        }
        connection.execute("ROLLBACK");
        connection.execute(sql);
        if (label) label->note(connection, Label::Step::initialized);
        connection.execute("COMMIT");
        return InitResult{InitState::committed, true};
    });
}

void run_finalize_sql(Connection& connection, const std::string& sql, const std::optional<Label>& label) {
    as_users_sql("finalize_sql", label.has_value(), [&] {
        leave_state_schemas(connection);
        if (label) return label->run_once(connection, Label::Step::finalized, sql);
        connection.execute(sql);
        connection.execute("COMMIT");  // In case it began a transaction and left it open.
    });
}

}  // namespace headrace::pg
