#pragma once

#include <memory>

#include "gateway/request_job.hpp"
#include "headrace/transaction.hpp"

namespace headrace {

/// One transaction of a job: it takes requests from the queue, and answers them or puts them back.
[[nodiscard]] Transaction make_request_transaction(RequestJob& job, const TableQueue::Opening& opening);

}  // namespace headrace
