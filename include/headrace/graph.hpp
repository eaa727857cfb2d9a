#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/batch.hpp"
#include "headrace/job.hpp"
#include "headrace/log.hpp"
#include "headrace/operator.hpp"
#include "headrace/report.hpp"
#include "headrace/sink.hpp"
#include "headrace/source.hpp"
#include "headrace/transaction.hpp"

namespace headrace {

namespace detail {
class Runner;
class Topology;
}  // namespace detail

/// The rows that leave one node of a Graph. Use it twice, and both branches get every row.
///
/// Each step checks its schema at once or, if the source learns its schema from the input, before any row flows.
class HEADRACE_API Stream {
public:
    [[nodiscard]] Stream then(OperatorFactory factory) const;

    /// Adds an operator of your own, built for each lane from copies of the arguments.
    template <std::derived_from<Operator> T, class... Args>
    [[nodiscard]] Stream then(Args... args) const {
        return then([args...]() -> std::unique_ptr<Operator> { return std::make_unique<T>(args...); });
    }

    /// Sends each row down the one of `branches` streams whose index `choose` returns.
    [[nodiscard]] std::vector<Stream> route(std::size_t branches, std::function<std::size_t(const Row&)> choose) const;

    Job to(std::shared_ptr<Sink> sink, JobOptions options = {}) const;  // NOLINT(*-nodiscard)

    /// Empty while it is not known.
    [[nodiscard]] Schema schema() const;

private:
    friend class Graph;
    Stream(std::shared_ptr<detail::Topology> topology, std::size_t node, std::size_t branch = 0)
        : topology_(std::move(topology)), node_(node), branch_(branch) {}

    std::shared_ptr<detail::Topology> topology_;
    std::size_t node_;
    std::size_t branch_;
};

/// A running Graph. Any thread may use it. Destroying it cancels the run, and waits for that.
class HEADRACE_API Run {
public:
    Run(Run&&) noexcept;
    Run& operator=(Run&&) noexcept;
    ~Run();

    /// Waits for the end. Throws Error if the run failed or was cancelled.
    Report wait();
    /// Whether the run ended within that time.
    [[nodiscard]] bool wait_for(std::chrono::milliseconds time);
    /// Rolls back whatever is not committed. Returns at once; a commit under way is left to finish.
    void cancel();
    [[nodiscard]] Report progress() const;

private:
    friend class Graph;
    explicit Run(std::unique_ptr<detail::Runner> runner);
    std::unique_ptr<detail::Runner> runner_;
};

struct GraphOptions {
    Log log{};
};

/// Sources, operators and sinks, wired together. Compose it from one thread; it runs once.
class HEADRACE_API Graph {
public:
    explicit Graph(GraphOptions options = {});

    [[nodiscard]] Stream from(std::shared_ptr<Source> source);
    /// Its stream must lead to one sink, without branches. Such a graph may be started again once its run has ended.
    [[nodiscard]] Stream from_transactions(std::shared_ptr<TransactionSource> source);
    /// Joins streams of one schema. Rows of different sources have no order among them.
    [[nodiscard]] Stream merge(const std::vector<Stream>& streams);

    /// Runs to the end. Throws Error.
    Report run();
    [[nodiscard]] Run start();

private:
    std::shared_ptr<detail::Topology> topology_;
};

}  // namespace headrace
