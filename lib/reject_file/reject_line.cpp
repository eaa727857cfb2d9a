#include "reject_file/reject_line.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <span>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/values/json.hpp"

namespace headrace {
namespace {

/// Its objects sort their keys, as a user's tool may have done.
using Json = nlohmann::json;

constexpr int deepest_nesting = 16;
constexpr std::size_t run_name_size = 27;
constexpr std::size_t usual_line_bytes = 1000;

std::string json_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Building a Json for each reject took longer than finding it, so only a text with odd characters goes through one.
void append_string(std::string& json, const std::string& text) {
    const auto is_odd = [](unsigned char c) { return c < ' ' || c >= 0x80; };
    const auto is_escaped = [](char c) { return c == '"' || c == '\\'; };
    if (std::ranges::any_of(text, is_odd)) return void(json += json_text(text));
    json += '"';
    for (auto from = text.begin(); from != text.end();) {
        if (is_escaped(*from)) json += '\\';
        const auto to = std::find_if(from + 1, text.end(), is_escaped);
        json.append(std::to_address(from), static_cast<std::size_t>(to - from));
        from = to;
    }
    json += '"';
}

/// A quote inside a string has a backslash before it, so only a key can match.
std::span<char> value_after(std::span<char> line, std::string_view key) {
    const std::string_view text(line.data(), line.size());
    const std::size_t at = text.find(key);
    const std::size_t open = at == std::string_view::npos ? at : text.find_first_not_of(' ', at + key.size());
    if (open == std::string_view::npos || text[open] != '"') return {};
    const std::size_t close = text.find('"', open + 1);
    return close == std::string_view::npos ? std::span<char>() : line.subspan(open + 1, close - open - 1);
}

std::uint64_t hash_reading(const RejectLine& line, std::uint64_t hash) {
    for (const std::string* part : {&line.row.header, &line.row.reading, &line.origin.table})
        hash = hash_bytes(*part, hash);
    for (const std::string& option : line.origin.options) hash = hash_bytes(option, hash);
    return hash;
}

}  // namespace

std::uint64_t reject_mark(std::string_view input, std::uint64_t line) {
    return hash_bytes(input, line);
}

std::string new_run_name() {
    const auto now = std::chrono::system_clock::now();
    const auto micros = std::chrono::floor<std::chrono::microseconds>(now).time_since_epoch().count();
    return fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(micros / 1'000'000), micros % 1'000'000);
}

std::string reject_line(const Reject& reject, const RejectOrigin& origin) {
    std::string json = R"({"input":)";
    json.reserve(usual_line_bytes + reject.raw.size());
    append_string(json, reject.input);
    json += R"(,"line":)" + std::to_string(reject.line);
    const auto add = [&](const char* key, const std::string& text, bool may_be_null = false) {
        json.append(",\"").append(key).append("\":");
        may_be_null&& text.empty() ? void(json += "null") : append_string(json, text);
    };
    add("column", reject.column, true);
    add("error", reject.error);
    add("remedy", reject.remedy, true);
    add("sqlstate", reject.sqlstate, true);
    add("raw", reject.raw);
    if (!reject.header.empty()) add("header", reject.header);
    if (!is_utf8(reject.raw))
        add("raw_hex", fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(reject.raw)), "")));
    if (!origin.version.empty()) add("version", origin.version);
    if (!origin.table.empty()) add("table", origin.table);
    if (!origin.storage.empty()) add("storage", origin.storage);
    if (!origin.options.empty()) json.append(R"(,"options":)").append(json_text(origin.options));
    if (!origin.label.empty()) add("label", origin.label);
    if (!origin.run.empty()) add("run", origin.run);
    if (!origin.state.empty()) add("state", origin.state);
    // A program may have put anything there.
    const std::string& reading = reject.reading;
    if (reading.starts_with('{') && reading.find('\n') == std::string::npos && is_json(reading))
        json.append(R"(,"reading":)").append(reading);
    return json += '}';
}

std::optional<RejectLine> parse_reject_line(std::string_view line) {
    const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth < deepest_nesting; };
    const Json json = Json::parse(line, is_shallow, false);
    const auto has_text = [&](const char* key) { return json.contains(key) && json[key].is_string(); };
    const auto text = [&](const char* key) { return has_text(key) ? json[key].get<std::string>() : ""; };
    if (!has_text("raw")) return std::nullopt;
    const bool has_line = json.contains("line") && json["line"].is_number_unsigned();
    std::vector<std::string> options;
    for (const Json& option : json.value("options", Json())) {
        if (option.is_string()) options.push_back(option.get<std::string>());
    }
    return RejectLine{.row = {.input = text("input"),
                              .line = has_line ? json["line"].get<std::uint64_t>() : 0,
                              .raw = text("raw"),
                              .header = text("header"),
                              .reading = json.contains("reading") ? json["reading"].dump() : ""},
                      .raw_hex = text("raw_hex"),
                      .origin = {.version = text("version"),
                                 .table = text("table"),
                                 .storage = text("storage"),
                                 .options = std::move(options),
                                 .label = text("label"),
                                 .run = text("run"),
                                 .state = text("state")}};
}

std::uint64_t RejectLine::labelled_hash() const {
    return hash_bytes(row.raw, hash_bytes(origin.label, reject_mark(row.input, row.line)));
}

std::uint64_t RejectLine::hash() const {
    return hash_reading(*this, hash_bytes(raw_hex, labelled_hash()));
}

std::uint64_t RejectLine::version_hash() const {
    return hash_reading(*this, hash_bytes(origin.version, hash_bytes(origin.label, reject_mark(row.input, row.line))));
}

std::uint64_t RejectLine::run_hash() const {
    return hash_bytes(origin.run, hash());
}

std::optional<LineStatus> LineStatus::of(std::span<char> line) {
    LineStatus status;
    status.line_ = line;
    status.run_ = value_after(line, R"("run":)");
    status.state_ = value_after(line, R"("state":)");
    status.storage_ = value_after(line, R"("storage":)");
    if (status.run_.size() != run_name_size || status.state_.size() != reject_state::pending.size())
        return std::nullopt;
    return status;
}

void LineStatus::set(std::span<char> place, std::string_view value) {
    if (place.size() != value.size() || std::ranges::equal(place, value)) return;
    std::ranges::copy(value, place.begin());
    has_changed_ = true;
}

}  // namespace headrace
