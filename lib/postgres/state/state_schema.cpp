#include "postgres/state/state_schema.hpp"

#include <fmt/format.h>

#include <array>

#include "postgres/state/migration.hpp"

namespace headrace::pg {
namespace {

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

void ensure_state_schema(Connection& connection) {
    // An MPP database gives a table one key at most, and checks no foreign key.
    const bool mpp = connection.is_mpp();
    const std::string tables =
        fmt::format(state_tables, fmt::arg("id", mpp ? "bigserial" : "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
                    fmt::arg("position_keys", mpp ? ""
                                                  : ", PRIMARY KEY (label_id, split), FOREIGN KEY (label_id) "
                                                    "REFERENCES headrace.labels ON DELETE CASCADE"));
    migrate_schema(connection, "headrace", std::array{tables});
}

}  // namespace headrace::pg
