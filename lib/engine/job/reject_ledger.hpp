#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "headrace/job.hpp"

namespace headrace {

/// A job's rejected rows: counts them against its limit, and reports each once. Any thread may use it.
class RejectLedger {
public:
    explicit RejectLedger(const JobOptions& options);

    /// Opens the reject sink, if there is one and it is not open yet.
    void open(const SinkContext& context);

    /// Returns the reject's mark, for found_again(). Throws if it is one too many.
    std::uint64_t add(Reject reject);
    /// These rejects were in a transaction that rolled back, so a retry will come upon them again.
    void found_again(const std::vector<std::uint64_t>& marks);

    [[nodiscard]] std::uint64_t count() const { return count_; }

    void commit();
    void close(const std::optional<Error>& error);

private:
    void write_held();

    const JobOptions* options_;
    std::mutex mutex_;
    std::atomic<std::uint64_t> count_ = 0;
    std::map<std::uint64_t, std::uint64_t> reported_;
    BatchBuilder held_;
    bool opened_ = false;
    std::unique_ptr<Slot> slot_;
    bool in_transaction_ = false;
};

}  // namespace headrace
