#pragma once

// The part of InfluxDB's HTTP API that agents and clients need in order to write.

#include <optional>
#include <string>

#include "gateway/http/http_api.hpp"

namespace headrace::net::influx {

[[nodiscard]] bool is_ours(const HttpHeader& header);
/// For GET or HEAD of /ping or /health; otherwise nothing.
[[nodiscard]] std::optional<HttpReply> page_for(const HttpHeader& header);
/// Takes the form and the precision from the address. Throws HttpError.
void read_address(const HttpHeader& header, Request& request);
/// For /query, which agents use in order to make their database; otherwise nothing.
[[nodiscard]] std::optional<HttpReply> reply_to_query(const HttpHeader& header, std::string_view body);
/// For a request that has committed.
[[nodiscard]] HttpReply reply_to(const HttpHeader& header, const Receipt& receipt);
[[nodiscard]] HttpReply error_reply(const HttpHeader& header, int status, std::string_view message);

}  // namespace headrace::net::influx
