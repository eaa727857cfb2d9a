#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "conformance/findings.hpp"
#include "headrace/conformance.hpp"
#include "headrace/graph.hpp"

namespace headrace {
namespace {

constexpr std::int64_t chunk_rows = 100;
constexpr std::int64_t load_chunks = 12;
constexpr std::int64_t load_rows = chunk_rows * load_chunks;

struct PlannedFailure : std::runtime_error {
    PlannedFailure() : std::runtime_error("the check has made the source fail") {}
};

/// Gives `load_rows` ids from `first` on, in three splits. It fails in the last one, if it is told to.
class NumberedRows final : public Source {
public:
    NumberedRows(std::int64_t first, bool fails) : first_(first), fails_(fails) {}

    [[nodiscard]] Schema schema() const override {
        return Schema({{"id", Kind::int64}, {"name", Kind::text}}, Match::by_name);
    }

    /// It leaves it to the job to drop the chunks that are committed.
    SourceInfo open(const SourceContext& /*context*/) override {
        splits_ = 0;
        return {.replayable = true, .fingerprint = fmt::format("rows from {}", first_)};
    }

    Split next_split(std::stop_token /*stop*/) override {
        constexpr std::int64_t split_chunks = load_chunks / 3;
        if (splits_ == 3) return {};
        return
            [this, split = splits_++, given = std::int64_t{0}](const std::stop_token&) mutable -> std::optional<Chunk> {
                if (given == split_chunks) return std::nullopt;
                if (fails_ && split == 2 && given == split_chunks - 1) throw PlannedFailure();
                BatchBuilder rows(schema());
                const std::int64_t start = first_ + (((split * split_chunks) + given) * chunk_rows);
                for (std::int64_t id = start; id < start + chunk_rows; ++id)
                    rows.append({id, fmt::format("row {}", id)});
                Chunk chunk(rows.finish());
                chunk.checkpoint = {.split = std::to_string(split), .offset = static_cast<std::uint64_t>(++given)};
                return chunk;
            };
    }

private:
    std::int64_t first_;
    bool fails_;
    std::int64_t splits_ = 0;
};

/// Runs loads into the destination. Each check has ids of its own, so that one fault is reported once.
class SinkTrial {
public:
    SinkTrial(const std::function<std::shared_ptr<Sink>()>& make, const std::function<std::vector<std::int64_t>()>& ids)
        : make_(&make), ids_(&ids) {}

    void use_new_ids() { first_ += load_rows; }

    [[nodiscard]] Report load(bool fails, const JobOptions& options) const {
        Graph graph;
        graph.from(std::make_shared<NumberedRows>(first_, fails)).to((*make_)(), options);
        try {
            return graph.run();
        } catch (const Error& error) {
            if (!fails || error.failure().message != PlannedFailure().what()) throw;
            return error.failure().report;
        }
    }

    /// What is wrong, unless the destination has so many of the current ids, each once.
    [[nodiscard]] std::string expect(std::uint64_t rows) const {
        std::vector<std::int64_t> ids = (*ids_)();
        std::erase_if(ids, [&](std::int64_t id) { return id < first_ || id >= first_ + load_rows; });
        std::ranges::sort(ids);
        if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end())
            return fmt::format("the id {} is there twice", *twice);
        return ids.size() == rows ? "" : fmt::format("{} rows are there in place of {}", ids.size(), rows);
    }

    /// The sink's open() is all that can tell.
    [[nodiscard]] bool keeps_positions(const std::string& label) const {
        const std::shared_ptr<Sink> sink = (*make_)();
        const Error unused(ErrorCode::cancelled, "the check only asked whether it keeps positions");
        const bool keeps = sink->open({.log = [](LogLevel, std::string_view) {}, .label = label}).keeps_positions;
        sink->close({.error = unused});
        return keeps;
    }

private:
    const std::function<std::shared_ptr<Sink>()>* make_;
    const std::function<std::vector<std::int64_t>()>* ids_;
    std::int64_t first_ = 1 - load_rows;
};

}  // namespace

std::vector<std::string> check_sink(const std::function<std::shared_ptr<Sink>()>& make,
                                    const std::function<std::vector<std::int64_t>()>& committed_ids) {
    std::vector<std::string> findings;
    SinkTrial trial(make, committed_ids);
    const auto check = [&](const char* promise, const std::function<std::string()>& run) {
        trial.use_new_ids();
        add_finding(findings, promise, run);
    };
    for (const std::size_t slots : {1U, 3U}) {
        check(slots == 1 ? "A load on one slot must commit each row once"
                         : "A load on several slots must commit each row once",
              [&] {
                  const Report report = trial.load(false, {.parallel = slots});
                  return report.rows_loaded == load_rows
                             ? trial.expect(load_rows)
                             : fmt::format("{} of {} count as loaded", report.rows_loaded, load_rows);
              });
    }
    check("A load that fails before its commit must leave no row", [&] {
        (void)trial.load(true, {.parallel = 3});
        return trial.expect(0);
    });
    check("A load that fails between commits must leave just the committed rows",
          [&] { return trial.expect(trial.load(true, {.parallel = 1, .commit_every = 3 * chunk_rows}).rows_loaded); });
    check("A load under a label must resume, and load each row once", [&]() -> std::string {
        const JobOptions labelled{.parallel = 1,
                                  .label = fmt::format("conformance {}", std::random_device()()),
                                  .commit_every = 3 * chunk_rows};
        if (!trial.keeps_positions(labelled.label)) return {};
        for (const bool fails : {true, false, false}) (void)trial.load(fails, labelled);
        return trial.expect(load_rows);
    });
    return findings;
}

}  // namespace headrace
