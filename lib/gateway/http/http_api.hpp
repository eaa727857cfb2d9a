#pragma once

// What requests mean, and what they are answered.

#include <string>
#include <string_view>
#include <vector>

#include "gateway/http/http_parser.hpp"
#include "gateway/http/http_session.hpp"
#include "headrace/http.hpp"

namespace headrace::net {

inline constexpr std::string_view metrics_type = "text/plain; version=0.0.4; charset=utf-8";

struct HttpReply {
    int status = 204;
    std::string body{};
    std::string_view type = "text/plain; charset=utf-8";
    std::string_view fields{};  ///< Whole lines.
};

/// The value of that name in a query or a form, or nothing. Throws HttpError.
[[nodiscard]] std::string form_value(std::string_view form, std::string_view name);

/// Throws HttpError unless the sender may talk to us. Returns the tables that it is limited to.
[[nodiscard]] std::vector<std::string> authorize(const HttpHeader& header, const HttpSite& site);

/// For GET or HEAD of one of the pages that operators poll; otherwise nothing. Throws HttpError.
[[nodiscard]] std::optional<HttpReply> page_for(const HttpHeader& header, const HttpSite& site);

/// All but the body. Throws HttpError.
[[nodiscard]] Request request_of(const HttpHeader& header);

[[nodiscard]] HttpReply reply_to(const HttpHeader& header, const Receipt& receipt);
[[nodiscard]] HttpReply reply_to(const HttpHeader& header, const HttpError& error);

[[nodiscard]] std::string serialize(HttpReply reply, const HttpHeader& header, bool keep_alive);

}  // namespace headrace::net
