#pragma once

// What an error from a graph says about the messages that were in flight.

#include <deque>
#include <headrace/error.hpp>
#include <memory>
#include <vector>

#include "kafka/client/piece.hpp"
#include "kafka/decoding/table.hpp"
#include "kafka/fault.hpp"
#include "kafka/running/batch_sizer.hpp"

namespace kafka {

[[nodiscard]] BatchSizer::Failure locate(const headrace::Error& error, const std::deque<MessageRun>& pieces,
                                         bool are_changes);

/// The verdict, should the first message be to blame. It was meant for those tables.
[[nodiscard]] MessageFailure locate_failure(const headrace::Error& error, const std::deque<MessageRun>& pieces,
                                            const std::vector<std::shared_ptr<const Table>>& tables);

}  // namespace kafka
