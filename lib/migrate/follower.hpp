#pragma once

#include <functional>
#include <optional>

#include "migrate/state.hpp"

namespace headrace::migration {

/// Applies the source's changes, with the position in their transactions. `target` holds Lock::working.
class Follower {
public:
    Follower(const MigrateOptions& options, Connection& target, Plan& plan, MigrationReport& report);

    /// Until the stream reaches `until`, or `goes_on`, which is asked a few times a second, says no. What is not
    /// committed by then is rolled back. Throws Error, also for a lost connection.
    void run(std::optional<pg::Lsn> until, const std::function<bool()>& goes_on);

    [[nodiscard]] Connection& source() const { return *source_; }

private:
    /// A table that the target must be altered for, and the transaction that shows it.
    struct Mismatch {
        pg::Relation relation;
        pg::Lsn commit = 0;
    };

    /// Returns false if `goes_on` has ended it.
    bool stream(std::optional<pg::Lsn> until, const std::function<bool()>& goes_on);
    void measure_lag(pg::Lsn applied, std::int64_t commit_time);

    const MigrateOptions* options_;
    Connection* target_;
    Plan* plan_;
    MigrationReport* report_;
    ConnectionPtr source_;
    bool is_replica_;
    std::mutex sessions_mutex_;  ///< The stream's lane and the calling thread both use `source_` and `target_`.
    std::optional<Mismatch> mismatch_;
    pg::Lsn key_changed_at_ = 0;
    std::int64_t last_commit_time_ = 0;
};

}  // namespace headrace::migration
