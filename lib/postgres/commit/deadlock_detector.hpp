#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

/// The open transactions of a run's sinks on one database. They commit only when all have finished, so one that waits
/// for another waits for ever, and the server cannot see that. The one that is waited for finds out, and has the waiter
/// cancelled. Any thread may use it.
class DeadlockDetector {
public:
    enum class Verdict {
        none,
        conflict,    ///< It waited for a row of another slot.
        queued,      ///< It waited behind an outsider, who waited for another slot.
        other_sink,  ///< It waited, in either way, for a slot of another sink.
    };

    void join(Connection& connection, std::int64_t pid, const void* sink);
    void leave(const Connection& connection);

    /// Whether another has been waiting for long enough to look into it.
    [[nodiscard]] bool any_stuck(const Connection& self) const;
    /// Cancels those that wait for `self`, which must be free.
    void release_waiters(Connection& self);

    [[nodiscard]] Verdict verdict(const Connection& connection) const;
    /// Whether the server's account of a deadlock names only these transactions.
    [[nodiscard]] bool is_among_own_slots(std::string_view detail) const;

private:
    struct Member {
        Connection* connection = nullptr;
        std::int64_t pid = 0;
        const void* sink = nullptr;
        Verdict verdict = Verdict::none;
    };
    mutable std::mutex mutex_;
    std::map<const Connection*, Member> members_;
};

}  // namespace headrace::pg
