#include "gateway/http/http_api.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <iterator>
#include <map>
#include <ranges>

#include "base/strings.hpp"
#include "gateway/core.hpp"
#include "gateway/http/influx_api.hpp"
#include "gateway/http/metrics.hpp"
#include "gateway/receipt_json.hpp"

namespace headrace::net {
namespace {

using Status = Receipt::Status;

constexpr std::string_view tables_path = "/v1/tables/";
constexpr std::string_view json_type = "application/json";

bool is_v1(const HttpHeader& header) {
    return header.target.starts_with(tables_path);
}

std::string percent_decoded(std::string_view target) {
    std::string name;
    for (std::size_t at = 0; at < target.size(); ++at) {
        if (target[at] != '%') {
            name += target[at];
        } else if (at + 2 < target.size() && hex_value(target[at + 1]) >= 0 && hex_value(target[at + 2]) >= 0) {
            name += static_cast<char>((hex_value(target[at + 1]) * 16) + hex_value(target[at + 2]));
            at += 2;
        } else {
            throw HttpError(400, "a % in the address must be followed by two hexadecimal digits");
        }
    }
    return name;
}

/// Clients send all sorts of types by default, so one that says nothing leaves it to the body.
void read_content_type(std::string_view value, Request& request) {
    const std::string text = ascii_lower(value);
    const std::string_view type = trim(std::string_view(text).substr(0, text.find(';')));
    request.form = Request::Form::named;
    request.media_type = type;
    if (type.ends_with("csv") || type == "text/tab-separated-values") request.form = Request::Form::csv;
    if (type.find("json") != std::string_view::npos) request.form = Request::Form::jsonl;
    if (type.starts_with("multipart/")) throw HttpError(415, "send the file itself as the body, not a form");
    if (const std::size_t at = text.find("charset="); at != std::string::npos) {
        const std::string_view rest = std::string_view(text).substr(at + std::string_view("charset=").size());
        request.encoding = trim(rest.substr(0, rest.find(';')), " \t\"");
    }
}

int status_of(Status status, bool v1) {
    switch (status) {
        case Status::committed: return 200;
        case Status::malformed: return 400;
        case Status::no_table: return v1 ? 404 : 400;
        case Status::forbidden: return 403;
        case Status::too_large: return 413;
        case Status::key_reused: return 422;
        case Status::busy: return 503;
        case Status::timed_out: return 408;
        default: return 500;
    }
}

/// mxgate's clients count the table line, and read exactly two lines for each row.
std::string error_lines(const std::vector<Reject>& rejects) {
    std::string text;
    for (const Reject& reject : rejects) {
        const bool looks_like_number = reject.error.starts_with("At line");
        fmt::format_to(std::back_inserter(text), "At line: {}\n{}{}", reject.line + 1,
                       looks_like_number ? "error: " : "",
                       reject.error.empty() ? "the row was rejected" : reject.error);
        if (reject.sqlstate.starts_with("22") && !reject.column.empty())
            text += ", column " + printable(reject.column, 100);
        text += '\n';
    }
    return text;
}

std::string_view phrase_of(int status) {
    static const std::map<int, std::string_view> phrases{{200, "OK"},
                                                         {204, "No Content"},
                                                         {400, "Bad Request"},
                                                         {401, "Unauthorized"},
                                                         {403, "Forbidden"},
                                                         {404, "Not Found"},
                                                         {405, "Method Not Allowed"},
                                                         {408, "Request Timeout"},
                                                         {411, "Length Required"},
                                                         {413, "Content Too Large"},
                                                         {415, "Unsupported Media Type"},
                                                         {417, "Expectation Failed"},
                                                         {422, "Unprocessable Content"},
                                                         {431, "Request Header Fields Too Large"},
                                                         {500, "Internal Server Error"},
                                                         {503, "Service Unavailable"}};
    return phrases.at(status);
}

}  // namespace

std::string form_value(std::string_view form, std::string_view name) {
    for (const auto pair : std::views::split(form, '&')) {
        std::string text(pair.begin(), pair.end());
        if (!text.starts_with(name) || text[name.size()] != '=') continue;
        std::ranges::replace(text, '+', ' ');
        return percent_decoded(text.substr(name.size() + 1));
    }
    return {};
}

std::vector<std::string> authorize(const HttpHeader& header, const HttpSite& site) {
    const std::scoped_lock lock(site.tokens_mutex);
    if (site.options.tokens.empty()) {
        // Any page that is open in a browser on this machine could post to loopback.
        if (header.find("origin") != nullptr) throw HttpError(403, "a request from a web page needs a token");
        return {};
    }
    const AccessToken* token = find_token(site.options.tokens, header["authorization"]);
    // Some of InfluxDB's clients can give a password only in the address.
    if (token == nullptr && influx::is_ours(header))
        token = find_token(site.options.tokens, "Bearer " + form_value(header.query(), "p"));
    if (token == nullptr) throw HttpError(401, "the bearer token is missing or wrong");
    return token->tables;
}

std::optional<HttpReply> page_for(const HttpHeader& header, const HttpSite& site) {
    if (header.method != "GET" && header.method != "HEAD") return std::nullopt;
    const std::string_view path = header.path();
    if (path == "/healthz") return HttpReply{.status = 200, .body = "ok\n"};
    if (path == "/readyz") {
        const std::string why = GatewayCore::of(*site.gateway).why_not_ready();
        // A probe is no request for rows, so its answer is not logged as a refusal.
        if (!why.empty()) return reply_to(header, HttpError(503, "not ready: " + why));
        return HttpReply{.status = 200, .body = "ready\n"};
    }
    if (path != "/metrics") return influx::page_for(header);
    if (!authorize(header, site).empty()) throw HttpError(403, "the metrics need a token that allows every table");
    return HttpReply{.status = 200, .body = metrics_of(site), .type = metrics_type};
}

Request request_of(const HttpHeader& header) {
    if (header.method != "POST") throw HttpError(405, "send rows with POST");
    if (header.find("content-length") == nullptr && header.find("transfer-encoding") == nullptr)
        throw HttpError(411, "send a Content-Length, or the body in chunks");
    Request request;
    if (is_v1(header)) {
        request.table = percent_decoded(header.path().substr(tables_path.size()));
        if (request.table.empty()) throw HttpError(404, "the path names no table");
        read_content_type(header["content-type"], request);
    }
    if (influx::is_ours(header)) influx::read_address(header, request);
    const std::string compression = ascii_lower(header["content-encoding"]);
    if (compression == "gzip" || compression == "x-gzip") {
        request.compression = Request::Compression::gzip;
    } else if (compression == "zstd") {
        request.compression = Request::Compression::zstd;
    } else if (!compression.empty() && compression != "identity") {
        throw HttpError(400, fmt::format("the Content-Encoding {} is not gzip or zstd", in_quotes(compression)));
    }
    const std::string bytes = ascii_lower(header["bytes-encoding"]);
    request.base64 = bytes == "base64";
    if (!bytes.empty() && !request.base64) throw HttpError(400, "the only bytes-encoding is Base64");
    if (const std::string* key = header.find("idempotency-key")) {
        request.idempotency_key = trim(*key, "\"");
        if (request.idempotency_key.empty()) throw HttpError(400, "the Idempotency-Key is empty");
    }
    return request;
}

HttpReply reply_to(const HttpHeader& header, const Receipt& receipt) {
    if (receipt.status != Status::committed)
        return reply_to(header, HttpError(status_of(receipt.status, is_v1(header)), receipt.message));
    if (influx::is_ours(header)) return influx::reply_to(header, receipt);
    const std::string_view fields = receipt.replayed ? "Idempotent-Replayed: true\r\n" : "";
    const bool all_failed = receipt.rows_loaded + receipt.rows_skipped == 0 && !receipt.rejects.empty();
    if (is_v1(header)) {
        HttpReply reply{
            .status = all_failed ? 422 : 200, .body = to_json(receipt, true), .type = json_type, .fields = fields};
        reply.body += '\n';
        return reply;
    }
    return {.status = receipt.rejects.empty() ? 204 : 200, .body = error_lines(receipt.rejects), .fields = fields};
}

HttpReply reply_to(const HttpHeader& header, const HttpError& error) {
    HttpReply reply{.status = error.status, .body = error.what()};
    if (is_v1(header)) {
        reply.body = to_json({.status = Status::failed, .message = error.what()}, false);
        reply.type = json_type;
    }
    if (influx::is_ours(header)) reply = influx::error_reply(header, error.status, error.what());
    reply.body += '\n';
    if (error.status == 401) reply.fields = "WWW-Authenticate: Bearer\r\n";
    if (error.status == 405) reply.fields = "Allow: POST\r\n";
    if (reply.status == 503) reply.fields = "Retry-After: 1\r\n";
    return reply;
}

std::string serialize(HttpReply reply, const HttpHeader& header, bool keep_alive) {
    const std::string_view connection =
        keep_alive ? (header.is_1_0 ? "Connection: keep-alive\r\n" : "") : "Connection: close\r\n";
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    std::string text = fmt::format("HTTP/1.1 {} {}\r\nDate: {:%a, %d %b %Y %T} GMT\r\n{}{}", reply.status,
                                   phrase_of(reply.status), now, connection, reply.fields);
    if (reply.status != 204)
        fmt::format_to(std::back_inserter(text), "Content-Type: {}\r\nContent-Length: {}\r\n", reply.type,
                       reply.body.size());
    text += "\r\n";
    // A long body is not copied.
    return header.method == "HEAD" ? text : std::move(reply.body.insert(0, text));
}

}  // namespace headrace::net
