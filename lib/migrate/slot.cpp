#include "migrate/slot.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <set>

#include "base/strings.hpp"

namespace headrace::migration {
namespace {

constexpr std::size_t most_named_tables = 20;

pg::Endpoint for_replication(pg::Endpoint endpoint) {
    endpoint.is_replication = true;
    return endpoint;
}

std::string oids_of(const Plan& plan) {
    std::vector<std::string> oids;
    for (const Plan::Table& table : plan.tables) oids.push_back(std::to_string(table.oid));
    return pg::array_parameter(oids);
}

void check_server(Connection& source) {
    const Record row = source
                           .query(R"(
        SELECT current_setting('wal_level'), pg_is_in_recovery(),
            current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),
            current_setting('max_wal_senders')::int)")
                           .at(0);
    const auto refuse = [](const std::string& message, const std::string& remedy) {
        throw Error(ErrorCode::input, "the source cannot be followed: " + message, remedy);
    };
    if (row.text(0) != "logical")
        refuse("its wal_level is " + row.text(0), "Run ALTER SYSTEM SET wal_level = logical there, and restart it.");
    if (row.flag(1)) refuse("it is a standby", "Name the primary.");
    if (row.number(2) < 2 || row.number(3) < 1)
        refuse("it needs two free replication slots, and a WAL sender",
               "Raise max_replication_slots and max_wal_senders.");
}

}  // namespace

std::string new_slot_name() {
    std::random_device random;
    return fmt::format("{}{:08x}{:08x}", slot_prefix, random(), random());
}

void check_followable(Connection& source, const SourceTables& tables, Plan& plan) {
    check_server(source);
    std::vector<std::string> faults;
    for (const Record& row : source.query(R"(
        SELECT c.oid, relreplident = 'f' OR i.indrelid IS NOT NULL,
            EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped AND CASE relreplident
                WHEN 'f' THEN attgenerated = 'v' ELSE attgenerated <> '' AND attnum = ANY (indkey) END),
            EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')
        FROM pg_class c LEFT JOIN pg_index i ON indrelid = c.oid AND indisvalid AND indimmediate
            AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
        WHERE c.oid = ANY ($1::oid[]) ORDER BY c.oid::regclass::text)",
                                          {oids_of(plan)})) {
        const SourceTable& table = *tables.find(static_cast<Oid>(row.number(0)));
        const bool has_identity = row.flag(1) && !row.flag(2);
        // These are copied once more at the cut-over.
        if (!table.is_logged || !row.flag(3) || (table.is_extensions && !has_identity)) continue;
        std::ranges::find(plan.tables, table.oid, &Plan::Table::oid)->is_followed = true;
        if (!has_identity)
            faults.push_back(printable(table.sql, 200) + (row.flag(2) ? " (its own has a generated column)" : ""));
    }
    if (faults.empty()) return;
    const std::size_t count = faults.size();
    faults.resize(std::min(count, most_named_tables));
    throw Error(
        ErrorCode::input,
        fmt::format("these tables have no replica identity, so their updates and deletes would fail if they were "
                    "followed: {}{}",
                    fmt::join(faults, ", "),
                    count > faults.size() ? fmt::format(", and {} more", count - faults.size()) : ""),
        "Give each a primary key that is not deferrable, or run ALTER TABLE name REPLICA IDENTITY FULL, or leave it "
        "out with `exclude_table`.");
}

void create_publication(Connection& source, const SourceTables& tables, const Plan& plan) {
    std::set<std::string> names;
    std::set<Oid> followed;
    for (const Plan::Table& table : plan.tables) {
        if (table.is_followed) followed.insert(table.oid);
    }
    // Through its root, a partition that is made later is followed too. Only a key makes sure that it has an identity.
    std::set<Oid> roots;
    for (const Record& row : source.query(R"(
        SELECT indrelid FROM pg_index JOIN pg_class c ON c.oid = indrelid
        WHERE relkind = 'p' AND NOT relispartition AND indisprimary AND indimmediate AND indisvalid)")) {
        roots.insert(static_cast<Oid>(row.number(0)));
    }
    for (const SourceTable& table : tables.all()) {
        if ((table.has_rows() || table.kind == 'f') && !followed.contains(table.oid))
            roots.erase(tables.root_of(table).oid);
    }
    for (const SourceTable& table : tables.all()) {
        const bool is_covered = roots.contains(tables.root_of(table).oid);
        if (is_covered ? roots.contains(table.oid) && table.is_selected : followed.contains(table.oid))
            names.insert("ONLY " + table.sql);
    }
    // From 18 on, a full identity must be published with its generated columns.
    source.execute(fmt::format("CREATE PUBLICATION {} {} {} {}", plan.slot, names.empty() ? "" : "FOR TABLE",
                               fmt::join(names, ", "),
                               source.since(180000, "WITH (publish_generated_columns = stored)", "")));
}

TemporarySlot::TemporarySlot(pg::Endpoint source, std::string name)
    : name_(std::move(name)), connection_(for_replication(std::move(source))) {
    if (connection_.server_version() >= 170000) connection_.defer("SET transaction_timeout = 0");
    connection_.execute("SET idle_in_transaction_session_timeout = 0; SET statement_timeout = 0; SET lock_timeout = 0");
    const std::string command =
        fmt::format("CREATE_REPLICATION_SLOT {}_copying TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", name_);
    snapshot_ = connection_.query_all({&command, 1}).at(0).at(0).text(2);
}

pg::Lsn TemporarySlot::keep(Connection& source) {
    return static_cast<pg::Lsn>(source
                                    .query("SELECT lsn - '0/0' FROM pg_copy_logical_replication_slot($1, $2, false)",
                                           {name_ + "_copying", name_})
                                    .at(0)
                                    .number(0));
}

void release_slot(Connection& source, const std::string& name) {
    constexpr int most_polls = 100;
    for (int poll = 0; poll < most_polls; ++poll) {
        if (source
                .query(
                    "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active",
                    {name})
                .empty())
            return;
        sleep_for(std::chrono::milliseconds(50), source.endpoint().stop);
    }
}

void drop_slot_and_publication(Connection& source, const std::string& name) {
    release_slot(source, name);
    source.query("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", {name});
    source.execute("DROP PUBLICATION IF EXISTS " + pg::quote_name(name));
}

}  // namespace headrace::migration
