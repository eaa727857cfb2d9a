#pragma once

#include <atomic>
#include <string>

#include "gateway/pending.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace {

/// Requests do not make a table wider than this. PostgreSQL's own limit is 1600, dropped columns included.
inline constexpr std::size_t most_columns = 1000;

/// The target for a sink that is to leave all DDL to a TableDdl.
[[nodiscard]] Target without_ddl(Target target);

/// Under NewFields::add: whether the table must be altered for these rows, as the request's Drift then knows.
/// Throws Refused.
[[nodiscard]] bool note_drift(Pending& pending, const Batch& batch, const pg::Mapping& mapping, const Target& target,
                              const PostgresOptions& options);

/// Where earlier requests may have given the columns their types: rejects the values that those would take, but change.
/// Such are 007 for a number, and a time with a zone for a column without.
void reject_misfits(Batch& batch, const pg::Mapping& mapping, const Target& target, std::vector<Reject>& rejects);

/// Makes and alters one table for requests. Each change commits by itself, since inside the rows' transaction it would
/// wait for the other slots, and they for it. Any thread may use it. The calls throw Refused.
class TableDdl {
public:
    TableDdl(std::string sql_name, Target target, Log log)
        : sql_name_(std::move(sql_name)), target_(std::move(target)), log_(std::move(log)) {}

    void create(pg::Connection& connection, const Schema& schema) const;
    /// While it waits for its lock, all who use the table wait too. So it waits briefly, and then rests.
    void alter(pg::Connection& connection, Pending& pending);

private:
    std::string sql_name_;
    Target target_;
    Log log_;
    std::atomic<Clock::time_point> rests_until_;
};

}  // namespace headrace
