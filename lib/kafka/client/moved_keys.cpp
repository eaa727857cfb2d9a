#include "headrace/kafka/moved_keys.hpp"

#include <librdkafka/rdkafka.h>

#include <algorithm>
#include <limits>

namespace headrace::kafka {
namespace {

/// Java's, librdkafka's and Sarama's. None of them looks at the topic.
constexpr std::array usual_partitioners{rd_kafka_msg_partitioner_murmur2, rd_kafka_msg_partitioner_consistent,
                                        rd_kafka_msg_partitioner_fnv1a};
constexpr std::size_t sample_size = 200;
/// Past that, the keys with the lowest hashes stand for all.
constexpr std::size_t most_spans = 400'000;

}  // namespace

MovedKeySearch::MovedKeySearch(const Address& address, Offsets from, Offsets ends, bool known_to_have_grown)
    : from_(std::move(from)), ends_(std::move(ends)), known_to_have_grown_(known_to_have_grown) {
    std::vector<ReadPosition> places;
    for (const auto& [partition, offset] : from_) {
        if (offset >= ends_.at(partition)) continue;
        places.push_back({partition, offset});
        unfinished_[partition] = 0;
    }
    if (places.size() < 2) return;
    client_.emplace(address, Properties{{"fetch.wait.max.ms", "10"},
                                        {"fetch.queue.backoff.ms", "2"},
                                        {"max.partition.fetch.bytes", "32768"},
                                        {"receive.message.max.bytes", "1100000000"},
                                        {"queued.max.messages.kbytes", "4096"},
                                        {"queued.min.messages", "20000"}});
    client_->read_from(places);
}

bool MovedKeySearch::advance(std::chrono::milliseconds time) {
    const auto deadline = std::chrono::steady_clock::now() + time;
    while (client_ && std::chrono::steady_clock::now() < deadline) {
        client_->receive(time, sample_size, [this](const Delivery& delivery) { take(delivery); });
        const auto is_sampled = [](const auto& partition) { return partition.second >= sample_size; };
        if (may_have_grown() ? !unfinished_.empty() : !std::ranges::all_of(unfinished_, is_sampled)) continue;
        if (may_have_grown()) find_barrier();
        client_.reset();
        spans_.clear();
    }
    return !client_;
}

bool MovedKeySearch::may_have_grown() const {
    return known_to_have_grown_ || std::ranges::count(partitioner_fits_, true) == 0;
}

void MovedKeySearch::compare_with_partitioners(const Delivery& message) {
    for (std::size_t which = 0; which < usual_partitioners.size(); ++which) {
        const std::int32_t expected = usual_partitioners.at(which)(
            nullptr, message.key.data(), message.key.size(), static_cast<std::int32_t>(ends_.size()), nullptr, nullptr);
        if (expected != message.partition->number) partitioner_fits_.at(which) = false;
    }
}

void MovedKeySearch::take(const Delivery& delivery) {
    if (delivery.partition == nullptr) return;
    const Partition& partition = *delivery.partition;
    const auto count = unfinished_.find(partition);
    if (count == unfinished_.end()) return;
    ++count->second;
    // A partition that cannot be read is reported by the stream that loads it.
    const bool is_message = delivery.kind == Delivery::Kind::message;
    if (!is_message || delivery.offset + 1 >= ends_.at(partition)) unfinished_.erase(count);
    if (!is_message || delivery.key.empty()) return;
    if (!may_have_grown()) compare_with_partitioners(delivery);

    const std::size_t hash = std::hash<std::string_view>()(delivery.key);
    Span& span = spans_.try_emplace({hash, partition.number}, Span{.first_time = delivery.timestamp}).first->second;
    span.last_time = delivery.timestamp;
    span.last_offset = delivery.offset;
    if (spans_.size() > most_spans) spans_.erase(std::prev(spans_.end()));
}

void MovedKeySearch::find_barrier() {
    const auto each_move = [&](const auto& use) {
        for (const auto& [key, old] : spans_) {
            for (auto other = spans_.lower_bound({key.first, 0});
                 other != spans_.end() && other->first.first == key.first; ++other) {
                if (old.last_time < other->second.first_time) use(key.second, old, other->second.first_time);
            }
        }
    };
    std::int64_t first_move = std::numeric_limits<std::int64_t>::max();
    each_move([&](std::int32_t, const Span&, std::int64_t time) { first_move = std::min(first_move, time); });
    Offsets barrier;
    each_move([&](std::int32_t number, const Span& old, std::int64_t) {
        const Partition partition{from_.begin()->first.topic, number};
        if (old.last_time < first_move) barrier[partition] = std::max(barrier[partition], old.last_offset + 1);
    });
    if (barrier.empty() || !client_) return;

    // The keys that were not looked at, or that came back to their partition later, have older messages too.
    std::vector<Partition> partitions;
    for (const auto& [partition, offset] : from_) {
        if (partition <= barrier.rbegin()->first) partitions.push_back(partition);
    }
    const Offsets at_move = client_->first_since(partitions, first_move);
    for (const Partition& partition : partitions) {
        const std::int64_t limit = at_move.contains(partition) ? at_move.at(partition) : ends_.at(partition);
        barrier[partition] = std::max({barrier[partition], from_.at(partition), limit});
    }
    barrier_ = std::move(barrier);
}

}  // namespace headrace::kafka
