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

/// Reads some partitions in pieces.
class Reader {
public:
    /// Why it reads no further.
    struct Halt {
        ReadPosition place;  ///< Of the first message that could not be read.
        bool out_of_range = false;
        std::string reason;
    };

    /// A partition that has an offset among the `limits` is read only up to there.
    Reader(Address address, const Settings& settings, std::span<const ReadPosition> places, const Offsets& limits);

    /// Whatever has arrived, or arrives within that time; at most one piece of each partition.
    [[nodiscard]] std::vector<MessageRun> read(std::chrono::milliseconds wait);
    /// Whether it has read all that the brokers are known to have.
    [[nodiscard]] bool is_caught_up() const;
    [[nodiscard]] const std::optional<Halt>& halt() const { return halt_; }

private:
    struct Partition {
        std::int64_t next = -1;
        std::int32_t leader_epoch = -1;
        std::int64_t limit = std::numeric_limits<std::int64_t>::max();
        bool at_end = false;
    };

    void connect(std::uint64_t fetch_bytes);
    [[nodiscard]] bool has_reached_limits() const;
    void enlarge_fetches();
    void take(const Delivery& delivery);

    Address address_;
    std::uint64_t queue_size_;
    bool with_new_keys_;
    std::unique_ptr<Client> client_;
    bool enlarged_ = false;
    std::size_t consume_batch_;
    std::map<std::int32_t, Partition> partitions_;
    std::map<std::int32_t, MessageRun::Builder> builders_;
    std::size_t expected_bytes_ = 0;  ///< For the first piece of a read, which under load is mostly the only one.
    std::size_t gathered_ = 0;
    std::size_t messages_ = 0;
    std::optional<Halt> halt_;
};

/// The key and the value of the message at that offset, if the partition still has it.
[[nodiscard]] std::optional<std::pair<std::string, std::string>> read_message(const Address& address,
                                                                              const ReadPosition& place);

}  // namespace headrace::kafka
