#include "engine/graph/source_reader.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "data/batch/source_access.hpp"

namespace headrace {
namespace {

/// Takes a chunk's first `rows` rows, and the rejects before `line`, into a chunk with a checkpoint of its own.
ChunkInFlight cut_front(ChunkInFlight& whole, std::size_t rows, std::uint64_t line) {
    ChunkInFlight front = whole.envelope();
    if (front.checkpoint) front.checkpoint->offset = line;
    if (!whole.batches.empty()) {
        Batch& batch = whole.batches.front();
        front.batches.push_back(batch.slice(0, rows));
        batch = batch.slice(rows, batch.size() - rows);
    }
    const auto later = std::ranges::stable_partition(whole.rejects, [&](const Reject& row) { return row.line < line; });
    front.rejects.assign(std::move_iterator(whole.rejects.begin()), std::move_iterator(later.begin()));
    whole.rejects.erase(whole.rejects.begin(), later.begin());
    return front;
}

std::size_t rows_before(const ChunkInFlight& in_flight, std::uint64_t line) {
    if (in_flight.batches.empty()) return 0;
    const Batch& batch = in_flight.batches.front();
    return *std::ranges::partition_point(std::views::iota(std::size_t{0}, batch.size() + 1),
                                         [&](std::size_t row) { return row < batch.size() && batch.line(row) < line; });
}

}  // namespace

std::string split_prefix(std::size_t source_number) {
    return std::to_string(source_number) + '/';
}

SourceReader::SourceReader(Setup setup) : setup_(std::move(setup)) {
    SourceAccess::rewind(*setup_.node->source);
    for (const Checkpoint& checkpoint : setup_.ahead) {
        if (!checkpoint.counts_lines) boundaries_.emplace(checkpoint.split, checkpoint.offset);
    }
}

void SourceReader::feed(Lane& lane, const std::stop_token& stop) {
    const std::string& name = setup_.node->name;
    std::uint64_t rows_carried = 0;
    while (true) {
        std::unique_lock lock(mutex_);
        if (ended_ || stop.stop_requested()) return;
        ended_ = true;  // Stays so if the source throws.
        const Split split = in_node(name, [&] { return setup_.node->source->next_split(stop); });
        if (!split) return;
        ended_ = false;
        ChunkOrder order{.split = next_split_++};
        lock.unlock();

        lane.begin_split(order.split);
        while (std::optional<Chunk> chunk = in_node(name, [&] { return split(stop); })) {
            carry(lane, std::move(*chunk), order, rows_carried);
            ++order.chunk;
            if (stop.stop_requested()) return;
        }
        lane.end_split();
    }
}

/// Where, inside the chunk that ends at this checkpoint, some job's committed rows end.
std::vector<std::uint64_t> SourceReader::committed_lines(const Checkpoint& checkpoint) const {
    std::vector<std::uint64_t> lines;
    for (const SlotPool* pool : setup_.pools) {
        const auto stored = pool->done().find(checkpoint.split);
        if (stored != pool->done().end() && stored->second.offset < checkpoint.offset)
            lines.push_back(stored->second.offset);
    }
    std::ranges::sort(lines);
    return lines;
}

/// A job that is ahead can only take a chunk whole, so it would get some of its rows a second time.
void SourceReader::check_boundaries(const Chunk& chunk, const Checkpoint& end) {
    const std::scoped_lock lock(boundaries_mutex_);
    for (auto [each, last] = boundaries_.equal_range(end.split); each != last;) {
        if (each->second < end.offset && !end.counts_lines && !chunk.batches.empty()) {
            throw Error(Failure{.code = ErrorCode::input,
                                .message = "one sink is ahead of another, and its stored position is inside a chunk, "
                                           "so it would get some rows twice",
                                .remedy = "Run each sink alone until all have reached the same position.",
                                .node = setup_.node->name});
        }
        each = each->second <= end.offset ? boundaries_.erase(each) : std::next(each);
    }
}

/// A source may go back to the start of a range. An operator that has been restored has seen those rows.
void SourceReader::hand_over(Lane& lane, ChunkInFlight in_flight) const {
    const auto has_it = [&](const SlotPool* pool) { return pool->has(in_flight.checkpoint); };
    if (!setup_.rereads && std::ranges::all_of(setup_.pools, has_it)) in_flight.batches.clear();
    lane.carry(std::move(in_flight));
}

void SourceReader::carry(Lane& lane, Chunk chunk, ChunkOrder order, std::uint64_t& rows_carried) {
    for (Batch& batch : chunk.batches) {
        if (!batch.provenance().input.empty()) continue;
        Provenance origin = batch.provenance();
        origin.input = setup_.node->name;
        if (origin.first_line == 0) origin.first_line = rows_numbered_.fetch_add(batch.size()) + 1;
        batch = batch.with_provenance(std::move(origin));
    }
    if (chunk.checkpoint && !setup_.ahead.empty()) check_boundaries(chunk, *chunk.checkpoint);
    if (chunk.checkpoint) chunk.checkpoint->split.insert(0, split_prefix(setup_.number));
    const bool flush = chunk.checkpoint.has_value();
    ChunkInFlight in_flight{.batches = std::move(chunk.batches),
                            .rejects = std::move(chunk.rejects),
                            .source = setup_.number,
                            .order = order,
                            .checkpoint = std::move(chunk.checkpoint),
                            .flush = flush,
                            .commit = chunk.commit && flush,
                            .is_partial = chunk.is_partial,
                            .ack = Ack(std::move(chunk.on_outcome))};
    // One with a checkpoint is bound to arrive, and asking sooner would commit each that waits before it by itself.
    if (chunk.commit && !in_flight.commit) {
        for (SlotPool* pool : setup_.pools) pool->request_commit(setup_.number, order);
    }

    const bool divisible =
        in_flight.batches.size() <= 1 && (!in_flight.checkpoint || in_flight.checkpoint->counts_lines);
    if (divisible && in_flight.checkpoint) {
        for (const std::uint64_t line : committed_lines(*in_flight.checkpoint)) {
            hand_over(lane, cut_front(in_flight, rows_before(in_flight, line), line));
        }
    }
    // A chunk that the source wants committed stays whole.
    while (divisible && setup_.commit_every > 0 && !in_flight.batches.empty() && !chunk.commit) {
        const Batch& batch = in_flight.batches.front();
        const std::size_t room = setup_.commit_every - (rows_carried % setup_.commit_every);
        rows_carried += std::min(room, batch.size());
        if (batch.size() <= room) break;
        hand_over(lane, cut_front(in_flight, room, batch.line(room)));
    }
    hand_over(lane, std::move(in_flight));
    *setup_.bytes_read += chunk.bytes;
    *setup_.lines_skipped += chunk.lines_skipped;
}

}  // namespace headrace
