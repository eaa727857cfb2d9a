#pragma once

#include <exception>
#include <headrace/log.hpp>
#include <stop_token>
#include <string>

#include "hudi/library.hpp"

namespace hudi {

/// Who a worker acts for, and with what.
struct WorkerCall {
    std::string db{};
    std::string worker{};  ///< Its id.
    std::string login{};
    /// JSON: the call, the role, the source, and whatever else that call takes.
    std::string request{};
};

/// Carries out a function's request or a task's run. Gives JSON: a result or an error, and notices.
[[nodiscard]] std::string carry_out(const WorkerCall& call, const std::stop_token& stop, const headrace::Log& log);

/// What a worker's transactions call themselves, before its id.
inline constexpr const char* lease_prefix = "headrace-hudi worker ";

/// The message and the remedy, and where a bad row is.
[[nodiscard]] std::string describe(const std::exception& error);
/// As PostgreSQL prints it, in UTC.
[[nodiscard]] std::optional<std::string> write_time(const std::optional<Commit>& commit);
/// Refuses what hudi_get_commit cannot count with.
void check_count(const std::string& start, std::int64_t n);

}  // namespace hudi
