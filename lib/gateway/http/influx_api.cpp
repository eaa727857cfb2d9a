#include "gateway/http/influx_api.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/strings.hpp"

namespace headrace::net::influx {
namespace {

constexpr std::string_view json_type = "application/json; charset=utf-8";
/// Clients look for this in order to tell that they have reached a server, and which API it has.
constexpr std::string_view version_field = "X-Influxdb-Version: 1.8-headrace\r\n";
constexpr std::size_t most_named_rejects = 10;

std::string_view code_of(int status) {
    switch (status) {
        case 401: return "unauthorized";
        case 403: return "forbidden";
        case 404: return "not found";
        case 405: return "method not allowed";
        case 413: return "request too large";
        case 422: return "unprocessable entity";
        case 500: return "internal error";
        case 503: return "unavailable";
        default: return "invalid";
    }
}

bool is_v2(const HttpHeader& header) {
    return header.path() == "/api/v2/write";
}

}  // namespace

bool is_ours(const HttpHeader& header) {
    return header.path() == "/write" || header.path() == "/query" || is_v2(header);
}

std::optional<HttpReply> page_for(const HttpHeader& header) {
    if (header.path() == "/ping") return HttpReply{.fields = version_field};
    if (header.path() != "/health") return std::nullopt;
    return HttpReply{.status = 200, .body = R"({"name":"headrace","status":"pass"})", .type = json_type};
}

void read_address(const HttpHeader& header, Request& request) {
    using namespace std::chrono_literals;
    static const std::map<std::string, std::chrono::nanoseconds> units{{"", 1ns},   {"n", 1ns}, {"ns", 1ns}, {"u", 1us},
                                                                       {"us", 1us}, {"µ", 1us}, {"ms", 1ms}, {"s", 1s},
                                                                       {"m", 1min}, {"h", 1h}};
    const std::string precision = ascii_lower(form_value(header.query(), "precision"));
    const auto unit = units.find(precision);
    if (unit == units.end())
        throw HttpError(400, fmt::format("the precision {} is not ns, us, ms, s, m or h", in_quotes(precision)));
    request.form = Request::Form::line_protocol;
    request.precision = unit->second;
}

std::optional<HttpReply> reply_to_query(const HttpHeader& header, std::string_view body) {
    if (header.path() != "/query") return std::nullopt;
    const std::string query = ascii_lower(trim(form_value(header.query(), "q") + form_value(body, "q"), " \t\r\n;"));
    if (!query.starts_with("create database ") || query.find(';') != std::string::npos)
        throw HttpError(400, "this server only takes writes; query the tables with SQL");
    return HttpReply{
        .status = 200, .body = R"({"results":[{"statement_id":0}]})", .type = json_type, .fields = version_field};
}

HttpReply reply_to(const HttpHeader& header, const Receipt& receipt) {
    const std::vector<Reject>& rejects = receipt.rejects;
    if (rejects.empty()) return {.fields = receipt.replayed ? "Idempotent-Replayed: true\r\n" : version_field};
    std::string message = "partial write: ";
    for (const Reject& reject : std::span(rejects).first(std::min(rejects.size(), most_named_rejects))) {
        const bool names_column = reject.sqlstate.starts_with("22") && !reject.column.empty();
        message += fmt::format("line {}: {}{}; ", reject.line, reject.error,
                               names_column ? ", in the column " + in_quotes(reject.column) : "");
    }
    message += fmt::format("written={} dropped={}", receipt.rows_loaded, rejects.size());
    const bool all_parsed = std::ranges::none_of(rejects, &std::string::empty, &Reject::sqlstate);
    return error_reply(header, is_v2(header) && all_parsed ? 422 : 400, message);
}

HttpReply error_reply(const HttpHeader& header, int status, std::string_view message) {
    // Agents drop what is refused with 4xx, and send again after 503.
    if (status == 408) status = 503;
    using Json = nlohmann::ordered_json;
    const Json body = is_v2(header) ? Json{{"code", code_of(status)}, {"message", message}} : Json{{"error", message}};
    return {.status = status, .body = body.dump(-1, ' ', false, Json::error_handler_t::replace), .type = json_type};
}

}  // namespace headrace::net::influx
