#pragma once

// What an error from a graph says about the messages that were in flight.

#include <deque>
#include <headrace/error.hpp>
#include <memory>
#include <vector>

#include <headrace/kafka/message_run.hpp>
#include <headrace/kafka/table_cache.hpp>
#include "kafka/library.hpp"
#include "kafka/running/batch_sizer.hpp"

namespace kafka {

[[nodiscard]] bool breaks_foreign_key(const headrace::Error& error);

/// The first of the messages has that line.
[[nodiscard]] BatchSizer::Failure locate(const headrace::Error& error, const std::deque<MessageRun>& pieces,
                                         std::uint64_t first_line, bool are_changes);

/// The verdict, should the first message be to blame. It was meant for those tables.
[[nodiscard]] MessageFailure locate_failure(const headrace::Error& error, const std::deque<MessageRun>& pieces,
                                            const std::vector<std::shared_ptr<const TargetTable>>& tables);

}  // namespace kafka
