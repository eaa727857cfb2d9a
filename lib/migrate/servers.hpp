#pragma once

// Sessions on the two servers, and what a migration asks of either.

#include <functional>
#include <memory>
#include <string>

#include "postgres/client/connection.hpp"

namespace headrace::migration {

using pg::Connection;
using ConnectionPtr = std::unique_ptr<Connection>;

/// The schema at the target in which a migration keeps its state, until it is complete.
inline constexpr const char* state_schema = "headrace_migration";

/// A session with none of its role's time limits, whose names are qualified and whose values read the same anywhere.
[[nodiscard]] ConnectionPtr connect(const pg::Endpoint& endpoint);

/// Has the session's writes fire no trigger and check no foreign key. Returns false if its role may not.
bool act_as_replica(Connection& connection);

/// Equal for two sessions on the same database.
[[nodiscard]] std::string identity_of(Connection& connection);

/// The number itself or, for 0, one a core.
[[nodiscard]] std::size_t workers_for(std::size_t parallel);

/// Runs `work` on so many threads, and `meanwhile` on this one a few times a second. The first failure stops the
/// others by their token, and is thrown.
void run_workers(std::size_t count, const std::stop_token& stop,
                 const std::function<void(const std::stop_token&)>& work, const std::function<void()>& meanwhile = {});

/// Runs `call`, and has a failure say what it was about.
template <class Call>
decltype(auto) about(const std::string& subject, Call call) {
    try {
        return pg::with_errors(call);
    } catch (const Error& error) {
        if (error.code() == ErrorCode::cancelled) throw;
        Failure failure = error.failure();
        failure.message.insert(0, subject + ": ");
        throw Error(std::move(failure));
    }
}

}  // namespace headrace::migration
