#pragma once

#include "postgres/client/connection.hpp"
#include "postgres/write/statement.hpp"
#include "postgres/write/upsert_batch.hpp"

namespace headrace::pg {

/// Upserts without ON CONFLICT, for an MPP database: `carrier` fills a temporary table, from which rows are updated
/// and the rest inserted. The target must be locked against other writers.
void staged_upsert(Connection& connection, Statement& carrier, const UpsertBatch& fold, const Mapping& mapping,
                   const ColumnList& columns, const Target& target, UpsertOutcome& outcome);

}  // namespace headrace::pg
