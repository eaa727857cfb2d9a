#include "kafka/source/ordered_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/waiting.hpp"
#include "headrace/kafka/moved_keys.hpp"

namespace headrace::kafka {

OrderedReader::OrderedReader(Address address, const Client& client, const Settings& settings, Start start, bool bounded)
    : address_(std::move(address)),
      client_(&client),
      settings_(&settings),
      bounded_(bounded),
      topic_(std::move(start.topic)),
      facts_{.id = std::move(start.topic_id)},
      places_(std::move(start.places)),
      ordered_partitions_(start.ordered_partitions) {
    look_at_topic();
}

bool OrderedReader::look_at_topic() {
    const TopicFacts now = client_->describe(topic_);
    looked_ = Clock::now();
    if (!facts_.id.empty() && now.id != facts_.id) {
        throw Error(ErrorCode::input, "it has been re-created, so the offsets that were reached mean nothing",
                    "Use another `label` to read it from its beginning.");
    }
    if (now.partitions <= facts_.partitions) return false;
    facts_ = now;
    if (bounded_) last_ends_ = client_->ends(chosen_partitions(*settings_, topic_, facts_));
    phase_ = Phase::before_barrier;
    barriers_passed_ = 0;
    reader_.reset();
    return true;
}

/// Empty once the partitions can be read in any order.
Offsets OrderedReader::next_limits(const Offsets& from, const Offsets& ends, const std::stop_token& stop) {
    if (ordered_partitions_ >= facts_.partitions || from.size() < 2 || phase_ != Phase::before_barrier) return {};
    MovedKeySearch search(address_, from, ends, ordered_partitions_ > 0);
    while (!search.advance(std::chrono::milliseconds(100))) {
        if (stop.stop_requested()) throw_cancelled();
    }
    const auto lies_ahead = [&](const auto& limit) { return from.at(limit.first) < limit.second; };
    if (search.has_barrier(barriers_passed_) && std::ranges::any_of(search.barrier(), lies_ahead)) {
        ++barriers_passed_;
        return search.barrier();
    }
    // The old partitions go first, for the sake of messages that have no key.
    phase_ = Phase::old_partitions;
    Offsets limits(ends.begin(), ends.lower_bound({topic_, ordered_partitions_}));
    return std::ranges::any_of(limits, lies_ahead) ? limits : Offsets();
}

void OrderedReader::begin_phase(const std::stop_token& stop) {
    const std::vector<Partition> partitions = chosen_partitions(*settings_, topic_, facts_);
    const Offsets ends = bounded_ ? last_ends_ : client_->ends(partitions);
    Offsets from = client_->oldest(partitions);
    for (const Partition& partition : partitions) {
        const ReadPosition& place = places_.try_emplace(partition, ReadPosition{partition}).first->second;
        if (place.offset < 0) continue;
        // A partition that is not read in this phase, or is at its end, would not show the loss.
        const bool is_cut_back =
            place.offset > ends.at(partition) && place.offset > client_->ends({&partition, 1}).at(partition);
        if (place.offset < from.at(partition) || is_cut_back)
            fail({.place = place, .out_of_range = true, .reason = {}});
        from[partition] = place.offset;
    }
    limits_ = next_limits(from, ends, stop);
    if (limits_.empty()) {
        phase_ = Phase::all;
        ordered_partitions_ = facts_.partitions;
        if (bounded_) limits_ = ends;
    }
    std::erase_if(limits_, [&](const auto& limit) { return from.at(limit.first) >= limit.second; });
    std::vector<ReadPosition> places;
    for (const Partition& partition : partitions) {
        if (limits_.contains(partition) || (phase_ == Phase::all && !bounded_)) places.push_back(places_.at(partition));
    }
    has_ended_ = places.empty();
    if (!has_ended_) reader_.emplace(address_, *settings_, places, limits_);
}

std::vector<MessageRun> OrderedReader::read(std::chrono::milliseconds wait, const std::stop_token& stop) {
    if (!reader_) begin_phase(stop);
    if (!reader_) return {};
    if (const std::optional<Reader::Halt>& halt = reader_->halt()) fail(*halt);
    std::vector<MessageRun> runs = reader_->read(wait);
    // If the topic has grown, what has been read may be newer than what waits for the same keys elsewhere.
    if ((!runs.empty() || Clock::now() - looked_ > std::chrono::seconds(1)) && look_at_topic()) return {};
    for (const MessageRun& run : runs) places_[run.ends().front().partition] = run.ends().front();
    const auto is_reached = [&](const auto& limit) { return places_.at(limit.first).offset >= limit.second; };
    if (!limits_.empty() && std::ranges::all_of(limits_, is_reached)) {
        reader_.reset();
        has_ended_ = phase_ == Phase::all;
    }
    return runs;
}

void OrderedReader::fail(const Reader::Halt& halt) const {
    if (!halt.out_of_range || halt.place.offset < 0)
        throw Error(ErrorCode::transient,
                    fmt::format("cannot read partition {}: {}", halt.place.partition.number, halt.reason));
    throw Error(ErrorCode::input,
                fmt::format("Kafka no longer has the offset {} of partition {}, so messages have been lost",
                            halt.place.offset, halt.place.partition.number),
                "Use another `label` to read what is left.");
}

}  // namespace headrace::kafka
