#include "headrace/kafka/merging_reader.hpp"

#include <algorithm>
#include <ranges>
#include <thread>

#include "headrace/kafka/fault.hpp"
#include "kafka/decoding/log_position.hpp"
#include "kafka/decoding/payload.hpp"

namespace headrace::kafka {
namespace {

constexpr std::size_t merged_bytes = std::size_t{1} << 20;
constexpr std::size_t merged_messages = 8192;
/// How much later a change may reach its partition than a newer one reaches another.
constexpr std::chrono::milliseconds settling_time{100};

}  // namespace

MergingReader::MergingReader(Address address, const Settings& settings, std::span<const ReadPosition> places,
                             std::shared_ptr<SchemaRegistry> registry, std::function<Offsets()> ends)
    : reader_(std::move(address), settings, places, {}, true),
      payloads_(std::make_unique<PayloadReader>(std::move(registry))),
      ends_(std::move(ends)) {
    for (const ReadPosition& place : places)
        queues_.push_back({place.partition, std::max<std::int64_t>(place.offset, 0)});
}

MergingReader::~MergingReader() = default;

MergingReader::Queue& MergingReader::queue_of(const Partition& partition) {
    return *std::ranges::find(queues_, partition, &Queue::partition);
}

SourcePosition MergingReader::position(const Delivery& message) {
    const SourcePosition sent{SourcePosition::Basis::timestamp,
                              static_cast<std::uint64_t>(std::max<std::int64_t>(message.timestamp, 0))};
    try {
        const Json* change = payloads_->object(message.value).row;
        return change != nullptr ? position_of(*change).value_or(sent) : sent;
    } catch (const BadMessage&) {
        // The decoder will say what is wrong with it.
        return sent;
    }
}

MergingReader::Entry MergingReader::entry_for(const std::shared_ptr<const MessageRun>& run, std::size_t index) {
    const Delivery message = run->message(index);
    newest_timestamp_ = std::max(newest_timestamp_, message.timestamp);
    return {.run = run, .index = index, .offset = message.offset, .position = position(message)};
}

void MergingReader::fill(Queue& queue) {
    std::optional<MessageRun> read = reader_.read_partition(static_cast<std::size_t>(&queue - queues_.data()));
    if (!read) return;
    const auto run = std::make_shared<const MessageRun>(std::move(*read));
    for (std::size_t index = 0; index < run->size(); ++index) queue.entries.push_back(entry_for(run, index));
    queue.read = run->ends().front().offset;
    if (run->size() == 0 || queue.entries.back().offset + 1 < queue.read) queue.entries.push_back({{}, 0, queue.read});
}

void MergingReader::take_back(const std::deque<MessageRun>& runs) {
    for (const MessageRun& given : runs | std::views::reverse) {
        const auto run = std::make_shared<const MessageRun>(given);
        for (const ReadPosition& end : run->ends()) {
            if (end.leader_epoch < 0) queue_of(end.partition).entries.push_front({{}, 0, end.offset});
        }
        std::map<const Partition*, Queue*> queues;
        for (std::size_t index = run->size(); index-- > 0;) {
            const Partition* partition = run->message(index).partition;
            Queue*& queue = queues[partition];
            if (queue == nullptr) queue = &queue_of(*partition);
            queue->entries.push_front(entry_for(run, index));
        }
    }
}

void MergingReader::hold(const Partition& partition) {
    Queue& queue = queue_of(partition);
    queue.is_held = true;
    queue.rank = ++holds_;
}

void MergingReader::release(const Partition& partition) {
    queue_of(partition).is_held = false;
}

bool MergingReader::has_logged_change() const {
    return std::ranges::any_of(queues_, [](const Queue& queue) {
        return !queue.entries.empty() && queue.entries.front().position.basis == SourcePosition::Basis::log;
    });
}

std::pair<MergingReader::Queue*, MergingReader::Stop> MergingReader::choose(MessageRun::Builder& out) {
    using Basis = SourcePosition::Basis;
    // What has only a timestamp holds nothing from the log up, and is not held up by it.
    const auto order_of = [](const Queue& queue) {
        const SourcePosition& place = queue.entries.front().position;
        return std::tuple(place.basis != Basis::timestamp, place, queue.rank);
    };
    Queue* first = nullptr;
    std::optional<SourcePosition> ceiling;
    for (Queue& queue : queues_) {
        while (queue.entries.empty() ? queue.read < queue.end : !queue.entries.front().run) {
            if (queue.entries.empty()) fill(queue);
            if (queue.entries.empty()) return {nullptr, Stop::fetching};
            if (queue.entries.front().run) break;
            out.extend_to(queue.partition, queue.entries.front().offset);
            queue.entries.pop_front();
        }
        if (queue.entries.empty()) continue;
        const SourcePosition& place = queue.entries.front().position;
        if (!queue.is_held) {
            if (first == nullptr || order_of(queue) < order_of(*first)) first = &queue;
        } else if (place.basis != Basis::timestamp) {
            ceiling = std::min(ceiling.value_or(place), place);
        }
    }
    if (first == nullptr) return {nullptr, Stop::empty};
    const SourcePosition& place = first->entries.front().position;
    return {ceiling && place.basis != Basis::timestamp && place > *ceiling ? nullptr : first, Stop::empty};
}

/// Returns whether the partitions' ends have moved on, so that the choice must be made again.
bool MergingReader::settle(const Queue& queue) {
    const auto seen = seen_ends_.find(queue.partition);
    const bool was_seen = seen != seen_ends_.end() && queue.entries.front().offset < seen->second;
    if (was_seen && std::chrono::steady_clock::now() - seen_at_ < settling_time) return false;
    Offsets ends = ends_();
    if (was_seen) {
        for (Queue& each : queues_) {
            each.settled = seen_ends_[each.partition];
            each.end = ends[each.partition];
        }
    }
    seen_ends_ = std::move(ends);
    seen_at_ = std::chrono::steady_clock::now();
    return was_seen;
}

MergingReader::Stop MergingReader::merge(MessageRun::Builder& out) {
    for (Queue& queue : queues_) {
        if (queue.entries.empty()) fill(queue);
    }
    while (out.bytes() < merged_bytes && out.size() < merged_messages) {
        const auto [queue, stop] = choose(out);
        if (queue == nullptr) return stop;
        const Entry& entry = queue->entries.front();
        if (entry.offset >= queue->settled) {
            if (!settle(*queue)) return Stop::settling;
            continue;
        }
        Delivery message = entry.run->message(entry.index);
        message.partition = &queue->partition;
        out.add(message);
        queue->entries.pop_front();
    }
    return Stop::full;
}

std::vector<MessageRun> MergingReader::read(std::chrono::milliseconds wait) {
    using std::chrono::milliseconds;
    const auto deadline = std::chrono::steady_clock::now() + wait;
    MessageRun::Builder out;
    for (bool may_wait = true; may_wait && !halt();) {
        (void)reader_.read({});
        const Stop stop = merge(out);
        is_caught_up_ = stop == Stop::empty || stop == Stop::settling;
        const auto now = std::chrono::steady_clock::now();
        may_wait = out.is_empty() && now < deadline;
        if (may_wait) std::this_thread::sleep_until(stop == Stop::empty ? deadline : now + milliseconds(1));
    }
    if (out.is_empty()) return {};
    return {std::move(out).finish()};
}

}  // namespace headrace::kafka
