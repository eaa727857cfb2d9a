#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "headrace/job.hpp"
#include "reject_file/reject_repair.hpp"
#include "reject_file/reject_writer.hpp"

namespace headrace {

/// A job's rejected rows: counts them against its limit, and reports each once. Any thread may use it.
class RejectLedger {
public:
    explicit RejectLedger(const JobOptions& options);

    /// Opens the reject file and the reject sink, if there are any and they are not open yet.
    void open(const SinkContext& context);
    void set_sink(const SinkInfo& sink);
    /// Has it hear of each reject.
    void tell(std::shared_ptr<RejectRepair> repair);

    /// Returns the reject's mark, for found_again(). Throws if it is one too many.
    std::uint64_t add(Reject reject);
    /// These rejects were in a transaction that rolled back, so a retry will come upon them again.
    void found_again(const std::vector<std::uint64_t>& marks);
    /// These rejects were in a transaction that has committed, or may have.
    void settle(const std::vector<std::uint64_t>& marks, Outcome outcome);

    [[nodiscard]] std::uint64_t count() const { return count_; }

    void commit();
    /// Is called when only the commit of the job's rows is left.
    void before_commit();
    void close(const std::optional<Error>& error);

private:
    void write_held();

    const JobOptions* options_;
    std::mutex mutex_;
    std::atomic<std::uint64_t> count_ = 0;
    std::map<std::uint64_t, std::uint64_t> reported_;
    Log log_;
    std::optional<RejectWriter> file_;
    std::set<std::shared_ptr<RejectRepair>> repairs_;
    BatchBuilder held_;
    bool opened_ = false;
    std::unique_ptr<Slot> slot_;
    bool in_transaction_ = false;
};

}  // namespace headrace
