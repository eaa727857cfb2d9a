#include "formats/rejects/reject_reader.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "data/values/numbers.hpp"

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t window_bytes = std::size_t{32} << 20;
constexpr std::size_t group_bytes = std::size_t{1} << 20;
/// A line has the row with JSON's escapes, and perhaps once more in hexadecimal.
constexpr std::size_t most_growth = 8;
constexpr int deepest_nesting = 16;

std::string text_in(const Json& reject, const char* key) {
    return reject.contains(key) && reject[key].is_string() ? reject[key].get<std::string>() : "";
}

}  // namespace

RejectReader::RejectReader(const Input& input, std::size_t max_row_bytes, const SourceContext& context)
    : name_(input.name()),
      max_row_bytes_(max_row_bytes),
      tables_(context.tables),
      log_(context.log),
      input_(std::make_unique<Lookahead>(input.open(0))) {
    // An editor may have saved the file in another encoding.
    const std::string declared = declared_encoding(*input_, context.stop);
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

std::optional<RejectReader::Entry> RejectReader::read_entry(const std::stop_token& stop) {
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
        refuse("is not a rejected row", "Each line must be a whole JSON object with the key raw, as jq -c writes it.");
    const bool has_origin = json.contains("line") && json["line"].is_number_unsigned() && json.contains("input");
    Reject row{.input = has_origin ? printable(text_in(json, "input"), 4000) : name_,
               .line = has_origin ? json["line"].get<std::uint64_t>() : line_,
               .raw = text_in(json, "raw"),
               .header = text_in(json, "header"),
               .reading = json.contains("reading") ? json["reading"].dump() : ""};
    if (const std::string hex = text_in(json, "raw_hex"); !hex.empty()) {
        std::string bytes(hex.size() / 2, '\0');
        if (hex.size() % 2 == 0 && parse_hex(hex, bytes.data())) row.raw = std::move(bytes);
        row.error = "the row had bytes that are not UTF-8";
        row.remedy = "Put the right characters into raw, and remove raw_hex.";
    }
    return Entry{.row = std::move(row),
                 .table = text_in(json, "table"),
                 .run = text_in(json, "run"),
                 .state = text_in(json, "state"),
                 .is_repeat = json.contains("repeat") && json["repeat"] == true,
                 .line = line_};
}

bool RejectReader::is_wanted(const Entry& entry) {
    if (!tables_.empty() && !entry.table.empty() && std::ranges::find(tables_, entry.table) == tables_.end()) {
        ++rows_of_other_tables_[entry.table];
        return false;
    }
    ++own_rows_;
    if (entry.state == "expired") {
        ++expired_rows_;
        return false;
    }
    if (entry.state.empty()) return true;
    if (entry.state != "missing") {
        refuse(
            "is from a run that was killed or has not ended, so the table may have that row by now",
            "If that load has been repeated since, remove the lines whose state is pending. If the table lacks those "
            "rows and has their neighbours, change that state to missing.");
    }
    if (entry.is_repeat) return true;
    // One file may have been given under two names.
    const Reject& row = entry.row;
    const std::uint64_t run = hash_bytes(entry.run);
    const std::uint64_t hash = hash_bytes(row.raw, hash_bytes(row.header, row.line));
    if (runs_.try_emplace(hash, run).first->second != run) {
        refuse(
            "has a row that another run has rejected too, from the same line of its input, and later lines may have "
            "more",
            "If one input was loaded twice, remove the later lines. Where the table should have a row twice, add "
            "\"repeat\": true to the later line.");
    }
    return true;
}

void RejectReader::report_left_out() {
    const auto rows = [](std::uint64_t count) { return fmt::format("{} row{}", count, count == 1 ? "" : "s"); };
    for (const auto& [table, count] : std::exchange(rows_of_other_tables_, {})) {
        if (own_rows_ == 0) {
            throw Error(ErrorCode::input,
                        fmt::format("{} has rows for {}, and none for {}", name_, printable(table, 300),
                                    printable(tables_[0], 300)),
                        "To load them into another table, remove the key table from each line.");
        }
        if (log_)
            log_(LogLevel::warning, fmt::format("{}: left out {} for {}", name_, rows(count), printable(table, 300)));
    }
    if (const std::uint64_t count = std::exchange(expired_rows_, 0); count > 0 && log_) {
        log_(LogLevel::warning,
             fmt::format("{}: left out {} from loads that failed, or whose rows have been replaced since", name_,
                         rows(count)));
    }
}

void RejectReader::read_window(const std::stop_token& stop) {
    std::map<std::pair<std::string, std::string>, std::size_t> ranks;
    for (bytes_ = 0; bytes_ < window_bytes || window_.empty();) {
        std::optional<Entry> entry = read_entry(stop);
        if (!entry) {
            report_left_out();
            break;
        }
        if (!is_wanted(*entry)) continue;
        entry->rank = ranks.try_emplace({entry->run, entry->row.input}, ranks.size()).first->second;
        window_.push_back(std::move(*entry));
    }
    // Lines that do not say which run they are from may be from several, and stay as they are.
    std::ranges::stable_sort(window_, {}, [](const Entry& entry) {
        return std::tuple(std::string_view(entry.run), entry.rank, entry.run.empty() ? entry.line : entry.row.line);
    });
}

std::optional<RejectGroup> RejectReader::next(const std::stop_token& stop) {
    if (window_.empty()) read_window(stop);
    if (window_.empty()) return std::nullopt;
    RejectGroup group{.first_line = window_.front().line};
    const auto belongs = [&](const Reject& row) {
        const Reject& first = group.rows.empty() ? row : group.rows.front();
        return row.input == first.input && row.header == first.header && row.reading == first.reading &&
               row.error == first.error;
    };
    for (std::size_t bytes = 0; bytes < group_bytes && !window_.empty() && belongs(window_.front().row);) {
        bytes += group.rows.emplace_back(std::move(window_.front().row)).raw.size() + 1;
        window_.pop_front();
    }
    return group;
}

}  // namespace headrace
