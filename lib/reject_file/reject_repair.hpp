#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "headrace/source.hpp"
#include "reject_file/reject_line.hpp"
#include "reject_file/reject_target.hpp"

namespace headrace {

/// What one run of a source has taken from reject files. When the run ends, it notes in those files which rows have
/// loaded, so that none loads twice. Any thread may use it.
class RejectRepair {
public:
    /// Begins an attempt at the run, with the tables that the source's rows go to.
    void begin(std::vector<std::shared_ptr<const RejectTarget>> targets);

    // For the reader.

    struct Table {
        TableStorage storage;
        std::vector<std::string> options;
    };
    /// How each of those tables is now, by name. The first call must come while the source is being opened.
    [[nodiscard]] const std::map<std::string, Table>& tables();
    /// `row` is the line's row, as it is handed on. Returns false if the line has no state to change.
    /// Throws if a line that was taken before stands for the same row.
    bool take(const std::string& path, const RejectLine& line, const Reject& row);

    // For the run.

    /// `has_moved` says that another reject file has the row now.
    void rejected_again(const Reject& row, bool has_moved);
    /// Makes the rows pending, in case the process ends before it learns the outcome. Throws if one is no longer as it
    /// was read, since another run may then have loaded or replaced it.
    void before_commit();
    /// Outcome::unknown also stands for a run of which only a part has committed.
    void finish(Outcome outcome, const Log& log);

private:
    struct Taken {
        std::uint64_t raw = 0;
        std::string_view before;  ///< Its state in the file.
        std::string_view after;   ///< Once the run has committed.
        bool is_pending = false;
    };
    struct Rejected {
        std::uint64_t mark = 0;
        std::uint64_t raw = 0;
        bool has_moved = false;
    };

    struct Seen {
        std::uint64_t run = 0;
        const std::string* path = nullptr;
    };
    /// Indexes into `taken_`, by RejectLine::run_hash().
    using Lines = std::unordered_multimap<std::uint64_t, std::size_t>;

    void check_is_new(const std::string& path, const RejectLine& line, const Reject& row);
    void spare_rejected_rows();
    Lines set_states(const std::string& path, Lines lines, const std::function<std::string_view(Taken&)>& state_of);

    std::mutex mutex_;
    std::vector<std::shared_ptr<const RejectTarget>> targets_;
    std::optional<std::map<std::string, Table>> tables_;
    std::vector<Taken> taken_;
    std::map<std::string, Lines> files_;
    std::unordered_multimap<std::uint64_t, std::size_t> by_mark_;
    std::unordered_map<std::uint64_t, Seen> seen_;
    std::set<std::string> files_without_states_;
    std::vector<Rejected> rejected_;  ///< Of all attempts, since a retry does not report a row again.
    bool is_pending_ = false;
};

}  // namespace headrace
