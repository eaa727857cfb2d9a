#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/spill_file.hpp"
#include "headrace/reject_file.hpp"
#include "headrace/source.hpp"
#include "reject_file/reject_lines_file.hpp"
#include "reject_file/reject_target.hpp"

namespace headrace {

/// Adds one run's rows to a reject file, and keeps their key `state` true. Use it from one thread at a time.
/// A state that cannot be changed stays pending, which is safe: such a row is neither loaded nor passed over.
class RejectWriter {
public:
    RejectWriter(std::filesystem::path path, RejectFileOptions options);
    /// For a job's run. It opens the file afresh, which may have been moved away since the last one.
    RejectWriter(const RejectFile& file, const std::string& label);

    [[nodiscard]] bool keeps_states() const { return file_.can_change(); }
    /// Looks at the table, before any row is loaded.
    void set_target(std::shared_ptr<const RejectTarget> target);
    void write(const Reject& reject);
    /// If the run deletes rows, puts earlier runs' rejects in doubt, so that no repair takes them until finish().
    void before_commit();
    /// Hears of a transaction that was not rolled back, by the marks of its rejects.
    void settle(std::span<const std::uint64_t> marks, Outcome outcome);
    /// Hears that the rows around all of the rejects have committed.
    void settle_all();
    /// The rows that are still unsettled expire. Waits until the file is on the disk.
    void finish(bool has_succeeded);

private:
    /// A line, with a hash of its key `run` to recognise it by.
    struct KnownLine {
        RejectPlace place;
        std::uint64_t run = 0;
        bool has_expired = false;
    };
    struct Unsettled {
        std::uint64_t mark = 0;
        KnownLine line;
        RejectPlace copy;  ///< In `copies_`.
    };

    void read_earlier_rows();
    [[nodiscard]] std::optional<KnownLine> take_over(const RejectLine& row);
    void find_own_lines();
    [[nodiscard]] bool set_state(RejectLinesFile& file, std::span<const KnownLine> lines, std::string_view state) const;
    void settle_if(const std::function<bool(const Unsettled&)>& is_meant, std::string_view state);
    void edit_earlier_rows(const std::function<void(LineStatus&, const RejectLine&, bool is_in_table)>& edit);
    void mark_earlier_rows(std::string_view own_state, std::string_view overlapping_state);
    void mark_deleted_rows(bool has_succeeded);
    void stamp_own_rows();

    RejectLinesFile file_;
    RejectFileOptions options_;
    RejectOrigin origin_;
    std::string input_;  ///< The one whose version `origin_` has.
    std::shared_ptr<const RejectTarget> target_;
    TableStorage before_;
    bool has_rows_ = false;
    bool has_committed_ = false;
    bool may_have_committed_ = false;
    std::unordered_map<std::uint64_t, KnownLine> earlier_;  ///< Lines that stand for a row, should it come again.
    std::unordered_set<std::uint64_t> taken_over_;          ///< Where those start that stand for one of this run's.
    std::unordered_set<std::uint64_t> earlier_without_state_;
    std::unordered_map<std::uint64_t, std::string_view> states_before_commit_;
    std::vector<Unsettled> unsettled_;
    SpillFile copies_;  ///< Of the unsettled lines, in case someone saves the file without them.
};

}  // namespace headrace
