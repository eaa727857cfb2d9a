#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::kafka {

/// librdkafka's own, by name.
using Properties = std::map<std::string, std::string>;

/// Where a topic is, and how to get at it.
struct Address {
    std::string brokers{};
    std::string topic{};
    std::string group{};
    Properties properties{};
};

struct TopicFacts {
    std::string id{};  ///< Empty before Kafka 2.8.
    std::int32_t partitions = 0;
};

/// By partition.
using Offsets = std::map<std::int32_t, std::int64_t>;

/// Where reading goes on.
struct ReadPosition {
    std::int32_t partition = 0;
    std::int64_t offset = -1;  ///< Negative is the oldest message.
    std::int32_t leader_epoch = -1;
};

struct Delivery {
    enum class Kind { message, end, out_of_range, failure };

    Kind kind = Kind::message;
    ReadPosition place{};      ///< Of the message, or of the partition's end.
    std::string_view value{};  ///< Of a failure, its reason.
    std::string_view key{};
    std::string_view new_key{};
    std::int64_t timestamp = -1;  ///< In milliseconds.
};

/// Why a user may not set this property so, or nothing.
[[nodiscard]] std::string objection_to(const std::string& name, const std::string& value);

/// What a client has received in all.
struct Traffic {
    std::uint64_t fetched_bytes = 0;  ///< As they came, compressed.
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
};

/// A librdkafka consumer of one topic, which joins no group. Calls throw ErrorCode::transient.
/// Any thread may ask it about the topic; one may read.
class Client {
public:
    /// The address's properties overrule `tuning`.
    explicit Client(const Address& address, const Properties& tuning = {});
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client();

    [[nodiscard]] TopicFacts describe() const;
    [[nodiscard]] Offsets oldest(std::span<const std::int32_t> partitions) const;
    /// The offsets after the last messages that can be read.
    [[nodiscard]] Offsets ends(std::span<const std::int32_t> partitions) const;
    /// The first offset with that timestamp or a later one, of the partitions that have one.
    [[nodiscard]] Offsets first_since(std::span<const std::int32_t> partitions, std::int64_t timestamp) const;
    /// Only of partitions for which the group has one.
    [[nodiscard]] Offsets group_offsets(std::span<const std::int32_t> partitions) const;
    void set_group_offsets(const Offsets& offsets) const;

    /// New keys are in a header, and looking for one takes three allocations a message.
    void read_from(std::span<const ReadPosition> places, bool with_new_keys = false);
    /// Waits only for the first delivery, and returns how many there were.
    std::size_t receive(std::chrono::milliseconds wait, std::size_t most,
                        const std::function<void(const Delivery&)>& take);
    /// As of the last fetch. Negative if there has been none.
    [[nodiscard]] std::int64_t known_end(std::int32_t partition) const;
    /// As of the last `statistics.interval.ms`.
    [[nodiscard]] Traffic traffic() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace headrace::kafka
