#pragma once

// What the catalog says of a gateway's transactions.

#include <vector>

#include "gateway/context.hpp"
#include "gateway/reading/request_rows.hpp"
#include "postgres/audit/audit_log.hpp"

namespace headrace {

/// Writes the bad rows into the open transaction, and returns the entry with its counts.
[[nodiscard]] pg::AuditLog::Entry record_insert(pg::AuditLog& audit_log, pg::Connection& connection,
                                                pg::AuditLog::Entry entry, const std::vector<RequestResult>& requests);

/// For a request that was refused in the transaction that `base` describes.
[[nodiscard]] pg::AuditLog::Entry failed_entry(const pg::AuditLog::Entry& base, const Pending& pending,
                                               const Receipt& receipt);

/// In a transaction of their own, if the server can be reached.
void record_failures(GatewayContext& context, std::vector<pg::AuditLog::Entry> entries);

}  // namespace headrace
