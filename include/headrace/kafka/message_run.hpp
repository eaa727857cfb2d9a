#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "headrace/kafka/client.hpp"

#include "headrace/batch.hpp"

namespace headrace::kafka {

/// Messages that follow each other in one partition. There may be none, where it has only markers.
class MessageRun {
public:
    /// The columns of batch().
    enum Part : std::size_t { value, key, new_key, is_tombstone };

    class Builder;

    [[nodiscard]] std::size_t size() const { return size_; }
    /// Of memory, roughly.
    [[nodiscard]] std::size_t bytes() const;
    /// Where reading goes on after it.
    [[nodiscard]] const ReadPosition& end() const { return end_; }
    [[nodiscard]] std::int64_t offset(std::size_t message) const { return store_->offsets[first_ + message]; }
    /// How many of its messages lie before that offset.
    [[nodiscard]] std::size_t count_before(std::int64_t offset) const;

    /// Takes at least one message off its front, and leaves at least one.
    [[nodiscard]] MessageRun cut_front(std::size_t count);

    [[nodiscard]] static const Schema& schema();
    /// A message's line is its offset, and the input is its partition's number.
    [[nodiscard]] Batch batch() const;

private:
    struct Store {
        std::string text;
        std::vector<std::int64_t> offsets;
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
    ReadPosition end_;
};

class MessageRun::Builder {
public:
    explicit Builder(std::size_t expected_bytes = 0) { store_.text.reserve(expected_bytes); }

    void add(const Delivery& message);
    /// Moves the end past markers.
    void extend_to(const ReadPosition& end) { end_ = end; }
    [[nodiscard]] MessageRun finish() &&;

private:
    Store store_;
    ReadPosition end_;
};

}  // namespace headrace::kafka
