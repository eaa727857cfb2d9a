#pragma once

#include <atomic>
#include <functional>
#include <headrace/graph.hpp>
#include <optional>
#include <string>
#include <thread>

#include "kafka/client/reader.hpp"
#include "kafka/client/topic_watch.hpp"
#include "kafka/decoding/catalog.hpp"
#include "kafka/running/pace.hpp"
#include "kafka/running/window.hpp"
#include "kafka/store/ledger.hpp"

namespace kafka {

/// What the streams of one task share. It outlives them.
struct Surroundings {
    const Definition* definition = nullptr;
    const Settings* settings = nullptr;
    Address address{};
    headrace::PostgresOptions postgres{};
    std::string dead_letter_table{};
    headrace::Log log{};
    Membership* membership = nullptr;
    TopicWatch* watch = nullptr;
    Catalog* catalog = nullptr;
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
        std::optional<Verdict> verdict{};
        std::string trouble{};
    };

    /// It reads no partition beyond its offset among the `limits`.
    Stream(const Surroundings& surroundings, Lease lease, TopicFacts topic, Offsets limits);

    [[nodiscard]] const Lease& lease() const { return lease_; }
    [[nodiscard]] const TopicFacts& topic() const { return topic_; }
    [[nodiscard]] const Offsets& limits() const { return limits_; }
    [[nodiscard]] const Window& window() const { return window_; }
    /// Null while it runs.
    [[nodiscard]] const Ending* ending() const { return ended_ ? &ending_ : nullptr; }
    /// Has it commit what it holds, and end. If that takes long, a later call has it roll back.
    void drain();
    [[nodiscard]] bool is_draining() const { return drain_.stop_requested(); }

private:
    [[nodiscard]] Ending run(const std::stop_token& cancel);
    void run_graph(Ledger& ledger, std::span<const Position> positions, const std::stop_token& cancel);
    [[nodiscard]] std::optional<Verdict> judge(const headrace::Error& error, const Ledger& ledger);
    [[nodiscard]] Ending explain(const Reader::Halt& halt) const;
    void check_topic(Clock::time_point since) const;

    const Surroundings* around_;
    Lease lease_;
    TopicFacts topic_;
    Offsets limits_;
    std::optional<Reader> reader_;
    Window window_;
    Pace pace_;
    std::atomic<Clock::time_point> last_read_;
    std::optional<Verdict> accused_;
    std::optional<Verdict> condemned_;
    std::stop_source drain_;
    Clock::time_point drain_began_;
    Ending ending_;
    std::atomic<bool> ended_ = false;
    std::jthread thread_;
};

}  // namespace kafka
