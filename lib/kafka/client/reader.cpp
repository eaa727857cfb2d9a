#include "headrace/kafka/reader.hpp"

#include <fmt/format.h>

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
constexpr std::uint64_t queued_kilobytes = 4096;

// Partitions that are read separately share the memory, down to these sizes.
constexpr std::uint64_t least_partition_fetch_bytes = 8 << 10;
constexpr std::uint64_t separately_queued_kilobytes = 16 << 10;
constexpr std::uint64_t least_queued_kilobytes = 64;
constexpr std::size_t separate_run_messages = 256;
/// After that long without a message, the quick fetches that a backlog needs only cost CPU.
constexpr std::chrono::seconds calm_period{10};

}  // namespace

Reader::Reader(Address address, const Settings& settings, std::span<const ReadPosition> places, const Offsets& limits,
               bool separately)
    : address_(std::move(address)),
      queue_size_(std::min(settings.queue_size, most_fetched_ahead)),
      options_{.with_new_keys = settings.is_debezium() || settings.format == Format::automatic,
               .separately = separately},
      consume_batch_(settings.consume_batch) {
    for (const ReadPosition& place : places) {
        Progress& partition = partitions_.emplace_back(place);
        if (const auto limit = limits.find(place.partition); limit != limits.end()) partition.limit = limit->second;
    }
    connect(first_fetch_bytes);
}

void Reader::connect(std::uint64_t fetch_bytes) {
    enlarged_ = fetch_bytes > first_fetch_bytes;
    // The broker answers as soon as a message comes, so the wait matters only to a partition that joins the fetch.
    Properties tuning{{"fetch.wait.max.ms", "100"},
                      {"fetch.queue.backoff.ms", "2"},
                      {"fetch.error.backoff.ms", "100"},
                      {"fetch.max.bytes", std::to_string(fetch_bytes)},
                      {"receive.message.max.bytes", "1100000000"},
                      {"queued.max.messages.kbytes", std::to_string(queued_kilobytes)},
                      {"queued.min.messages", std::to_string(queue_size_)}};
    if (options_.separately) {
        const auto share = [&](std::uint64_t all, std::uint64_t least) {
            return std::to_string(std::max(all / partitions_.size(), least));
        };
        tuning["max.partition.fetch.bytes"] = share(fetch_bytes, least_partition_fetch_bytes);
        tuning["queued.max.messages.kbytes"] = share(separately_queued_kilobytes, least_queued_kilobytes);
        tuning["queued.min.messages"] = share(2 * queue_size_, separate_run_messages);
        if (enlarged_) tuning["fetch.wait.max.ms"] = "2";
    }
    // Statistics take time for each partition, and only a backlog has a use for them.
    if (!enlarged_) tuning["statistics.interval.ms"] = std::to_string(200 + (10 * partitions_.size()));
    client_ = std::make_unique<Client>(address_, tuning);
    std::vector<ReadPosition> places;
    for (const Progress& partition : partitions_) places.push_back(partition.next);
    client_->read_from(places, options_);
    last_message_ = std::chrono::steady_clock::now();
}

/// librdkafka takes the size only when a client is made.
void Reader::resize_fetches() {
    if (halt_) return;
    if (enlarged_) {
        if (options_.separately && std::chrono::steady_clock::now() - last_message_ > calm_period)
            connect(first_fetch_bytes);
        return;
    }
    const Traffic traffic = client_->traffic();
    if (traffic.bytes < (options_.separately ? 1 : 4) * largest_fetch_bytes || is_caught_up()) return;
    const std::uint64_t expansion = 1 + ((traffic.bytes + (traffic.messages * message_overhead)) /
                                         std::max<std::uint64_t>(traffic.fetched_bytes, 1));
    const std::uint64_t fetch_bytes = std::min(unpacked_fetch_bytes / expansion, largest_fetch_bytes);
    if (fetch_bytes >= 2 * first_fetch_bytes) connect(fetch_bytes);
}

void Reader::take(const Delivery& delivery) {
    using enum Delivery::Kind;
    // After a batch that it cannot unpack, librdkafka goes on with the next.
    if (halt_) return;
    if (delivery.kind == failure || delivery.kind == out_of_range) {
        halt_ = {.place = delivery.partition != nullptr ? partitions_[delivery.index].next : ReadPosition(),
                 .out_of_range = delivery.kind == out_of_range,
                 .reason = std::string(delivery.value)};
        return;
    }
    Progress& partition = partitions_[delivery.index];
    ReadPosition& next = partition.next;
    if (next.offset >= partition.limit) return;
    partition.at_end = delivery.kind == end;
    const bool is_past_limit = delivery.offset >= partition.limit;
    if (delivery.kind == message && delivery.offset >= next.offset && !is_past_limit) {
        if (!partition.gathered) partition.gathered.emplace(std::exchange(expected_bytes_, 0));
        partition.gathered->add(delivery);
        next.offset = delivery.offset + 1;
        next.leader_epoch = delivery.leader_epoch;
        gathered_ += delivery.value.size() + delivery.key.size();
        ++messages_;
    } else if (is_past_limit || (delivery.kind == end && delivery.offset > next.offset)) {
        // The markers may be of a later epoch than the last message, which would then pass for a truncation.
        next.offset = std::min(delivery.offset, partition.limit);
        next.leader_epoch = -1;
        if (!partition.gathered) partition.gathered.emplace();
        partition.gathered->extend_to(*delivery.partition, next.offset);
    }
}

std::optional<MessageRun> Reader::finish(Progress& partition) {
    std::optional<MessageRun::Builder> gathered = std::exchange(partition.gathered, std::nullopt);
    if (!gathered) return std::nullopt;
    last_message_ = std::chrono::steady_clock::now();
    return std::move(*gathered).finish();
}

std::vector<MessageRun> Reader::read(milliseconds wait) {
    resize_fetches();
    expected_bytes_ = options_.separately ? 0 : gathered_ + (gathered_ / 8);
    gathered_ = messages_ = 0;
    const Client::Take take_one = [this](const Delivery& delivery) { take(delivery); };
    while (!halt_ && gathered_ < piece_bytes && messages_ < piece_messages) {
        if (client_->receive(std::exchange(wait, {}), consume_batch_, take_one) == 0 || has_reached_limits()) break;
    }
    std::vector<MessageRun> runs;
    for (Progress& partition : partitions_) {
        if (std::optional<MessageRun> run = finish(partition)) runs.push_back(std::move(*run));
    }
    return runs;
}

std::optional<MessageRun> Reader::read_partition(std::size_t index) {
    client_->receive_from(index, separate_run_messages, [this](const Delivery& delivery) { take(delivery); });
    return finish(partitions_[index]);
}

bool Reader::is_caught_up() const {
    return std::ranges::all_of(partitions_, [&](const Progress& partition) {
        if (partition.at_end || partition.next.offset >= partition.limit) return true;
        const std::int64_t end = client_->known_end(partition.next.partition);
        return end >= 0 && partition.next.offset >= end;
    });
}

bool Reader::has_reached_limits() const {
    return std::ranges::all_of(partitions_, [](const Progress& each) { return each.next.offset >= each.limit; });
}

std::vector<Partition> chosen_partitions(const Settings& settings, const std::string& topic, const TopicFacts& facts) {
    for (const std::int32_t number : settings.partitions) {
        if (number >= facts.partitions)
            throw Error(ErrorCode::input, fmt::format("the topic {} has no partition {}", topic, number));
    }
    std::vector<Partition> chosen;
    for (std::int32_t number = 0; number < facts.partitions; ++number) {
        if (settings.partitions.empty() || std::ranges::count(settings.partitions, number) > 0)
            chosen.push_back({topic, number});
    }
    return chosen;
}

std::optional<std::pair<std::string, std::string>> read_message(const Address& address, const ReadPosition& place) {
    Client client(address, {{"receive.message.max.bytes", "1100000000"}, {"queued.min.messages", "1"}});
    if (place.partition.number >= client.describe(place.partition.topic).partitions) return std::nullopt;
    client.read_from({&place, 1});
    std::optional<std::pair<std::string, std::string>> found;
    bool answered = false;
    const auto take = [&](const Delivery& delivery) {
        answered = true;
        if (delivery.kind == Delivery::Kind::failure) throw Error(ErrorCode::transient, std::string(delivery.value));
        if (delivery.kind == Delivery::Kind::message && delivery.offset == place.offset)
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
