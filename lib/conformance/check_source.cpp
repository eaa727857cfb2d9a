#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "conformance/findings.hpp"
#include "data/batch/cells.hpp"
#include "headrace/conformance.hpp"
#include "headrace/graph.hpp"

namespace headrace {
namespace {

using Rows = std::multiset<std::string>;

/// What a destination in memory has committed. Its sinks' slots lock it.
struct Recording {
    std::mutex mutex;
    Rows rows;
    std::map<std::string, Checkpoint> positions;
    std::string fingerprint;
    /// Set if the commit with this number, from 0, is to fail with that code.
    std::optional<std::pair<std::size_t, ErrorCode>> failure;
    std::size_t commits = 0;
};

class RecordingSlot final : public Slot {
public:
    explicit RecordingSlot(Recording& recording) : recording_(&recording) {}

    void write(const Batch& batch) override {
        for (std::size_t row = 0; row < batch.size(); ++row) {
            const int operation = batch.changes() != nullptr ? static_cast<int>(batch.changes()->operations[row]) : -1;
            std::string text = fmt::format("{} {}", batch.target(), operation);
            for (const Column& column : batch.columns()) text += ' ' + cell_json(column, row);
            rows_.insert(std::move(text));
        }
    }

    void store(std::span<const Checkpoint> checkpoints) override {
        positions_.assign(checkpoints.begin(), checkpoints.end());
    }

    void commit() override {
        const std::scoped_lock lock(recording_->mutex);
        if (const auto failure = recording_->failure; failure && failure->first == recording_->commits) {
            recording_->failure.reset();
            throw Error(failure->second, "the check has made this commit fail");
        }
        ++recording_->commits;
        recording_->rows.merge(rows_);
        for (const Checkpoint& checkpoint : std::exchange(positions_, {}))
            recording_->positions[checkpoint.split] = checkpoint;
    }

    void abort() noexcept override {
        rows_.clear();
        positions_.clear();
    }

private:
    Recording* recording_;
    Rows rows_;
    std::vector<Checkpoint> positions_;
};

class RecordingSink final : public Sink {
public:
    explicit RecordingSink(Recording& recording) : recording_(&recording) {}

    SinkInfo open(const SinkContext& /*context*/) override {
        SinkInfo info{.keeps_positions = true, .fingerprint = recording_->fingerprint};
        for (const auto& [split, checkpoint] : recording_->positions) info.stored.push_back(checkpoint);
        return info;
    }

    SlotRules plan(const PlanContext& context) override {
        recording_->fingerprint = context.fingerprint;
        return {};
    }

    [[nodiscard]] std::unique_ptr<Slot> make_slot(SlotContext /*context*/) override {
        return std::make_unique<RecordingSlot>(*recording_);
    }

private:
    Recording* recording_;
};

void record(std::shared_ptr<Source> source, Recording& into, JobOptions options) {
    options.max_errors = ~std::uint64_t{0};
    Graph graph;
    graph.from(std::move(source)).to(std::make_shared<RecordingSink>(into), std::move(options));
    graph.run();
}

std::string difference(const Rows& found, const Rows& wanted) {
    std::vector<std::string> lost;
    std::vector<std::string> extra;
    std::ranges::set_difference(wanted, found, std::back_inserter(lost));
    std::ranges::set_difference(found, wanted, std::back_inserter(extra));
    return lost.empty() && extra.empty()
               ? ""
               : fmt::format("{} rows were missing, and {} were too many", lost.size(), extra.size());
}

/// What reading a source directly shows, as a job with a label would ask for it.
struct Traits {
    bool is_replayable = false;
    bool has_checkpoints = false;
    std::string fault;
};

Traits traits_of(Source& source) {
    const Log ignore = [](LogLevel, std::string_view) {};
    Traits traits;
    try {
        traits.is_replayable =
            source.open({.log = ignore, .wants_checkpoints = true, .wants_fingerprint = true}).replayable;
    } catch (const Error& error) {
        // A source may refuse labels.
        if (error.code() != ErrorCode::usage) throw;
        traits.is_replayable = source.open({.log = ignore}).replayable;
    }
    std::map<std::string, std::uint64_t> offsets;
    bool lacks_some = false;
    while (const Split split = source.next_split({})) {
        while (const std::optional<Chunk> chunk = split({})) {
            const bool has_rows =
                std::ranges::any_of(chunk->batches, [](const Batch& batch) { return batch.size() > 0; });
            const std::optional<Checkpoint>& checkpoint = chunk->checkpoint;
            lacks_some |= has_rows && !checkpoint;
            if (!checkpoint) continue;
            const auto [last, is_first] = offsets.try_emplace(checkpoint->split, checkpoint->offset);
            if (!is_first && (checkpoint->offset < last->second || (has_rows && checkpoint->offset == last->second)))
                traits.fault =
                    fmt::format("{} follows {} in the split {:?}", checkpoint->offset, last->second, checkpoint->split);
            last->second = checkpoint->offset;
        }
    }
    source.close();
    traits.has_checkpoints = !offsets.empty();
    if (traits.has_checkpoints && lacks_some) traits.fault = "some rows come with none";
    return traits;
}

}  // namespace

std::vector<std::string> check_source(const std::function<std::shared_ptr<Source>()>& make) {
    std::vector<std::string> findings;
    Recording whole;
    add_finding(findings, "The source must give some rows", [&] {
        record(make(), whole, {.parallel = 1});
        return whole.rows.empty() ? "it gave none" : "";
    });
    if (!findings.empty()) return findings;

    add_finding(findings, "Several lanes must get the same rows as one", [&] {
        Recording again;
        record(make(), again, {.parallel = 4});
        return difference(again.rows, whole.rows);
    });
    Traits traits;
    add_finding(findings, "Checkpoints must come with all rows or none, and rise within their split",
                [&] { return (traits = traits_of(*make())).fault; });
    if (traits.is_replayable) {
        add_finding(findings, "A replayable source must give the same rows after a retry", [&] {
            Recording retried;
            retried.failure = {0, ErrorCode::transient};
            record(make(), retried, {.parallel = 1});
            return difference(retried.rows, whole.rows);
        });
    }
    if (!traits.has_checkpoints) return findings;
    const JobOptions labelled{.parallel = 1, .label = "conformance", .commit_every = (whole.rows.size() / 5) + 1};
    for (const std::size_t commits : {1U, 3U, 1000U}) {
        add_finding(findings, fmt::format("A run that resumes after up to {} commits must load just the rest", commits),
                    [&] {
                        Recording resumed;
                        resumed.failure = {commits, ErrorCode::destination};
                        try {
                            record(make(), resumed, labelled);
                        } catch (const Error&) {
                            if (resumed.failure) throw;
                        }
                        resumed.failure.reset();
                        record(make(), resumed, labelled);
                        return difference(resumed.rows, whole.rows);
                    });
    }
    return findings;
}

}  // namespace headrace
