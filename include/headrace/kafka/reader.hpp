#pragma once

#include <chrono>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/kafka/client.hpp"
#include "headrace/kafka/message_run.hpp"
#include "headrace/kafka/settings.hpp"

namespace headrace::kafka {

/// Gives the messages of some partitions, in runs. Use it from one thread at a time.
class MessageReader {
public:
    /// Why it reads no further.
    struct Halt {
        ReadPosition place;  ///< Of the first message that could not be read.
        bool out_of_range = false;
        std::string reason;
    };

    MessageReader() = default;
    MessageReader(const MessageReader&) = delete;
    MessageReader& operator=(const MessageReader&) = delete;
    virtual ~MessageReader() = default;

    /// Whatever has arrived, or arrives within that time.
    [[nodiscard]] virtual std::vector<MessageRun> read(std::chrono::milliseconds wait) = 0;
    /// Whether it has given all that it can for now.
    [[nodiscard]] virtual bool is_caught_up() const = 0;
    [[nodiscard]] virtual const std::optional<Halt>& halt() const = 0;
};

/// Gives messages as they arrive, with no order between partitions. Each run is of one partition.
class Reader final : public MessageReader {
public:
    /// A partition that has an offset among the `limits` is read only up to there.
    /// If they are read `separately`, messages come from read_partition() alone, and read() only hears of failures.
    Reader(Address address, const Settings& settings, std::span<const ReadPosition> places, const Offsets& limits,
           bool separately = false);

    [[nodiscard]] std::vector<MessageRun> read(std::chrono::milliseconds wait) override;
    /// Some of what has arrived for one of the places.
    [[nodiscard]] std::optional<MessageRun> read_partition(std::size_t index);
    [[nodiscard]] bool is_caught_up() const override;
    [[nodiscard]] const std::optional<Halt>& halt() const override { return halt_; }

private:
    struct Progress {
        ReadPosition next;
        std::int64_t limit = std::numeric_limits<std::int64_t>::max();
        bool at_end = false;
        std::optional<MessageRun::Builder> gathered{};
    };

    void connect(std::uint64_t fetch_bytes);
    [[nodiscard]] bool has_reached_limits() const;
    void resize_fetches();
    void take(const Delivery& delivery);
    [[nodiscard]] std::optional<MessageRun> finish(Progress& partition);

    Address address_;
    std::uint64_t queue_size_;
    ReadOptions options_;
    std::unique_ptr<Client> client_;
    bool enlarged_ = false;
    std::chrono::steady_clock::time_point last_message_;
    std::size_t consume_batch_;
    std::vector<Progress> partitions_;
    std::size_t expected_bytes_ = 0;  ///< For the first run of a read, which under load is mostly the only one.
    std::size_t gathered_ = 0;
    std::size_t messages_ = 0;
    std::optional<Halt> halt_;
};

/// Those that the settings choose. Throws if they name one that the topic lacks.
[[nodiscard]] std::vector<Partition> chosen_partitions(const Settings& settings, const std::string& topic,
                                                       const TopicFacts& facts);

/// The key and the value of the message at that offset, if the partition still has it.
[[nodiscard]] std::optional<std::pair<std::string, std::string>> read_message(const Address& address,
                                                                              const ReadPosition& place);

}  // namespace headrace::kafka
