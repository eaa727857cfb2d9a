#pragma once

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

struct pg_conn;

namespace headrace::pg {

using RawConnection = std::unique_ptr<pg_conn, void (*)(pg_conn*)>;

/// Throws if libpq cannot parse it. The message never quotes it, since it may hold a password.
void check_conninfo(const std::string& db, std::string_view whose = "`db`");

/// Splits host, host:port or [address]:port. Throws if it is none of these.
[[nodiscard]] std::pair<std::string, std::string> host_and_port(const std::string& host);

/// A `host` replaces the one in `db`. `limit` is for each address. A failure that may pass is ErrorCode::transient.
[[nodiscard]] RawConnection connect(const std::string& db, const std::string& host, std::chrono::milliseconds limit,
                                    const std::stop_token& stop, bool for_replication = false);

/// A connection string with no secret in it, for another program's arguments, and the password that it had.
[[nodiscard]] std::pair<std::string, std::string> split_off_password(const std::string& db);

/// One of libpq's messages as one plain line.
[[nodiscard]] std::string one_line(std::string_view message);

/// Whether the connection string, a service file or the environment forbids a connection in the clear.
[[nodiscard]] bool demands_encryption(pg_conn* connection);

}  // namespace headrace::pg
