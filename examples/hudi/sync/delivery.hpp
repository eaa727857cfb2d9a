#pragma once

#include <functional>
#include <headrace/graph.hpp>
#include <memory>

#include "hudi/library.hpp"
#include "hudi/sync/access.hpp"

namespace hudi {

/// How a plan's rows reach the target.
enum class Way {
    changes,
    /// Inserts fail if their key is there. That is how a duplicate in a group that was not read shows.
    strict_changes,
    /// The same into an empty table, whose primary key is built afterwards if that can be done.
    key_last,
    /// They are the whole snapshot. The library's sync makes the target equal to them.
    reconcile,
};

/// What runs in a plan's transaction, before and after its rows.
struct Bookkeeping {
    std::function<void(headrace::Database&)> first;
    std::function<void(headrace::Database&, const SentRows&)> last;
};

/// Sends plans to one target, each in a transaction of its own, until one has committed. Use it from one thread.
class Delivery {
public:
    Delivery(Access access, TargetTable target, headrace::Log log);

    /// Throws whatever made the transaction fail.
    void send(TableReader& table, const Plan& plan, Way way, const Bookkeeping& bookkeeping);

private:
    void reconcile(TableReader& table, const Plan& plan, const Bookkeeping& bookkeeping);

    Access access_;
    TargetTable target_;
    headrace::Log log_;
    std::shared_ptr<headrace::TransactionQueue> queue_;
    headrace::Run run_;
};

}  // namespace hudi
