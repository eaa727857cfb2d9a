#pragma once

// What the calls of api.MXGate mean. Requests and replies are serialized messages.

#include <functional>
#include <headrace/gateway.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/logger.hpp"
#include "gateway/plan.hpp"

namespace cli {

using Reply = std::function<void(std::string)>;

/// `request` has what the call's metadata says.
void send_data(headrace::Gateway& gateway, std::string_view message, headrace::Request request, std::string sender,
               Reply reply);
/// Waits for the database.
[[nodiscard]] std::string job_metadata(headrace::Gateway& gateway, std::string_view message,
                                       const std::vector<std::string>& allowed_tables, Logger& log);
[[nodiscard]] std::string process_status(const Plan& plan, const Logger& log, std::time_t started);

// These suit any of the calls.
[[nodiscard]] std::string not_ready(const std::string& why);
[[nodiscard]] std::string invalid_request(const std::string& why);

}  // namespace cli
