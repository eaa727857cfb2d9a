#pragma once

#include <string_view>

namespace headrace {

/// What a SQLSTATE says about trying again.
enum class Cause {
    /// A lost connection, a restart, a deadlock or a lock that was not had. Seconds may mend it, so every job retries.
    transient,
    /// A full disk, a lack of memory, a cancelled statement, a failing device, or a server that has become a standby.
    /// It may take hours, so a bounded load gives up, and a stream waits.
    server,
    /// The state of the session, the transaction or an object. Other rows would fail too.
    state,
    /// The rows or the statement.
    request,
};

[[nodiscard]] Cause cause_of(std::string_view sqlstate);

}  // namespace headrace
