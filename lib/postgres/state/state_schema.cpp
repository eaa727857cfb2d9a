#include "postgres/state/state_schema.hpp"

#include <fmt/format.h>

namespace headrace::pg {
namespace {

constexpr std::int64_t format_version = 1;

constexpr const char* state_tables = R"(
    CREATE TABLE headrace.programs (name text PRIMARY KEY, version integer NOT NULL);
    CREATE TABLE headrace.labels (
        id {id},
        label text NOT NULL,
        target text NOT NULL,
        relation regclass,
        last_recovery timestamptz,
        reading text NOT NULL DEFAULT '',
        epoch bigint NOT NULL DEFAULT 1,
        fingerprint text NOT NULL DEFAULT '',
        initialized boolean NOT NULL DEFAULT false,
        created boolean NOT NULL DEFAULT false,
        complete boolean NOT NULL DEFAULT false,
        finalized boolean NOT NULL DEFAULT false,
        last_run timestamptz NOT NULL DEFAULT now(),
        UNIQUE (label, target));
    CREATE TABLE headrace.positions (
        label_id bigint NOT NULL,
        split text COLLATE "C" NOT NULL,
        reached numeric(20) NOT NULL,
        state text NOT NULL,
        counts_lines boolean NOT NULL{position_keys});
    CREATE TABLE headrace.request_keys (
        target text COLLATE "C" NOT NULL,
        key text COLLATE "C" NOT NULL,
        fingerprint text NOT NULL,
        receipt text NOT NULL,
        expires timestamptz NOT NULL,
        PRIMARY KEY (target, key));
    CREATE INDEX ON headrace.request_keys (expires))";

}  // namespace

std::int64_t ensure_schema(Connection& connection, const std::string& name, std::int64_t version, const char* tables) {
    // Unlike to_regclass(), this sees what another run committed while this one waited for the lock.
    const auto look = [&] {
        return connection.query(R"(
            SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = 'format')
            FROM pg_catalog.pg_namespace n WHERE nspname = $1)",
                                {name});
    };
    if (const std::vector<Record> found = look(); found.empty() || !found[0].flag(0)) {
        connection.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_catalog.pg_advisory_xact_lock(7522525896800494437)");
        const std::vector<Record> now = look();
        if (now.empty()) connection.execute("CREATE SCHEMA " + name);
        if (now.empty() || !now[0].flag(0)) {
            // These tables are changed in place, whatever storage the database would choose.
            if (connection.is_mpp())
                connection.defer(connection.since(120000, "SET LOCAL default_table_access_method = heap",
                                                  "SET LOCAL gp_default_storage_options = 'appendonly=false'"));
            connection.execute(fmt::format(
                "CREATE TABLE {0}.format (version integer NOT NULL); INSERT INTO {0}.format VALUES ({1}); {2}", name,
                version, tables));
        }
        connection.execute("COMMIT");
    }
    return connection.query(fmt::format("SELECT max(version) FROM {}.format", name)).at(0).number(0);
}

void ensure_state_schema(Connection& connection) {
    // An MPP database gives a table one key at most, and checks no foreign key.
    const bool mpp = connection.is_mpp();
    const std::string tables =
        fmt::format(state_tables, fmt::arg("id", mpp ? "bigserial" : "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
                    fmt::arg("position_keys", mpp ? ""
                                                  : ", PRIMARY KEY (label_id, split), FOREIGN KEY (label_id) "
                                                    "REFERENCES headrace.labels ON DELETE CASCADE"));
    const std::int64_t version = ensure_schema(connection, "headrace", format_version, tables.c_str());
    if (version != format_version) {
        throw Error(
            ErrorCode::destination,
            fmt::format("the schema headrace has format {}, and this release knows format {}", version, format_version),
            "Use a later release of headrace.");
    }
}

}  // namespace headrace::pg
