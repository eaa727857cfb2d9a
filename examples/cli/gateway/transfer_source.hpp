#pragma once

#include <headrace/graph.hpp>
#include <stop_token>

#include "gateway/plan.hpp"

namespace cli {

/// The load of --source transfer.
class TransferSource {
public:
    explicit TransferSource(const Plan& plan);

    /// Throws if the load fails or is stopped.
    headrace::Report run(const std::stop_token& stop);
    [[nodiscard]] const headrace::Job& job() const { return job_; }

private:
    headrace::Graph graph_;
    headrace::Job job_;
};

}  // namespace cli
