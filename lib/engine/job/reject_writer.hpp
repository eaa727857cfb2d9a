#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/job/reject_line.hpp"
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
    void write(const Reject& reject, std::uint64_t mark = 0);
    /// Hears of a transaction that was not rolled back, by the marks of its rejects.
    void settle(std::span<const std::uint64_t> marks, Outcome outcome);
    /// The rows that are still unsettled expire. Waits until the file is on the disk.
    void finish(bool has_committed);

private:
    using Descriptor = std::unique_ptr<const int, void (*)(const int*)>;

    struct Unsettled {
        std::uint64_t mark = 0;
        RejectPlace place;
    };

    [[nodiscard]] Descriptor open_file(int flags) const;
    [[noreturn]] void refuse() const;
    void append(std::string_view text);
    /// Returns false if the last line has no end, as after a crash.
    bool read_lines(const std::function<void(const RejectLine&)>& take) const;
    void read_earlier_rows();
    [[nodiscard]] bool take_over(std::string_view line, std::uint64_t mark);
    void change(std::vector<RejectPlace> places, std::string_view from, std::string_view to);

    std::filesystem::path path_;
    RejectFileOptions options_;
    RejectOrigin origin_;
    std::string input_;  ///< The one whose version `origin_` has.
    Descriptor appending_;
    Descriptor changing_;  ///< Null if what is written cannot be changed, as in a pipe.
    bool is_idempotent_ = false;
    bool replaces_rows_ = false;
    bool has_written_ = false;
    std::unordered_map<std::uint64_t, RejectPlace> earlier_;  ///< Lines that stand for a row, should it come again.
    std::unordered_set<std::uint64_t> earlier_without_state_;
    std::vector<Unsettled> unsettled_;
};

}  // namespace headrace
