#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/job/reject_lines_file.hpp"
#include "headrace/reject_file.hpp"
#include "headrace/sink.hpp"

namespace headrace {

/// Adds one run's rows to a reject file, and keeps their key `state` true. Use it from one thread at a time.
/// A state that cannot be changed stays pending, which is safe: such a row is neither loaded nor passed over.
class RejectWriter {
public:
    RejectWriter(std::filesystem::path path, RejectFileOptions options);
    /// For a job's run. It opens the file afresh, which may have been moved away since the last one.
    RejectWriter(const RejectFile& file, const std::string& label);

    void set_sink(const SinkInfo& sink);
    void write(const Reject& reject);
    /// Hears of a transaction that was not rolled back, by the marks of its rejects.
    void settle(std::span<const std::uint64_t> marks, Outcome outcome);
    /// Hears that the rows around all of the rejects have committed.
    void settle_all();
    /// The rows that are still unsettled expire. Waits until the file is on the disk.
    void finish(bool has_committed);

private:
    struct Unsettled {
        std::uint64_t mark = 0;
        RejectPlace place;
    };

    [[nodiscard]] bool has_state(const RejectLine& line) const;
    void read_earlier_rows();
    [[nodiscard]] bool take_over(std::string_view line, std::uint64_t mark);
    void find_own_lines();
    [[nodiscard]] bool set_state(RejectLinesFile& file, std::vector<RejectPlace> places, std::string_view state) const;
    void settle_if(const std::function<bool(const Unsettled&)>& is_meant, std::string_view state);
    void expire_earlier_rows();

    RejectLinesFile file_;
    RejectFileOptions options_;
    RejectOrigin origin_;
    std::string input_;  ///< The one whose version `origin_` has.
    bool is_idempotent_ = false;
    bool replaces_rows_ = false;
    bool has_written_ = false;
    std::unordered_map<std::uint64_t, RejectPlace> earlier_;  ///< Lines that stand for a row, should it come again.
    std::unordered_set<std::uint64_t> earlier_without_state_;
    std::vector<Unsettled> unsettled_;
};

}  // namespace headrace
