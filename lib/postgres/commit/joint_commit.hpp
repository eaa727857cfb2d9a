#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "postgres/client/connection.hpp"
#include "postgres/commit/reader_barrier.hpp"

namespace headrace::pg {

/// Commits a load's transactions as one, as far as that can be done without prepared transactions.
///
/// One of them leads. Each of the others is sent, in one message, a wait for the leader, a check that it has committed,
/// and its own COMMIT. Once all wait, the leader commits. The server then finishes the job by itself, so whenever the
/// client dies or a connection breaks, either all commit or none does. Any thread may use it.
class JointCommit {
public:
    struct Member {
        std::string pid;
        std::string transaction;
        std::set<std::string> tables;  ///< Those of its tables whose readers this role can hold off.
    };

    /// Call before each attempt. Without `holds_readers`, the load shows in parts anyway.
    void reset(bool holds_readers);
    /// A transaction that has written to these tables will join soon. The barrier is made ready meanwhile.
    void expect(const Connection& connection, const std::set<std::string>& tables);
    /// Must have run in a transaction before it joins, since any member may become the leader.
    static constexpr const char* lead_sql =
        "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('headrace commit'), pg_catalog.pg_backend_pid())";
    /// A transaction has written something, and is ready to commit.
    void join(Connection& connection, Member member);
    void leave(Connection& connection);

    /// Sets the members up. Throws if one has gone; none has committed then, and none will.
    void arm();
    /// While this is true, a member's connection may be in use by another thread.
    [[nodiscard]] bool is_armed() const;
    /// Commits any connection's transaction. The first call after arm() sets off those of all members.
    void commit(Connection& connection);
    /// Lets readers in again.
    void end();

private:
    void chain_to_leader();
    void await_followers();
    void hold_readers_off();

    mutable std::mutex mutex_;
    std::map<Connection*, Member> members_;  ///< The first leads.
    bool holds_readers_ = false;
    bool is_armed_ = false;
    std::set<Connection*> unsent_;
    std::set<const Connection*> followers_;
    std::optional<ReaderBarrier> barrier_;
};

}  // namespace headrace::pg
