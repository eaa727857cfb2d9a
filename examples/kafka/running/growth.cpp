#include "kafka/running/growth.hpp"

#include <librdkafka/rdkafka.h>

#include <algorithm>

namespace kafka {
namespace {

/// Java's, librdkafka's and Sarama's. None of them looks at the topic.
constexpr std::array usual_partitioners{rd_kafka_msg_partitioner_murmur2, rd_kafka_msg_partitioner_consistent,
                                        rd_kafka_msg_partitioner_fnv1a};

}  // namespace

GrowthPoint::GrowthPoint(const Address& address, const Settings& settings, const std::vector<Place>& from, Offsets ends,
                         std::int32_t old_count, std::int32_t new_count)
    : offsets_(std::move(ends)), old_count_(old_count), new_count_(new_count) {
    // When the count is multiplied, a key either stays or goes to a new partition.
    if (new_count % old_count != 0 && from.size() > 1) reader_.emplace(address, settings, from, offsets_);
}

const Offsets* GrowthPoint::search(std::chrono::milliseconds time) {
    const auto deadline = std::chrono::steady_clock::now() + time;
    while (reader_ && std::chrono::steady_clock::now() < deadline) {
        for (const Piece& piece : reader_->read(std::chrono::milliseconds(20))) look_at(piece);
        // A partition that cannot be read is reported by its stream.
        if (reader_->has_reached_limits() || reader_->halt()) conclude();
    }
    return reader_ ? nullptr : &offsets_;
}

void GrowthPoint::look_at(const Piece& piece) {
    if (piece.size() == 0) return;
    const std::int32_t partition = piece.end().partition;
    const headrace::Batch messages = piece.batch();
    for (std::size_t i = 0; i < piece.size(); ++i) {
        const std::string_view key = messages.column(Piece::key).text(i);
        if (key.empty()) continue;
        ++keys_;
        for (std::size_t which = 0; which < partitioners; ++which) {
            const auto belongs = [&](std::int32_t count) {
                return usual_partitioners.at(which)(nullptr, key.data(), key.size(), count, nullptr, nullptr) ==
                       partition;
            };
            if (belongs(old_count_)) continue;
            Evidence& evidence = evidence_.at(which);
            evidence.first_moved.try_emplace(partition, piece.offset(i));
            if (!belongs(new_count_)) ++evidence.misfits;
        }
    }
}

void GrowthPoint::conclude() {
    reader_.reset();
    const Evidence& best = *std::ranges::min_element(evidence_, {}, &Evidence::misfits);
    // A few misfits come from a count in between, if the topic grew in two steps.
    if (best.misfits > keys_ / 4) return;
    for (const auto& [partition, offset] : best.first_moved) offsets_[partition] = offset;
}

}  // namespace kafka
