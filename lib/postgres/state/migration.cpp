#include "postgres/state/migration.hpp"

#include <fmt/format.h>

#include <functional>

namespace headrace::pg {
namespace {

/// Where a format's number is kept.
struct FormatNumber {
    std::string subject;   ///< As in "the schema headrace has".
    std::string lock_sql;  ///< Keeps two processes from running the same steps.
    std::function<std::int64_t()> read;
    std::function<void()> before_first_step;
    std::function<void(std::size_t)> write;
};

void run_due_steps(Connection& connection, const FormatNumber& number, std::span<const std::string> steps) {
    const auto current = [&] {
        const auto found = static_cast<std::size_t>(number.read());
        if (found <= steps.size()) return found;
        throw Error(ErrorCode::destination,
                    fmt::format("{} format {}, and this release knows format {}", number.subject, found, steps.size()),
                    "Use a later release of headrace.");
    };
    if (current() == steps.size()) return;
    connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED; " + number.lock_sql);
    const std::size_t from = current();
    // These tables are changed in place, whatever storage the database would choose.
    if (connection.is_mpp())
        connection.defer(connection.since(120000, "SET LOCAL default_table_access_method = heap",
                                          "SET LOCAL gp_default_storage_options = 'appendonly=false'"));
    if (from == 0 && number.before_first_step) number.before_first_step();
    for (const std::string& step : steps.subspan(from)) connection.execute(step);
    if (from < steps.size()) number.write(steps.size());
    connection.execute("COMMIT");
}

}  // namespace

void migrate_schema(Connection& connection, const std::string& schema, std::span<const std::string> steps) {
    // Unlike to_regclass(), this sees what another run committed while this one waited for the lock.
    const auto look = [&] {
        return connection.query(R"(
            SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = 'format')
            FROM pg_catalog.pg_namespace n WHERE nspname = $1)",
                                {schema});
    };
    const auto read = [&]() -> std::int64_t {
        if (const std::vector<Record> found = look(); found.empty() || !found[0].flag(0)) return 0;
        return connection.query(fmt::format("SELECT max(version) FROM {}.format", schema)).at(0).number(0);
    };
    const auto create = [&] {
        if (look().empty()) connection.execute("CREATE SCHEMA " + schema);
        connection.execute(fmt::format("CREATE TABLE {}.format (version integer NOT NULL)", schema));
    };
    // An UPDATE would fail under a publication of all tables, since this one has no key.
    const auto write = [&](std::size_t version) {
        connection.execute(fmt::format("INSERT INTO {}.format VALUES ({})", schema, version));
    };
    run_due_steps(connection,
                  {fmt::format("the schema {} has", schema),
                   "SELECT pg_catalog.pg_advisory_xact_lock(7522525896800494437)", read, create, write},
                  steps);
}

void migrate_program(Connection& connection, const std::string& program, std::span<const std::string> steps) {
    const auto read = [&] {
        return connection.query("SELECT max(version) FROM headrace.programs WHERE name = $1", {program})
            .at(0)
            .number(0);
    };
    const auto write = [&](std::size_t version) {
        // Greenplum 6 has no ON CONFLICT.
        const std::vector<std::string> row{program, std::to_string(version)};
        if (connection.query("UPDATE headrace.programs SET version = $2 WHERE name = $1 RETURNING 1", row).empty())
            connection.query("INSERT INTO headrace.programs VALUES ($1, $2)", row);
    };
    run_due_steps(connection,
                  {fmt::format("the tables of {} have", program),
                   "LOCK TABLE headrace.programs IN EXCLUSIVE MODE",
                   read,
                   {},
                   write},
                  steps);
}

}  // namespace headrace::pg
