#pragma once

#include <atomic>
#include <functional>
#include <headrace/graph.hpp>
#include <optional>
#include <string>
#include <thread>

#include <headrace/kafka/reader.hpp>
#include <headrace/kafka/table_cache.hpp>
#include "kafka/running/batch_sizer.hpp"
#include "kafka/running/topic_watch.hpp"
#include "kafka/running/uncommitted_messages.hpp"
#include "kafka/store/offset_store.hpp"

namespace kafka {

/// What the streams of one task share. It outlives them.
struct TaskContext {
    const Definition* definition = nullptr;
    const Settings* settings = nullptr;
    Address address{};
    headrace::PostgresOptions postgres{};
    std::string dead_letter_table{};
    headrace::Log log{};
    Membership* membership = nullptr;
    TopicWatch* watch = nullptr;
    TableCache* catalog = nullptr;
    std::function<void(const Counts&)> on_commit{};
    std::function<void()> on_end{};
};

/// Loads the partitions of one lease through one connection, on a thread of its own.
///
/// It ends at any passing trouble, such as a lost connection. Claiming the partitions anew then settles what
/// was committed.
class Stream {
public:
    struct Ending {
        std::optional<MessageFailure> failed_message{};
        std::string trouble{};
    };

    /// It reads no partition beyond its offset among the `limits`.
    Stream(const TaskContext& context, Lease lease, TopicFacts topic, Offsets limits);

    [[nodiscard]] const Lease& lease() const { return lease_; }
    [[nodiscard]] const TopicFacts& topic() const { return topic_; }
    [[nodiscard]] const Offsets& limits() const { return limits_; }
    [[nodiscard]] const UncommittedMessages& uncommitted() const { return uncommitted_; }
    /// Null while it runs.
    [[nodiscard]] const Ending* ending() const { return ended_ ? &ending_ : nullptr; }
    /// Has it commit what it holds, and end. If that takes long, a later call has it roll back.
    void drain();
    [[nodiscard]] bool is_draining() const { return drain_.stop_requested(); }

private:
    [[nodiscard]] Ending run(const std::stop_token& cancel);
    void run_graph(OffsetStore& offset_store, std::span<const Position> positions, const std::stop_token& cancel);
    [[nodiscard]] std::optional<MessageFailure> judge(const headrace::Error& error, const OffsetStore& offset_store);
    [[nodiscard]] Ending explain(const Reader::Halt& halt) const;
    void check_topic(Clock::time_point since) const;

    const TaskContext* context_;
    Lease lease_;
    TopicFacts topic_;
    Offsets limits_;
    std::optional<Reader> reader_;
    UncommittedMessages uncommitted_;
    BatchSizer sizer_;
    std::atomic<Clock::time_point> last_read_;
    std::optional<MessageFailure> suspect_;
    std::optional<MessageFailure> dead_letter_;
    std::stop_source drain_;
    Clock::time_point drain_began_;
    Ending ending_;
    std::atomic<bool> ended_ = false;
    std::jthread thread_;
};

}  // namespace kafka
