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
#include "kafka/running/parent_waits.hpp"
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
    std::shared_ptr<SchemaRegistry> registry{};
    bool until_idle = false;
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

    /// What it reads, and how. It ends once that no longer holds.
    struct Plan {
        Topics topics{};          ///< Those of its partitions.
        Offsets limits{};         ///< It reads no partition beyond its offset here.
        bool is_ordered = false;  ///< By the source's positions. It then has all of the consumer's partitions.

        bool operator==(const Plan&) const = default;
    };

    Stream(const TaskContext& context, Lease lease, Plan plan);

    [[nodiscard]] const Lease& lease() const { return lease_; }
    [[nodiscard]] const Plan& plan() const { return plan_; }
    /// What it has been waiting for, or nothing.
    [[nodiscard]] std::string trouble() const;
    [[nodiscard]] const UncommittedMessages& uncommitted() const { return uncommitted_; }
    /// Null while it runs.
    [[nodiscard]] const Ending* ending() const { return ended_ ? &ending_ : nullptr; }
    /// Has it commit what it holds, and end. If that takes long, a later call has it roll back.
    void drain();
    [[nodiscard]] bool is_draining() const { return drain_.stop_requested(); }

private:
    [[nodiscard]] Ending run(const std::stop_token& cancel);
    void run_graph(OffsetStore& offset_store, std::span<const Position> positions, const std::stop_token& cancel);
    void start_reading(std::span<const Position> positions);
    /// For an error that waiting does not mend. Returns the message to sleep on, once there is one.
    [[nodiscard]] std::optional<MessageFailure> judge(const headrace::Error& error, const OffsetStore& offset_store);
    [[nodiscard]] Ending explain(const MessageReader::Halt& halt);
    void check_topics(Clock::time_point since, bool with_new_ones = false);

    const TaskContext* context_;
    Lease lease_;
    Plan plan_;
    std::unique_ptr<MessageReader> reader_;
    MergingReader* merging_ = nullptr;  ///< The reader, if it is one.
    mutable std::mutex waits_mutex_;    ///< For making and destroying the next.
    std::optional<ParentWaits> waits_;
    std::atomic<bool> is_outdated_ = false;  ///< The topics are no longer as the plan has them.
    UncommittedMessages uncommitted_;
    BatchSizer sizer_;
    std::atomic<Clock::time_point> last_read_;
    std::optional<MessageFailure> suspect_;
    bool suspect_may_wait_ = false;
    std::optional<MessageFailure> dead_letter_;
    std::stop_source drain_;
    Clock::time_point drain_began_;
    Ending ending_;
    std::atomic<bool> ended_ = false;
    std::jthread thread_;
};

}  // namespace kafka
