#pragma once

#include <memory>

#include "gateway/table_job.hpp"
#include "headrace/transaction.hpp"

namespace headrace {

/// One transaction of a table's job: it takes requests from the queue, and answers them or puts them back.
[[nodiscard]] Transaction make_request_transaction(TableJob& table, const TableQueue::Opening& opening);

}  // namespace headrace
