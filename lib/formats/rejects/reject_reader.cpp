#include "formats/rejects/reject_reader.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "base/strings.hpp"

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t group_bytes = std::size_t{1} << 20;
/// A line has the row with JSON's escapes, and perhaps once more in hexadecimal.
constexpr std::size_t most_growth = 8;
constexpr int deepest_nesting = 16;

std::string text_in(const Json& reject, const char* key) {
    return reject.contains(key) && reject[key].is_string() ? reject[key].get<std::string>() : "";
}

}  // namespace

RejectReader::RejectReader(const Input& input, std::size_t max_row_bytes, const std::stop_token& stop)
    : name_(input.name()), max_row_bytes_(max_row_bytes), input_(std::make_unique<Lookahead>(input.open(0))) {
    // An editor may have saved the file in another encoding.
    const std::string declared = declared_encoding(*input_, stop);
    if (!is_utf8_encoding(declared)) input_ = std::make_unique<Lookahead>(as_utf8(std::move(input_), declared));
    if (declared == "UTF-8") input_->skip(3);
}

void RejectReader::refuse(std::string_view why, std::string remedy) const {
    throw Error(ErrorCode::input, fmt::format("{}: line {} {}", name_, line_, why), std::move(remedy));
}

/// With its line end, if it has one.
std::string_view RejectReader::peek_line(const std::stop_token& stop) {
    std::string_view ahead = input_->peek(1, {.stop = stop});
    while (ahead.find('\n') == std::string_view::npos && !input_->sees_end()) {
        if (ahead.size() > group_bytes + (most_growth * max_row_bytes_))
            refuse("is too long", "If its row is meant to be that long, raise `max_row_bytes`.");
        ahead = input_->peek(2 * ahead.size(), {.stop = stop});
    }
    const std::size_t end = ahead.find('\n');
    return end == std::string_view::npos ? ahead : ahead.substr(0, end + 1);
}

std::optional<Reject> RejectReader::read_row(const std::stop_token& stop) {
    std::string_view line;
    do {
        ++line_;
        line = peek_line(stop);
        if (line.empty()) return std::nullopt;
        input_->skip(line.size());
        bytes_ += line.size();
    } while (trim(line).empty());
    const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth < deepest_nesting; };
    const Json json = Json::parse(line, is_shallow, false);
    if (!json.contains("raw") || !json["raw"].is_string())
        refuse("is not a rejected row", "Each line must be a JSON object with the key raw.");
    if (json.contains("raw_hex"))
        refuse("had bytes that are not UTF-8", "Put the right characters into raw, and remove raw_hex.");
    const bool has_origin = json.contains("line") && json["line"].is_number_unsigned() && json.contains("input");
    return Reject{.input = has_origin ? printable(text_in(json, "input"), 4000) : name_,
                  .line = has_origin ? json["line"].get<std::uint64_t>() : line_,
                  .raw = text_in(json, "raw"),
                  .header = text_in(json, "header"),
                  .reading = json.contains("reading") ? json["reading"].dump() : ""};
}

std::optional<RejectGroup> RejectReader::next(const std::stop_token& stop) {
    if (!ahead_) ahead_ = read_row(stop);
    RejectGroup group{.first_line = line_};
    while (ahead_) {
        const Reject& row = group.rows.emplace_back(std::move(*ahead_));
        ahead_ = read_row(stop);
        if (!ahead_ || bytes_ > group_bytes || ahead_->input != row.input || ahead_->header != row.header ||
            ahead_->reading != row.reading)
            break;
    }
    bytes_ = 0;
    return group.rows.empty() ? std::nullopt : std::optional(std::move(group));
}

}  // namespace headrace
