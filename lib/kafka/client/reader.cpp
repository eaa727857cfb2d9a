#include "headrace/kafka/reader.hpp"

#include <algorithm>

namespace headrace::kafka {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t piece_bytes = std::size_t{512} << 10;
constexpr std::size_t piece_messages = 8192;
/// librdkafka takes so much for each message that it holds, and does not count it.
constexpr std::uint64_t message_overhead = 400;
constexpr std::uint64_t most_fetched_ahead = 20'000;

// A fetch is unpacked whole, and may then be hundreds of times its size. So fetches start small, and grow once
// it is known how well the topic is compressed.
constexpr std::uint64_t first_fetch_bytes = 32 << 10;
constexpr std::uint64_t largest_fetch_bytes = 1 << 20;
constexpr std::uint64_t unpacked_fetch_bytes = 24 << 20;

}  // namespace

Reader::Reader(Address address, const Settings& settings, std::span<const ReadPosition> places, const Offsets& limits)
    : address_(std::move(address)),
      queue_size_(std::min(settings.queue_size, most_fetched_ahead)),
      with_new_keys_(settings.format == Format::debezium),
      consume_batch_(settings.consume_batch) {
    for (const ReadPosition& place : places) {
        Partition& partition = partitions_[place.partition] = {place.offset, place.leader_epoch};
        if (const auto limit = limits.find(place.partition); limit != limits.end()) partition.limit = limit->second;
    }
    connect(first_fetch_bytes);
}

void Reader::connect(std::uint64_t fetch_bytes) {
    client_ = std::make_unique<Client>(
        address_, Properties{{"fetch.wait.max.ms", "100"},
                             {"fetch.queue.backoff.ms", "2"},
                             {"fetch.error.backoff.ms", "100"},
                             {"fetch.max.bytes", std::to_string(fetch_bytes)},
                             {"receive.message.max.bytes", "1100000000"},
                             {"statistics.interval.ms", fetch_bytes == first_fetch_bytes ? "200" : "0"},
                             {"queued.max.messages.kbytes", "4096"},
                             {"queued.min.messages", std::to_string(queue_size_)}});
    std::vector<ReadPosition> places;
    for (const auto& [number, partition] : partitions_)
        places.push_back({number, partition.next, partition.leader_epoch});
    client_->read_from(places, with_new_keys_);
}

/// librdkafka takes the size only when a client is made.
void Reader::enlarge_fetches() {
    const Traffic traffic = client_->traffic();
    if (enlarged_ || halt_ || traffic.bytes < 4 * largest_fetch_bytes || is_caught_up()) return;
    const std::uint64_t expansion = 1 + ((traffic.bytes + (traffic.messages * message_overhead)) /
                                         std::max<std::uint64_t>(traffic.fetched_bytes, 1));
    const std::uint64_t fetch_bytes = std::min(unpacked_fetch_bytes / expansion, largest_fetch_bytes);
    enlarged_ = fetch_bytes >= 2 * first_fetch_bytes;
    if (enlarged_) connect(fetch_bytes);
}

void Reader::take(const Delivery& delivery) {
    using enum Delivery::Kind;
    const std::int32_t number = delivery.place.partition;
    // After a batch that it cannot unpack, librdkafka goes on with the next.
    if (halt_) return;
    const auto found = partitions_.find(number);
    if (delivery.kind == failure || delivery.kind == out_of_range || found == partitions_.end()) {
        const bool known = found != partitions_.end();
        halt_ = {.place = {number, known ? found->second.next : -1},
                 .out_of_range = known && delivery.kind == out_of_range,
                 .reason = std::string(delivery.value)};
        return;
    }
    Partition& partition = found->second;
    if (partition.next >= partition.limit) return;
    partition.at_end = delivery.kind == end;
    const bool is_past_limit = delivery.place.offset >= partition.limit;
    if (delivery.kind == message && delivery.place.offset >= partition.next && !is_past_limit) {
        builders_.try_emplace(number, std::exchange(expected_bytes_, 0)).first->second.add(delivery);
        partition.next = delivery.place.offset + 1;
        partition.leader_epoch = delivery.place.leader_epoch;
        gathered_ += delivery.value.size() + delivery.key.size();
        ++messages_;
    } else if (is_past_limit || (delivery.kind == end && delivery.place.offset > partition.next)) {
        // The markers may be of a later epoch than the last message, which would then pass for a truncation.
        partition.next = std::min(delivery.place.offset, partition.limit);
        builders_[number].extend_to({number, partition.next});
        partition.leader_epoch = -1;
    }
}

std::vector<MessageRun> Reader::read(milliseconds wait) {
    enlarge_fetches();
    expected_bytes_ = gathered_ + (gathered_ / 8);
    gathered_ = messages_ = 0;
    const std::function<void(const Delivery&)> take_one = [this](const Delivery& delivery) { take(delivery); };
    while (!halt_ && gathered_ < piece_bytes && messages_ < piece_messages) {
        if (client_->receive(std::exchange(wait, {}), consume_batch_, take_one) == 0 || has_reached_limits()) break;
    }
    std::vector<MessageRun> pieces;
    for (auto& [number, builder] : std::exchange(builders_, {})) pieces.push_back(std::move(builder).finish());
    return pieces;
}

bool Reader::is_caught_up() const {
    return std::ranges::all_of(partitions_, [&](const auto& entry) {
        const std::int64_t end = client_->known_end(entry.first);
        const Partition& partition = entry.second;
        return partition.at_end || partition.next >= partition.limit || (end >= 0 && partition.next >= end);
    });
}

bool Reader::has_reached_limits() const {
    return std::ranges::all_of(partitions_, [](const auto& entry) { return entry.second.next >= entry.second.limit; });
}

std::optional<std::pair<std::string, std::string>> read_message(const Address& address, const ReadPosition& place) {
    Client client(address, {{"receive.message.max.bytes", "1100000000"}, {"queued.min.messages", "1"}});
    if (place.partition >= client.describe().partitions) return std::nullopt;
    client.read_from({&place, 1});
    std::optional<std::pair<std::string, std::string>> found;
    bool answered = false;
    const auto take = [&](const Delivery& delivery) {
        answered = true;
        if (delivery.kind == Delivery::Kind::failure) throw Error(ErrorCode::transient, std::string(delivery.value));
        if (delivery.kind == Delivery::Kind::message && delivery.place.offset == place.offset)
            found.emplace(delivery.key, delivery.value);
    };
    // What is about the group, such as a missing right to it, may come first.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
    while (!answered) {  // NOLINT(bugprone-infinite-loop): `take` sets it
        if (std::chrono::steady_clock::now() > deadline)
            throw Error(ErrorCode::transient, "the broker did not send the message in time");
        client.receive(std::chrono::seconds(1), 1, take);
    }
    return found;
}

}  // namespace headrace::kafka
