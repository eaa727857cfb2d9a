#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/error.hpp"
#include "headrace/log.hpp"
#include "headrace/schema.hpp"

namespace headrace {

/// How far one split has been read. It commits in the transaction that holds the rows before it.
struct Checkpoint {
    std::string split{};
    std::uint64_t offset = 0;  ///< Rises within the split.
    std::string state{};       ///< Whatever else the source needs in order to resume, as text.
    /// The rows so far are exactly those whose Batch::line() is below `offset`.
    /// That lets a job commit, and resume, in the middle of a chunk.
    bool counts_lines = false;
};

/// What became of a chunk, in every branch of the graph.
enum class Outcome { committed, not_committed, unknown };

/// What a source hands over at one time. A Batch converts to it.
struct Chunk {
    Chunk() = default;
    Chunk(Batch batch) { batches.push_back(std::move(batch)); }  // NOLINT(*-explicit-*)

    std::vector<Batch> batches;
    std::vector<Reject> rejects;  ///< Records that could not be read.
    std::optional<Checkpoint> checkpoint;
    std::uint64_t bytes = 0;          ///< Input used up, for progress.
    std::uint64_t lines_skipped = 0;  ///< Lines that are no rows, such as comments.
    bool commit = false;              ///< Commit this chunk and all before it now.
    bool is_partial = false;  ///< It ends inside a unit of work, so it commits only with the split's next chunk.
    /// Called once, from any of the graph's threads, possibly while the source is reading. Must not throw.
    /// A crash can skip the call: resume from the stored checkpoint, not from here.
    std::function<void(Outcome)> on_outcome;
};

/// A stretch of input that one lane reads from start to end: each call gives the next chunk, then nothing.
using Split = std::function<std::optional<Chunk>(std::stop_token)>;

/// Says what kind of values a text field has, as a sink will read them, from the parts of a sample.
using KindGuesser = std::function<Kind(const Field& field, std::span<const Column> sample)>;

/// Takes a decision for the run's report. Any thread may call it.
using DecisionLog = std::function<void(Decision)>;

/// Says, for each of a schema's fields, whether a sink has a use for its values. Any thread may call it.
using FieldFilter = std::function<std::vector<bool>(const Schema&)>;

class RejectRepair;

struct SourceContext {
    Log log{};
    std::stop_token stop{};  ///< For open() alone. Reading is given its own, which a retry renews.
    /// The columns that the sinks expect, where they know them. A file's header is recognised by these.
    Schema expected{};
    KindGuesser guess_kind{};        ///< Set if a sink may make columns: fill in Field::looks_like.
    bool wants_checkpoints = false;  ///< A job has a label, or commits along the way.
    bool wants_fingerprint = false;  ///< A job has a label.
    bool wants_rows = true;          ///< If not, every job's label is complete, and only the fingerprint is looked at.
    /// For each split, the last checkpoint that every job has committed. Go on from there.
    std::vector<Checkpoint> resume{};
    /// What only some of the jobs have committed. They drop whole chunks, so a chunk must end at each of these again,
    /// unless its checkpoint `counts_lines`. Otherwise the run fails.
    std::vector<Checkpoint> ahead{};
    /// An operator must see the committed rows again. If the source can give them, it says SourceInfo::rereads.
    bool wants_committed_rows = false;
    /// Whether these fields may all come as Field::binary. Set only if rows go straight to a sink that knows that form.
    std::function<bool(const Schema&)> takes_binary{};
    DecisionLog decided = [](const Decision&) {};
    /// A field that is not used need not be read, and its values may be absent. Set only if rows go straight to a sink.
    FieldFilter uses_fields{};
    /// An operator that follows may have state that it does not save, so no retry can go on from a checkpoint.
    bool has_unsaved_state = false;
    std::shared_ptr<RejectRepair> repair{};  ///< For the library's own use. Pass it on as it is.
};

struct SourceInfo {
    /// open() may be called again, and then reads the same rows again. Only such a run is retried.
    bool replayable = false;
    /// Identifies a bounded input's content. A label refuses another, and is complete once all of it is in.
    std::string fingerprint{};
    std::uint64_t bytes = 0;     ///< The input's size, if known.
    std::size_t max_splits = 0;  ///< If known. A small input then opens few slots.
    /// A replay has even the same splits and chunks. A run of which only some slots commit can then load the rest.
    bool repeats_chunks = false;
    bool rereads = false;  ///< It follows SourceContext::wants_committed_rows. The jobs drop what they have.
    /// Its rows exist nowhere else, so jobs without a `retry_count` of their own keep trying for this long.
    std::chrono::milliseconds retry_timeout{0};
};

/// Produces the rows that enter a Graph. Override next() or, to be read in parallel, next_split().
///
/// A Graph never calls one Source from two threads at once; only its splits run side by side.
/// Throwing fails the run. Transactions that have already committed stay committed.
class HEADRACE_API Source {
public:
    Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    /// What errors and logs call this node.
    [[nodiscard]] virtual std::string name() const { return "source"; }

    /// The fields of the first batch. Empty until open() if only the input can tell.
    [[nodiscard]] virtual Schema schema() const = 0;

    /// Called before any row is read, and again before each retry.
    virtual SourceInfo open(const SourceContext& /*context*/) { return {}; }

    /// Waits for the next chunk. Returns nothing once the input ends or `stop` is requested.
    [[nodiscard]] virtual std::optional<Chunk> next(std::stop_token stop);

    /// Hands out the input in order, one split a call, and then an empty function.
    /// Do here only what must be done in order, and leave the rest to the split.
    [[nodiscard]] virtual Split next_split(std::stop_token stop);

    /// Called once when the run ends, however it ends.
    virtual void close() noexcept {}

private:
    friend class SourceAccess;
    bool handed_out_ = false;
};

/// A split of one chunk, which `make` produces on the lane that reads it.
[[nodiscard]] HEADRACE_API Split split_of(std::function<Chunk()> make);

/// Lets a bounded source without checkpoints take a label. Under a label it is first read whole, into memory, to
/// identify its rows; their lines must rise from first to last. Without a label, nothing changes.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> repeatable(std::shared_ptr<Source> source);

struct ResendOptions {
    /// For how long the run keeps trying after a lost connection. With 0, nothing is kept or sent again.
    std::chrono::milliseconds retry_timeout = std::chrono::minutes(5);
    std::size_t memory_bytes = std::size_t{32} << 20;  ///< Further uncommitted rows wait in a temporary file.
};

/// Lets a run be retried although its source, which has no checkpoints, can be read only once. Rows are kept until
/// they have committed, and take one lane, so what has committed is always the start of the input. Under a label, or
/// before an operator with state that it does not save, nothing changes.
[[nodiscard]] HEADRACE_API std::shared_ptr<Source> resending(std::shared_ptr<Source> source,
                                                             ResendOptions options = {});

}  // namespace headrace
