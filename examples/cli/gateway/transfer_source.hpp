#pragma once

#include <headrace/graph.hpp>
#include <optional>
#include <stop_token>

#include "gateway/admin/control.hpp"

namespace cli {

/// The load of --source transfer. It answers to the controls of its table's job, which itself has no rows.
class TransferSource {
public:
    explicit TransferSource(const Plan& plan);

    /// Throws if the load fails or is stopped.
    headrace::Report run(const std::stop_token& stop);
    /// Pauses or resumes the load with that job, and puts its figures in the view.
    void follow(JobView& view);

private:
    headrace::Graph graph_;
    headrace::Job job_;
};

}  // namespace cli
