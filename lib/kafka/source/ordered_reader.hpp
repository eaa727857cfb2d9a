#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <stop_token>
#include <vector>

#include "headrace/kafka/reader.hpp"

namespace headrace::kafka {

/// Reads a topic's partitions so that each key's messages come in their order, also when the topic has gained
/// partitions and keys have moved. It does that in phases, each of which reads some partitions up to a limit.
/// Use it from one thread at a time.
class OrderedReader {
public:
    struct Start {
        std::string topic{};
        /// A partition that is not among these is read from its oldest message.
        std::map<Partition, ReadPosition> places{};
        std::string topic_id{};
        std::int32_t ordered_partitions = 0;  ///< As in PartitionState.
    };

    /// The client and the settings must outlive it. If it is `bounded`, it ends where the topic ends now.
    OrderedReader(Address address, const Client& client, const Settings& settings, Start start, bool bounded);

    /// What arrives within that time. Throws if messages have been lost, or the topic is another.
    [[nodiscard]] std::vector<MessageRun> read(std::chrono::milliseconds wait, const std::stop_token& stop);
    [[nodiscard]] bool has_ended() const { return has_ended_; }
    [[nodiscard]] bool is_caught_up() const { return !reader_ || reader_->is_caught_up(); }
    [[nodiscard]] std::int32_t ordered_partitions() const { return ordered_partitions_; }
    [[nodiscard]] std::int32_t partitions() const { return facts_.partitions; }

private:
    enum class Phase { before_barrier, old_partitions, all };

    /// Returns whether the topic has gained partitions.
    bool look_at_topic();
    void begin_phase(const std::stop_token& stop);
    [[nodiscard]] Offsets next_limits(const Offsets& from, const Offsets& ends, const std::stop_token& stop);
    [[noreturn]] void fail(const Reader::Halt& halt) const;

    Address address_;
    const Client* client_;
    const Settings* settings_;
    bool bounded_;
    std::string topic_;
    TopicFacts facts_;
    std::chrono::steady_clock::time_point looked_;
    std::map<Partition, ReadPosition> places_;
    std::int32_t ordered_partitions_;
    Offsets last_ends_;  ///< Where a bounded read ends.
    Phase phase_ = Phase::before_barrier;
    int barriers_passed_ = 0;
    Offsets limits_;
    std::optional<Reader> reader_;
    bool has_ended_ = false;
};

}  // namespace headrace::kafka
