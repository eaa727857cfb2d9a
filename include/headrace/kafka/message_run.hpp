#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "headrace/kafka/client.hpp"

#include "headrace/batch.hpp"

namespace headrace::kafka {

/// Messages of one or more partitions, those of each in their order. There may be none, where a partition has only
/// markers. Copies share the messages.
class MessageRun {
public:
    /// The columns of batch().
    enum Part : std::size_t { value, key, new_key, is_tombstone, topic_name, partition_number, message_offset };

    class Builder;

    [[nodiscard]] std::size_t size() const { return size_; }
    /// Of memory, roughly.
    [[nodiscard]] std::size_t bytes() const;
    /// Where reading goes on after it, in each of its partitions.
    [[nodiscard]] const std::vector<ReadPosition>& ends() const { return ends_; }
    /// Its texts last as long as the run does.
    [[nodiscard]] Delivery message(std::size_t index) const;
    /// For a run of one partition: how many of its messages lie before that offset.
    [[nodiscard]] std::size_t count_before(std::int64_t offset) const;
    /// Takes at least one message off its front, and leaves at least one.
    [[nodiscard]] MessageRun cut_front(std::size_t count);

    [[nodiscard]] static const Schema& schema();
    /// A message's line is its offset. A run of several partitions must be given lines that rise.
    [[nodiscard]] Batch batch() const;

private:
    struct Store {
        std::string text;
        std::vector<Partition> partitions;
        std::vector<std::uint32_t> origins;  ///< Indexes into `partitions`.
        std::vector<std::int64_t> offsets;
        std::vector<std::int64_t> timestamps;
        std::vector<std::int32_t> leader_epochs;
        std::vector<std::int16_t> tombstones;
        /// Where each part begins in the text. It ends where the next one begins.
        std::vector<std::uint32_t> values;
        std::vector<std::uint32_t> keys;
        std::vector<std::uint32_t> new_keys;
    };

    std::shared_ptr<const Store> store_;
    std::size_t first_ = 0;
    std::size_t size_ = 0;
    std::vector<ReadPosition> ends_;
};

/// It tells partitions apart by their addresses, so one partition must always be given by the same object.
class MessageRun::Builder {
public:
    explicit Builder(std::size_t expected_bytes = 0) { store_.text.reserve(expected_bytes); }

    void add(const Delivery& message);
    /// Moves a partition's end past markers.
    void extend_to(const Partition& partition, std::int64_t offset);
    [[nodiscard]] bool is_empty() const { return ends_.empty(); }
    [[nodiscard]] std::size_t size() const { return store_.offsets.size(); }
    [[nodiscard]] std::size_t bytes() const { return store_.text.size(); }
    [[nodiscard]] MessageRun finish() &&;

private:
    [[nodiscard]] std::uint32_t origin_of(const Partition& partition);

    Store store_;
    std::vector<const Partition*> known_;
    std::vector<ReadPosition> ends_;
};

}  // namespace headrace::kafka
