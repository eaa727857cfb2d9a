#include "engine/graph/exchange.hpp"

#include <utility>

#include "base/waiting.hpp"
#include "engine/job/control.hpp"

namespace headrace {
namespace {

constexpr std::size_t queue_length = 8;

}  // namespace

Exchange::Exchange(std::string node, std::size_t partitions, Hash hash, std::stop_token stop)
    : node_(std::move(node)), hash_(std::move(hash)), stop_(std::move(stop)), queues_(partitions) {}

std::vector<ChunkInFlight> Exchange::divide(ChunkInFlight chunk) const {
    std::vector<ChunkInFlight> parts;
    if (queues_.size() == 1) {
        parts.push_back(std::move(chunk));
        return parts;
    }
    // No one transaction will hold all of the checkpoint's rows.
    chunk.checkpoint.reset();
    for (std::size_t i = 0; i < queues_.size(); ++i) parts.push_back(chunk.envelope());
    chunk.ack.settle(Outcome::committed);
    parts.front().rejects = std::move(chunk.rejects);
    parts.front().skipped = chunk.skipped;
    parts.front().onward = std::move(chunk.onward);
    for (const Batch& batch : chunk.batches) {
        std::vector<std::uint64_t> hashes(batch.size());
        in_node(node_, [&] { hash_(batch, hashes); });
        std::vector<std::vector<std::uint32_t>> rows(parts.size());
        for (std::uint32_t row = 0; row < hashes.size(); ++row) rows[hashes[row] % parts.size()].push_back(row);
        for (std::size_t i = 0; i < parts.size(); ++i) {
            if (!rows[i].empty()) parts[i].batches.push_back(batch.take(rows[i]));
        }
    }
    return parts;
}

void Exchange::deliver(Sender& from, ChunkInFlight chunk) {
    std::vector<ChunkInFlight> parts = divide(std::move(chunk));
    std::unique_lock lock(mutex_);
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (!parts[i].has_rows() && !parts[i].flush && !parts[i].ack) continue;
        const bool ready = changed_.wait(lock, stop_, [&] {
            return (!from.split || turns_[from.stage].next == *from.split) && queues_[i].size() < queue_length;
        });
        if (!ready) throw_cancelled();
        queues_[i].push_back(std::move(parts[i]));
        changed_.notify_all();
    }
}

void Exchange::end_split(const Sender& from) {
    const std::scoped_lock lock(mutex_);
    Turn& turn = turns_[from.stage];
    turn.ended_early.insert(from.split.value_or(0));
    while (turn.ended_early.erase(turn.next) > 0) ++turn.next;
    changed_.notify_all();
}

void Exchange::end_stage() {
    const std::scoped_lock lock(mutex_);
    --open_stages_;
    changed_.notify_all();
}

std::optional<ChunkInFlight> Exchange::take(std::size_t partition) {
    std::deque<ChunkInFlight>& queue = queues_[partition];
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop_, [&] { return !queue.empty() || open_stages_ == 0; });
    if (queue.empty()) return std::nullopt;
    ChunkInFlight chunk = std::move(queue.front());
    queue.pop_front();
    changed_.notify_all();
    return chunk;
}

}  // namespace headrace
