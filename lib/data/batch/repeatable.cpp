#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "base/require.hpp"
#include "base/waiting.hpp"
#include "data/batch/fingerprint.hpp"
#include "data/batch/sampled_spellings.hpp"
#include "data/batch/source_access.hpp"

namespace headrace {
namespace {

// Labels know a split by its lines, so splits must have this size in every release.
constexpr std::uint64_t split_lines = 16'384;

/// The rows of one split.
struct Range {
    std::deque<Batch> batches;
    std::multimap<std::uint64_t, Reject> rejects;  ///< By line.

    std::optional<Chunk> take_chunk(const std::string& name) {
        if (batches.empty() && rejects.empty()) return std::nullopt;
        Chunk chunk;
        const std::uint64_t last =
            batches.empty() ? rejects.rbegin()->first : batches.front().line(batches.front().size() - 1);
        if (!batches.empty()) {
            chunk.batches.push_back(std::move(batches.front()));
            batches.pop_front();
        }
        while (!rejects.empty() && rejects.begin()->first <= last)
            chunk.rejects.push_back(std::move(rejects.extract(rejects.begin()).mapped()));
        chunk.checkpoint = {.split = name, .offset = last + 1, .counts_lines = true};
        return chunk;
    }
};

/// Under a label, reads its source whole, so as to identify the rows and give each chunk a checkpoint. Otherwise it
/// only passes calls on.
class Repeatable final : public Source {
public:
    explicit Repeatable(std::shared_ptr<Source> source) : source_(std::move(source)) {}

    [[nodiscard]] std::string name() const override { return source_->name(); }
    [[nodiscard]] Schema schema() const override { return source_->schema(); }

    SourceInfo open(const SourceContext& context) override {
        if (!held_) {
            sampler_ = SpellingSampler(context);
            SourceContext plain = context;
            plain.wants_rows = true;  // They give the fingerprint.
            plain.wants_fingerprint = plain.wants_checkpoints = false;
            plain.resume.clear();
            SourceAccess::rewind(*source_);
            SourceInfo info = source_->open(plain);
            if (!context.wants_fingerprint) return info;
            hold_all(context.stop);
        }
        next_ = ranges_.begin();
        return {.replayable = true,
                .fingerprint = fingerprint_.text(),
                .max_splits = std::max<std::size_t>(ranges_.size(), 1),
                .rereads = true};
    }

    Split next_split(std::stop_token stop) override {
        if (!held_) return sampled_split(stop);
        if (next_ == ranges_.end()) return {};
        const auto& [number, range] = *next_++;
        return [rest = range, name = fmt::format("{:012}", number)](const std::stop_token&) mutable {
            return rest.take_chunk(name);
        };
    }

    void close() noexcept override {
        ranges_.clear();
        held_ = false;
        source_->close();
    }

private:
    /// The first chunk with rows is read at once, since no other may pass before the sampler has seen it.
    Split sampled_split(const std::stop_token& stop) {
        Split split = source_->next_split(stop);
        if (!split) return split;
        std::deque<Chunk> ahead;
        bool ended = false;
        while (sampler_.wants_sample() && !ended) {
            std::optional<Chunk> chunk = split(stop);
            ended = !chunk;
            if (chunk && !chunk->batches.empty()) sampler_.learn(chunk->batches.front());
            if (chunk) ahead.push_back(std::move(*chunk));
        }
        return [this, split = std::move(split), ahead = std::move(ahead), ended](std::stop_token token) mutable {
            std::optional<Chunk> chunk;
            if (!ahead.empty()) {
                chunk = std::move(ahead.front());
                ahead.pop_front();
            } else if (!ended) {
                chunk = split(std::move(token));
            }
            if (chunk && !chunk->batches.empty()) sampler_.apply(*chunk);
            return chunk;
        };
    }

    void hold_all(const std::stop_token& stop) {
        ranges_.clear();
        fingerprint_ = {};
        last_line_ = 0;
        while (const Split split = sampled_split(stop)) {
            while (std::optional<Chunk> chunk = split(stop)) {
                if (stop.stop_requested()) throw_cancelled();
                require(!chunk->commit && !chunk->on_outcome, "a source that waits for commits cannot be repeatable");
                for (const Batch& batch : chunk->batches) hold(batch);
                for (Reject& reject : chunk->rejects) {
                    fingerprint_.add(reject);
                    ranges_[reject.line / split_lines].rejects.emplace(reject.line, std::move(reject));
                }
            }
        }
        // A source also ends when it is stopped, and half of it must not pass for the whole.
        if (stop.stop_requested()) throw_cancelled();
        held_ = true;
    }

    void hold(const Batch& given) {
        Provenance origin = given.provenance();
        if (origin.input.empty()) origin.input = name();
        if (origin.first_line == 0) origin.first_line = last_line_ + 1;
        const Batch batch = given.with_provenance(std::move(origin));
        fingerprint_.add(batch);
        for (std::size_t first = 0, row = 0; row < batch.size(); ++row) {
            if (batch.line(row) <= last_line_)
                throw Error(ErrorCode::usage, "under a label, the lines of its rows must rise");
            last_line_ = batch.line(row);
            if (row + 1 < batch.size() && batch.line(row + 1) / split_lines == last_line_ / split_lines) continue;
            ranges_[last_line_ / split_lines].batches.push_back(batch.slice(first, row + 1 - first));
            first = row + 1;
        }
    }

    std::shared_ptr<Source> source_;
    SpellingSampler sampler_;
    bool held_ = false;
    Fingerprint fingerprint_;
    std::uint64_t last_line_ = 0;
    std::map<std::uint64_t, Range> ranges_;
    std::map<std::uint64_t, Range>::const_iterator next_;
};

}  // namespace

std::shared_ptr<Source> repeatable(std::shared_ptr<Source> source) {
    require(source != nullptr, "repeatable() needs a source");
    return std::make_shared<Repeatable>(std::move(source));
}

}  // namespace headrace
