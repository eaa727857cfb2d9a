#include "engine/job/reject_line.hpp"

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

using Json = nlohmann::ordered_json;

std::string json_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Building a Json for each reject took longer than finding it, so only a text with odd characters goes through one.
void append_string(std::string& json, const std::string& text) {
    if (!std::ranges::all_of(text, [](unsigned char c) { return c >= ' ' && c < 0x80; }))
        return void(json += json_text(text));
    json += '"';
    for (const char c : text) {
        if (c == '"' || c == '\\') json += '\\';
        json += c;
    }
    json += '"';
}

/// A quote inside a string has a backslash before it, so only a key can match.
std::size_t start_of_value(std::string_view line, std::string_view key) {
    const std::size_t at = line.find(key);
    const std::size_t quote = at == std::string_view::npos ? at : line.find_first_not_of(' ', at + key.size());
    return quote != std::string_view::npos && line[quote] == '"' ? quote + 1 : 0;
}

std::uint64_t hash_of_keys(const Json& json, std::initializer_list<const char*> keys) {
    // This kind of object sorts its keys, as a user's tool may have done.
    nlohmann::json values = nlohmann::json::array();
    for (const char* key : keys) values.push_back(nlohmann::json(json.value(key, Json())));
    return hash_bytes(values.dump());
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
    if (!origin.label.empty()) add("label", origin.label);
    if (!origin.run.empty()) add("run", origin.run);
    if (!origin.state.empty()) add("state", origin.state);
    // A program may have put anything there.
    const std::string& reading = reject.reading;
    if (reading.starts_with('{') && reading.find('\n') == std::string::npos && is_json(reading))
        json.append(R"(,"reading":)").append(reading);
    return json += '}';
}

RejectPlace place_of(std::string_view line, std::uint64_t start) {
    const std::size_t run = start_of_value(line, R"("run":)");
    const std::size_t state = start_of_value(line, R"("state":)");
    return {.start = start, .size = line.size(), .run = state > 0 ? run : 0, .state = run > 0 ? state : 0};
}

std::optional<RejectLine> parse_reject_line(std::string_view line, std::uint64_t start) {
    const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth < 16; };
    const Json json = Json::parse(line, is_shallow, false);
    if (!json.is_object()) return std::nullopt;
    const auto text = [&](const char* key) {
        return json.contains(key) && json[key].is_string() ? json[key].get<std::string>() : "";
    };
    return RejectLine{.origin = {.version = text("version"),
                                 .table = text("table"),
                                 .label = text("label"),
                                 .run = text("run"),
                                 .state = text("state")},
                      .place = place_of(line, start),
                      .mark = reject_mark(text("input"), json.contains("line") && json["line"].is_number_unsigned()
                                                             ? json["line"].get<std::uint64_t>()
                                                             : 0),
                      .row = hash_of_keys(json, {"label", "input", "line", "raw", "header", "table", "reading"}),
                      .labelled_row = hash_of_keys(json, {"label", "input", "line", "raw"})};
}

}  // namespace headrace
