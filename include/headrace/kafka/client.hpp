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

/// librdkafka's own, and those for a schema registry, by name.
using Properties = std::map<std::string, std::string>;

/// Where the brokers are, and how to get at them.
struct Address {
    std::string brokers{};
    std::string group{};
    Properties properties{};
};

struct TopicFacts {
    std::string id{};  ///< Empty before Kafka 2.8.
    std::int32_t partitions = 0;

    bool operator==(const TopicFacts&) const = default;
};

/// By name.
using Topics = std::map<std::string, TopicFacts, std::less<>>;

struct Partition {
    std::string topic{};
    std::int32_t number = -1;

    auto operator<=>(const Partition&) const = default;
};

using Offsets = std::map<Partition, std::int64_t>;

/// Where reading goes on.
struct ReadPosition {
    Partition partition{};
    std::int64_t offset = -1;  ///< Negative is the oldest message.
    std::int32_t leader_epoch = -1;
};

struct Delivery {
    enum class Kind { message, end, out_of_range, failure };
    Kind kind = Kind::message;
    const Partition* partition = nullptr;  ///< Null only for a failure that is of no one partition.
    std::size_t index = 0;                 ///< Of that partition, among those that are read.
    std::int64_t offset = -1;              ///< Of the message, or of the partition's end.
    std::int32_t leader_epoch = -1;
    std::string_view value{};  ///< Of a failure, its reason.
    std::string_view key{};
    std::string_view new_key{};
    std::int64_t timestamp = -1;  ///< In milliseconds.
};

struct ReadOptions {
    /// New keys are in a header, and looking for one takes three allocations a message.
    bool with_new_keys = false;
    /// Each partition has a queue of its own, for receive_from(). One that is not emptied is not fetched further.
    bool separately = false;
};

/// Why a user may not set this property so, or nothing.
[[nodiscard]] std::string objection_to(const std::string& name, const std::string& value);

/// What a client has received in all.
struct Traffic {
    std::uint64_t fetched_bytes = 0;  ///< As they came, compressed.
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
};

/// A librdkafka consumer that joins no group. Calls throw ErrorCode::transient.
/// Any thread may ask it about topics; one may read.
class Client {
public:
    using Take = std::function<void(const Delivery&)>;

    /// The address's properties overrule `tuning`.
    explicit Client(const Address& address, const Properties& tuning = {});
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client();

    /// All that the client may see.
    [[nodiscard]] std::vector<std::string> topic_names() const;
    /// Leaves out those that do not exist.
    [[nodiscard]] Topics describe(std::span<const std::string> topics) const;
    /// Throws if it does not exist.
    [[nodiscard]] TopicFacts describe(const std::string& topic) const;
    [[nodiscard]] Offsets oldest(std::span<const Partition> partitions) const;
    /// The offsets after the last messages that can be read.
    [[nodiscard]] Offsets ends(std::span<const Partition> partitions) const;
    /// The first offset with that timestamp or a later one, of the partitions that have one.
    [[nodiscard]] Offsets first_since(std::span<const Partition> partitions, std::int64_t timestamp) const;
    /// Only of partitions for which the group has one.
    [[nodiscard]] Offsets group_offsets(std::span<const Partition> partitions) const;
    void set_group_offsets(const Offsets& offsets) const;

    void read_from(std::span<const ReadPosition> places, const ReadOptions& options = {});
    /// Waits only for the first delivery, and returns how many there were.
    std::size_t receive(std::chrono::milliseconds wait, std::size_t most, const Take& take);
    /// The same without waiting, for one of the places that are read separately.
    std::size_t receive_from(std::size_t index, std::size_t most, const Take& take);
    /// As of the last fetch. Negative if there has been none.
    [[nodiscard]] std::int64_t known_end(const Partition& partition) const;
    /// As of the last `statistics.interval.ms`.
    [[nodiscard]] Traffic traffic() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace headrace::kafka
