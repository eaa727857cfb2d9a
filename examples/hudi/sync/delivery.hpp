#pragma once

#include <cstdint>
#include <functional>
#include <headrace/log.hpp>

#include "hudi/sync/access.hpp"
#include "hudi/sync/plan.hpp"

namespace hudi {

/// How a plan's rows reach the target.
enum class Way {
    changes,
    /// Inserts fail if their key is there. That is how a duplicate in a group that was not read shows.
    strict_changes,
    /// The same into an empty table, whose primary key is built afterwards if that can be done.
    key_last,
    /// They are the whole snapshot. They go to a temporary table, and the target is made equal to that.
    reconcile,
};

struct Counts {
    std::uint64_t written = 0;
    std::uint64_t deleted = 0;
};

struct Delivery {
    Access access;
    TargetTable target;
    headrace::Log log;
    // These two run in the one transaction, before and after the rows.
    std::function<void(headrace::Database&)> first;
    std::function<void(headrace::Database&, const Counts&)> last;
};

void deliver(const Plan& plan, const Reading& reading, Way way, const Delivery& delivery);

}  // namespace hudi
