#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "headrace/kafka/reader.hpp"
#include "headrace/kafka/schema_registry.hpp"

namespace headrace::kafka {

/// Where a change stands among all those of its source.
struct SourcePosition {
    enum class Basis : std::uint8_t {
        snapshot,   ///< A row that was there before the log began. Such rows have no order among themselves.
        log,        ///< The message gives its place in the source's log.
        timestamp,  ///< It does not, so the time at which it was sent must do.
    };

    Basis basis = Basis::snapshot;
    std::uint64_t major = 0;
    std::uint64_t minor = 0;

    auto operator<=>(const SourcePosition&) const = default;
};

class PayloadReader;

/// Gives the messages of many partitions in the order in which their source made the changes.
///
/// A partition that is empty may yet get an earlier change, since a producer sends to each by itself. So a message is
/// given only once it has been in Kafka for a moment, and all that the others had by then has been read.
class MergingReader final : public MessageReader {
public:
    /// `ends` asks the brokers where the partitions end now.
    MergingReader(Address address, const Settings& settings, std::span<const ReadPosition> places,
                  std::shared_ptr<SchemaRegistry> registry, std::function<Offsets()> ends);
    ~MergingReader() override;

    [[nodiscard]] std::vector<MessageRun> read(std::chrono::milliseconds wait) override;
    [[nodiscard]] bool is_caught_up() const override { return is_caught_up_; }
    [[nodiscard]] const std::optional<Halt>& halt() const override { return reader_.halt(); }

    /// Takes back the last runs that it gave, and will give their messages again.
    void take_back(const std::deque<MessageRun>& runs);
    /// Gives nothing of that partition, and nothing that the log has later, until it is released. After that, its
    /// messages come after others of the same position.
    void hold(const Partition& partition);
    void release(const Partition& partition);
    [[nodiscard]] SourcePosition position(const Delivery& message);
    /// Whether a change from the log waits to be given.
    [[nodiscard]] bool has_logged_change() const;
    /// Of the newest message that it has seen.
    [[nodiscard]] std::int64_t newest_timestamp() const { return newest_timestamp_; }

private:
    /// A message or, without a run, the offset at which a partition goes on after markers.
    struct Entry {
        std::shared_ptr<const MessageRun> run;
        std::size_t index = 0;
        std::int64_t offset = 0;
        SourcePosition position{};
    };

    struct Queue {
        Partition partition;
        std::int64_t read = 0;     ///< The offset up to which it has been read.
        std::int64_t settled = 0;  ///< Messages before this offset have been in Kafka for long enough.
        std::int64_t end = 0;      ///< Where it ended after that time.
        std::deque<Entry> entries{};
        bool is_held = false;
        std::uint64_t rank = 0;
    };

    enum class Stop { full, empty, fetching, settling };

    [[nodiscard]] Queue& queue_of(const Partition& partition);
    [[nodiscard]] Entry entry_for(const std::shared_ptr<const MessageRun>& run, std::size_t index);
    void fill(Queue& queue);
    /// The queue whose first message is next, or why there is none.
    [[nodiscard]] std::pair<Queue*, Stop> choose(MessageRun::Builder& out);
    [[nodiscard]] bool settle(const Queue& queue);
    [[nodiscard]] Stop merge(MessageRun::Builder& out);

    Reader reader_;
    std::unique_ptr<PayloadReader> payloads_;
    std::function<Offsets()> ends_;
    std::vector<Queue> queues_;  ///< In the order of the reader's places.
    Offsets seen_ends_;
    std::chrono::steady_clock::time_point seen_at_;
    std::uint64_t holds_ = 0;
    std::int64_t newest_timestamp_ = -1;
    bool is_caught_up_ = false;
};

}  // namespace headrace::kafka
