#include "kafka/running/topic_source.hpp"

namespace kafka {
namespace {

using headrace::Chunk;
using std::chrono::milliseconds;
using std::chrono::steady_clock;

/// The window keeps them until they are committed.
constexpr std::size_t most_open_bytes = std::size_t{12} << 20;
/// Such a stream stands in for several connections, and each commit costs it some statements for every table.
constexpr std::size_t most_ordered_bytes = 4 * most_open_bytes;
/// For the rows of a snapshot that refer to each other.
constexpr std::size_t most_retried_bytes = std::size_t{96} << 20;
constexpr milliseconds idle_wait{50};
constexpr milliseconds open_wait{1};
/// More messages are known to exist, but do not come.
constexpr milliseconds longest_lull{50};
/// For the rest of a source transaction, whose first part breaks a deferred constraint.
constexpr milliseconds longest_reach{1000};

}  // namespace

std::size_t TopicSource::stride() const {
    const std::size_t stride = parts_.sizer->stride();
    return searching_ ? stride : std::min<std::size_t>(stride, parts_.settings->batch_size);
}

void TopicSource::read() {
    if (parts_.waits != nullptr && !searching_ && parts_.reader->is_caught_up() &&
        parts_.uncommitted->pieces_in_flight() == 0)
        parts_.waits->retry(parts_.uncommitted->first_line());
    std::vector<MessageRun> pieces = parts_.reader->read(open_.pieces > 0 ? open_wait : idle_wait);
    if (!pieces.empty()) *parts_.last_read = steady_clock::now();
    parts_.uncommitted->add(std::move(pieces));
}

bool TopicSource::is_time_to_commit() const {
    if (open_.pieces == 0) return false;
    const bool needs_room = parts_.waits != nullptr && parts_.waits->needs_large_batch();
    const std::size_t usual_bytes = parts_.waits != nullptr ? most_ordered_bytes : most_open_bytes;
    if (open_.messages >= stride() || open_.bytes >= (needs_room ? most_retried_bytes : usual_bytes)) return true;
    if (parts_.uncommitted->has_waiting()) return false;
    if (parts_.reader->halt()) return true;
    if (steady_clock::now() - last_handed_ > (searching_ ? longest_reach : longest_lull)) return true;
    // While one commit is under way, what arrives is gathered for the next.
    return !searching_ && parts_.uncommitted->pieces_in_flight() <= open_.pieces && parts_.reader->is_caught_up();
}

Chunk TopicSource::chunk_of(const UncommittedMessages::Piece& piece) {
    const MessageRun& run = piece.run;
    Chunk chunk;
    if (run.size() > 0)
        chunk.batches.push_back(run.batch().with_provenance({.input = name(), .first_line = piece.first_line}));
    chunk.checkpoint = parts_.offsets->checkpoint_after(run);
    chunk.on_outcome = [uncommitted = parts_.uncommitted, on_commit = parts_.on_commit](headrace::Outcome outcome) {
        if (outcome != headrace::Outcome::committed) return;
        uncommitted->committed();
        on_commit();
    };
    last_handed_ = steady_clock::now();
    ++open_.pieces;
    open_.messages += run.size();
    open_.bytes += run.bytes();
    return chunk;
}

Chunk TopicSource::with_commit(Chunk chunk) {
    const std::size_t messages = std::exchange(open_, {}).messages;
    if (searching_) {
        on_trial_ = messages;
    } else {
        parts_.sizer->committed(messages);
    }
    chunk.commit = true;
    return chunk;
}

std::optional<Chunk> TopicSource::next(std::stop_token stop) {
    if (on_trial_) {
        if (!parts_.uncommitted->wait_until_committed(stop)) return std::nullopt;
        parts_.sizer->committed(*std::exchange(on_trial_, std::nullopt));
        if (!parts_.sizer->is_searching()) return std::nullopt;
    }
    while (!stop.stop_requested()) {
        if (parts_.drain.stop_requested() && (!searching_ || open_.pieces == 0)) break;
        if (!parts_.uncommitted->has_waiting()) read();
        if (const auto piece = parts_.uncommitted->hand_over(stride() - open_.messages)) {
            Chunk chunk = chunk_of(*piece);
            return is_time_to_commit() ? with_commit(std::move(chunk)) : std::move(chunk);
        }
        if (is_time_to_commit()) return with_commit({});
        if (parts_.reader->halt()) break;
    }
    return std::nullopt;
}

}  // namespace kafka
