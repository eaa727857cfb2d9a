#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "headrace/api.hpp"
#include "headrace/error.hpp"
#include "headrace/report.hpp"
#include "headrace/sink.hpp"

namespace headrace {

/// The policy for one sink. With the defaults, a load is all or nothing and the first bad row fails it.
struct JobOptions {
    /// Slots, and the lanes that feed them; at most 256. 0 is one a core, from 2 to 8.
    std::size_t parallel = 0;
    /// How often to start again after a lost connection, a timeout or a deadlock. Progress renews the count.
    unsigned retry_count = 3;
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
};

class JobState;

/// A handle on a sink's job. Any thread may use it, before, during and after the run.
class HEADRACE_API Job {
public:
    explicit Job(std::shared_ptr<JobState> state) : state_(std::move(state)) {}

    [[nodiscard]] Report report() const;

    /// Stops taking rows, which holds the sources back. A job that commits along the way commits what it has,
    /// and so gives up its locks; any other keeps its transactions open.
    void pause();
    void resume();
    /// Spreads further rows over this many slots, as far as the sink allows. A job that keeps order ignores it.
    void resize(std::size_t slots);

private:
    std::shared_ptr<JobState> state_;
};

}  // namespace headrace
