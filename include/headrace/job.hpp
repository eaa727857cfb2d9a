#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "headrace/api.hpp"
#include "headrace/error.hpp"
#include "headrace/report.hpp"
#include "headrace/sink.hpp"

namespace headrace {

class RejectFile;

inline constexpr std::size_t most_slots = 256;

/// The policy for one sink. With the defaults, a load is all or nothing and the first bad row fails it.
struct JobOptions {
    /// Slots, and the lanes that feed them; at most 256. 0 is one a core, from 2 to 8, or 10 for transactions.
    std::size_t parallel = 0;
    /// How often to start again after a lost connection, a timeout or a deadlock. Progress renews the count.
    /// Without it, 3 times, or for as long as a source's SourceInfo::retry_timeout says.
    std::optional<unsigned> retry_count{};
    /// Logs a slot's running total each time that it has taken this many rows. 0 is off.
    std::uint64_t log_frequency = 0;

    /// How many rows may be set aside. One more fails the job.
    std::uint64_t max_errors = 0;
    /// Hears of each row set aside, once, as soon as it is found. One call at a time.
    std::function<void(const Reject&)> on_reject{};
    /// Takes them too, as fields input, line, column, error and raw. It commits just before the job's rows do.
    std::shared_ptr<Sink> reject_sink{};

    /// Makes the load repeatable: a later run with this label loads only what is missing.
    std::string label{};
    /// Commits each slot once it holds this many rows. 0 is only at the end.
    std::uint64_t commit_every = 0;
    /// Commits each slot once its oldest row has waited this long. 0 is only at the end.
    std::chrono::milliseconds commit_interval{0};

    /// Finds the number of slots from the measured throughput, starting at `parallel`.
    bool auto_tune = false;

    /// Takes the rows that are set aside, so that they can be repaired and loaded.
    std::shared_ptr<const RejectFile> reject_file{};
};

/// What a job's controls say just now.
struct JobSettings {
    std::size_t slots = 1;
    bool slots_are_chosen = false;  ///< The number is not a default.
    bool paused = false;
    std::chrono::steady_clock::time_point paused_at{};
    std::chrono::steady_clock::time_point cancel_at{};  ///< When a pause loses patience with what is under way.
    std::chrono::milliseconds interval{0};
    bool auto_tune = false;
    double high_water_mark = 0;
};

/// How a job's controls stand, and how it is keeping up.
struct JobStatus {
    std::size_t slots = 0;
    std::size_t max_slots = 0;  ///< No more are used, because of the sink's connections or the order of rows.
    std::size_t busy_slots = 0;
    std::chrono::milliseconds interval{0};
    bool paused = false;
    bool auto_tune = false;

    /// For how much of the last 3 seconds rows waited for the sink, from 0 to 100.
    double pressure = 0;
    double high_water_mark = 0;

    std::uint64_t rows_received = 0;
    std::uint64_t rows_waiting = 0;  ///< Received, and not yet committed or refused.
    std::uint64_t bytes_loaded = 0;  ///< Of requests. Gateways only.
    Timing timing{};                 ///< Of all committed transactions together.
};

/// Percentiles of the time that recent transactions took, each stage by itself.
struct Latency {
    std::size_t transactions = 0;
    Timing p50{};
    Timing p90{};
    Timing p99{};
};

namespace detail {
class JobState;
}

/// A handle on a sink's job. Any thread may use it, before, during and after the run.
class HEADRACE_API Job {
public:
    [[nodiscard]] Report report() const;
    [[nodiscard]] JobStatus status() const;
    /// Over the commits of that time, as far as they are among the last 4096 and the last minute.
    [[nodiscard]] Latency latency(std::chrono::milliseconds window = std::chrono::seconds(60)) const;

    /// Stops taking rows, which holds the sources back, and returns at once. A job that commits along the way
    /// commits what it has, and so gives up its locks; any other keeps its transactions open.
    /// A gateway's job cancels an insert that outlasts `patience`, and keeps its rows for later.
    void pause(std::chrono::milliseconds patience = std::chrono::seconds(50));
    /// Whether, within that time, it is paused and its slots have done what pause() asks.
    [[nodiscard]] bool wait_until_paused(std::chrono::milliseconds time) const;
    /// The next transaction reads the table's definition afresh. Returns false if it was not paused.
    bool resume();

    /// Spreads further rows over this many slots, as far as the sink allows. A job that keeps order ignores it.
    void resize(std::size_t slots);
    /// Changes `commit_interval`, or a gateway's `interval`. Throws for a job that commits only at the end.
    void set_interval(std::chrono::milliseconds interval);
    void set_auto_tune(bool on);
    /// Auto-tuning adds slots only while the pressure is above this percentage. 0 is no mark.
    void set_high_water_mark(double percent);

    /// Whether both are handles on the same job.
    bool operator==(const Job&) const = default;

private:
    friend class Stream;
    explicit Job(std::shared_ptr<detail::JobState> state) : state_(std::move(state)) {}

    std::shared_ptr<detail::JobState> state_;
};

}  // namespace headrace
