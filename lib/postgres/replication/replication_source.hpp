#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "headrace/postgres_source.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/replication/change_batches.hpp"

namespace headrace::pg {

/// What a follower needs beyond ReplicationOptions.
struct StreamOptions {
    /// The position that the target has stored. Without it, the label's or the slot's counts.
    std::optional<Lsn> start{};
    /// It ends before the first transaction that commits here or later.
    std::optional<Lsn> until{};
    /// May change what becomes of a table's changes, or throw. It hears where the open transaction commits.
    std::function<void(const Relation&, RelationUse&, Lsn)> on_relation{};
    /// Gets the time of the last commit that was read, in microseconds since 2000.
    std::atomic<std::int64_t>* commit_time = nullptr;
};

[[nodiscard]] std::shared_ptr<Source> replication_source(ReplicationOptions options, StreamOptions stream);

/// Of a checkpoint that such a source has given, and that has committed.
[[nodiscard]] inline Lsn position_of(const Checkpoint& checkpoint) {
    return checkpoint.offset / 2;
}

/// A position after every transaction that has committed, which a stream is bound to reach.
[[nodiscard]] Lsn end_of_log(Connection& connection);

/// Under these settings, a value's text reads the same on any server. They last for the session.
inline constexpr const char* portable_text_sql =
    "SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex; "
    "SET lc_monetary = 'C'; SET TimeZone = UTC; SET search_path = ''";

}  // namespace headrace::pg
