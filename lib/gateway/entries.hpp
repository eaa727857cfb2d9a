#pragma once

// What the catalog says of a gateway's transactions.

#include <vector>

#include "gateway/commons.hpp"
#include "gateway/manifest.hpp"
#include "postgres/audit/journal.hpp"

namespace headrace {

/// Writes the bad rows into the open transaction, and returns the entry with its counts.
[[nodiscard]] pg::Journal::Entry record_insert(pg::Journal& journal, pg::Connection& connection,
                                               pg::Journal::Entry entry, const std::vector<Passenger>& passengers);

/// For a request that was refused in the transaction that `base` describes.
[[nodiscard]] pg::Journal::Entry failed_entry(const pg::Journal::Entry& base, const Pending& pending,
                                              const Receipt& receipt);

/// In a transaction of their own, if the server can be reached.
void record_failures(Commons& commons, std::vector<pg::Journal::Entry> entries);

}  // namespace headrace
