#pragma once

#include <memory>

#include "engine/job/errand.hpp"
#include "gateway/table_job.hpp"

namespace headrace {

/// One transaction of a table's job: it takes requests from the queue, and answers them or puts them back.
[[nodiscard]] std::unique_ptr<Errand> make_bundle(TableJob& table, const TableQueue::Opening& opening);

}  // namespace headrace
