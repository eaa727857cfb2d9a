#include "kafka/running/topic_source.hpp"

#include "kafka/store/offset_store.hpp"

namespace kafka {
namespace {

using headrace::Chunk;
using std::chrono::milliseconds;
using std::chrono::steady_clock;

/// The window keeps them until they are committed.
constexpr std::size_t most_open_bytes = std::size_t{12} << 20;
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
    std::vector<MessageRun> pieces = parts_.reader->read(open_.pieces > 0 ? open_wait : idle_wait);
    if (!pieces.empty()) *parts_.last_read = steady_clock::now();
    parts_.uncommitted->add(std::move(pieces));
}

bool TopicSource::is_time_to_commit() const {
    if (open_.pieces == 0) return false;
    if (open_.messages >= stride() || open_.bytes >= most_open_bytes) return true;
    if (parts_.uncommitted->has_waiting()) return false;
    if (parts_.reader->halt()) return true;
    if (steady_clock::now() - last_handed_ > (searching_ ? longest_reach : longest_lull)) return true;
    // While one commit is under way, what arrives is gathered for the next.
    return !searching_ && parts_.uncommitted->pieces_in_flight() <= open_.pieces && parts_.reader->is_caught_up();
}

Chunk TopicSource::chunk_of(const MessageRun& piece) {
    Chunk chunk;
    if (piece.size() > 0) chunk.batches.push_back(piece.batch());
    chunk.checkpoint = OffsetStore::checkpoint_at(piece.end());
    chunk.on_outcome = [uncommitted = parts_.uncommitted, on_commit = parts_.on_commit](headrace::Outcome outcome) {
        if (outcome != headrace::Outcome::committed) return;
        uncommitted->committed();
        on_commit();
    };
    last_handed_ = steady_clock::now();
    ++open_.pieces;
    open_.messages += piece.size();
    open_.bytes += piece.bytes();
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
        if (const std::optional<MessageRun> piece = parts_.uncommitted->hand_over(stride() - open_.messages)) {
            Chunk chunk = chunk_of(*piece);
            return is_time_to_commit() ? with_commit(std::move(chunk)) : std::move(chunk);
        }
        if (is_time_to_commit()) return with_commit({});
        if (parts_.reader->halt()) break;
    }
    return std::nullopt;
}

}  // namespace kafka
