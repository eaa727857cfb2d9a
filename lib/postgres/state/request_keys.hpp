#pragma once

// Idempotency keys, in headrace.request_keys. A key commits in the transaction that holds its request's rows.

#include <chrono>
#include <string>
#include <vector>

#include "postgres/client/connection.hpp"

namespace headrace::pg {

struct RequestKey {
    std::string key{};
    std::string fingerprint{};  ///< Of the request's rows.
    std::string receipt{};
};

/// Those of the keys that are committed and have not expired.
[[nodiscard]] std::vector<RequestKey> find_keys(Connection& connection, const std::string& target,
                                                const std::vector<std::string>& keys);

/// False if another transaction has committed one of them since find_keys(); this one must then roll back.
[[nodiscard]] bool store_keys(Connection& connection, const std::string& target, const std::vector<RequestKey>& keys,
                              std::chrono::milliseconds lifetime);

/// Deletes some expired keys, and says whether there may be more.
bool forget_expired_keys(Connection& connection);

}  // namespace headrace::pg
