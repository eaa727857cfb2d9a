#pragma once

#include <memory>

#include "engine/job/transaction.hpp"
#include "gateway/table_job.hpp"

namespace headrace {

/// One transaction of a table's job: it takes requests from the queue, and answers them or puts them back.
[[nodiscard]] std::unique_ptr<Transaction> make_request_transaction(TableJob& table,
                                                                    const TableQueue::Opening& opening);

}  // namespace headrace
