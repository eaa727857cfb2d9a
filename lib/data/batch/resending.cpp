#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/require.hpp"
#include "data/batch/cells.hpp"
#include "data/batch/spilled_batch.hpp"
#include "headrace/source.hpp"

namespace headrace {
namespace {

/// A file goes once all of its rows have committed, so rows that keep coming must move on to another.
constexpr std::uint64_t most_file_bytes = std::uint64_t{256} << 20;

/// The line after a chunk's last, if its lines rise from `least` on.
std::optional<std::uint64_t> end_of_lines(const Chunk& chunk, std::uint64_t least) {
    std::uint64_t end = least;
    for (const Batch& batch : chunk.batches) {
        if (batch.size() == 0) continue;
        if (batch.provenance().input.empty() || batch.line(0) < end) return std::nullopt;
        for (std::size_t row = 1; batch.provenance().lines && row < batch.size(); ++row) {
            if (batch.line(row) <= batch.line(row - 1)) return std::nullopt;
        }
        end = batch.line(batch.size() - 1) + 1;
    }
    for (const Reject& reject : chunk.rejects) {
        if (reject.line < least) return std::nullopt;
        end = std::max(end, reject.line + 1);
    }
    return end > least ? std::optional(end) : std::nullopt;
}

/// Reads its source as one split, gives each chunk a checkpoint, and keeps it until it has committed. A retry gets all
/// that is kept, and its jobs drop what they have.
class Resending final : public Source {
public:
    Resending(std::shared_ptr<Source> source, ResendOptions options) : source_(std::move(source)), options_(options) {}

    [[nodiscard]] std::string name() const override { return source_->name(); }
    [[nodiscard]] Schema schema() const override { return source_->schema(); }

    SourceInfo open(const SourceContext& context) override {
        if (!keeps_rows_) {
            SourceInfo info = source_->open(context);
            // Under a label, checkpoints would have a later run skip rows of its own.
            keeps_rows_ =
                options_.retry_timeout.count() > 0 && !context.wants_fingerprint && !context.has_unsaved_state;
            if (!keeps_rows_) return info;
            log_ = context.log;
        }
        const std::scoped_lock lock(mutex_);
        if (std::ranges::any_of(kept_, [](const auto& each) { return each.second.is_lost; }))
            throw Error(ErrorCode::input, "its uncommitted rows cannot be sent again, since " + spill_failure_);
        sent_ = 0;
        return {.replayable = true, .max_splits = 1, .retry_timeout = options_.retry_timeout};
    }

    Split next_split(std::stop_token stop) override {
        return keeps_rows_ ? Source::next_split(stop) : source_->next_split(stop);
    }

    std::optional<Chunk> next(std::stop_token stop) override {
        if (std::optional<Chunk> again = next_kept()) return again;
        std::optional<Chunk> chunk;
        while (!split_ || !(chunk = split_(stop))) {
            if (stop.stop_requested() || !(split_ = source_->next_split(stop))) return std::nullopt;
        }
        const std::scoped_lock lock(mutex_);
        if (chunk->batches.empty() && chunk->rejects.empty() && !chunk->on_outcome) {
            if (chunk->commit && !kept_.empty()) kept_.rbegin()->second.chunk.commit = true;
            return chunk;
        }
        const std::optional<std::uint64_t> end = end_of_lines(*chunk, offset_);
        offset_ = sent_ = end.value_or(offset_ + 1);
        chunk->checkpoint = {.split = "rows", .offset = offset_, .counts_lines = end.has_value()};
        keep(*chunk);
        return tracked(std::move(*chunk));
    }

    void close() noexcept override {
        std::unique_lock lock(mutex_);
        const std::map<std::uint64_t, Kept> left = std::exchange(kept_, {});
        file_.reset();
        lock.unlock();
        for (const auto& [offset, kept] : left) {
            if (kept.chunk.on_outcome) kept.chunk.on_outcome(kept.outcome);
        }
        split_ = {};
        source_->close();
    }

private:
    struct Kept {
        Chunk chunk{};  ///< Without its batches, if they are spilled or lost.
        std::vector<SpilledBatch> spilled{};
        std::size_t bytes = 0;  ///< In memory.
        bool is_lost = false;
        Outcome outcome = Outcome::not_committed;
    };

    [[nodiscard]] std::optional<Chunk> next_kept() {
        const std::scoped_lock lock(mutex_);
        const auto kept = kept_.upper_bound(sent_);
        if (kept == kept_.end()) return std::nullopt;
        sent_ = kept->first;
        Chunk chunk = kept->second.chunk;
        for (const SpilledBatch& batch : kept->second.spilled) chunk.batches.push_back(batch.read());
        return tracked(std::move(chunk));
    }

    /// A full disk costs the means to retry until the next commit, but not the run.
    void keep(const Chunk& chunk) {
        Kept& kept = kept_[offset_] = {.chunk = chunk};
        std::size_t bytes = 0;
        for (const Batch& batch : chunk.batches) bytes += approximate_bytes(batch);
        if (held_bytes_ + bytes <= options_.memory_bytes) return void(held_bytes_ += kept.bytes = bytes);
        kept.chunk.batches.clear();
        if (!file_ || file_->size() > most_file_bytes) file_ = std::make_shared<SpillFile>();
        try {
            for (const Batch& batch : chunk.batches) kept.spilled.emplace_back(batch, file_);
        } catch (const std::runtime_error& error) {
            if (std::exchange(spill_failure_, error.what()).empty() && log_)
                log_(LogLevel::warning, name() + ": a lost connection would end the run, since " + spill_failure_);
            kept.is_lost = true;
            kept.spilled.clear();
            file_.reset();
        }
    }

    [[nodiscard]] Chunk tracked(Chunk chunk) {
        chunk.on_outcome = [this, offset = sent_](Outcome outcome) {
            std::unique_lock lock(mutex_);
            const auto kept = kept_.find(offset);
            if (kept == kept_.end()) return;
            kept->second.outcome = outcome;
            if (outcome != Outcome::committed) return;
            const auto done = kept_.extract(kept);
            held_bytes_ -= done.mapped().bytes;
            if (kept_.empty()) file_.reset();
            lock.unlock();
            if (const auto& tell = done.mapped().chunk.on_outcome) tell(outcome);
        };
        return chunk;
    }

    std::shared_ptr<Source> source_;
    ResendOptions options_;
    Log log_;
    bool keeps_rows_ = false;
    Split split_;

    std::mutex mutex_;                    ///< Guards what follows, since outcomes come from other threads.
    std::map<std::uint64_t, Kept> kept_;  ///< By the offset of its checkpoint.
    std::uint64_t offset_ = 1;
    std::uint64_t sent_ = 0;  ///< The last offset that this attempt has had.
    std::size_t held_bytes_ = 0;
    std::shared_ptr<SpillFile> file_;
    std::string spill_failure_;
};

}  // namespace

std::shared_ptr<Source> resending(std::shared_ptr<Source> source, ResendOptions options) {
    require(source != nullptr && options.retry_timeout.count() >= 0,
            "resending() needs a source, and a `retry_timeout` that is not negative");
    return std::make_shared<Resending>(std::move(source), options);
}

}  // namespace headrace
