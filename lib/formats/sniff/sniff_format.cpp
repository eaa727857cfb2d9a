// Tells JSON Lines, JSON documents, and documents that cannot be loaded, from delimited text.

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "data/values/json.hpp"
#include "formats/json/json_document.hpp"
#include "formats/sniff/sniff.hpp"

namespace headrace {
namespace {

constexpr std::size_t lines_weighed = 50;

/// Just past the bracket that closes the one at the start, or npos if the text ends first.
std::size_t end_of_json(std::string_view text) {
    std::size_t depth = 0;
    bool in_string = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char c = text[at];
        if (c == '"' || in_string) {
            in_string ^= c == '"';
            at += c == '\\' ? 1 : 0;
        } else if (c == '{' || c == '[') {
            ++depth;
        } else if ((c == '}' || c == ']') && --depth == 0) {
            return at + 1;
        }
    }
    return std::string_view::npos;
}

/// Unlike an array's literal such as {"a","b"}, an object has a colon after its first string.
bool starts_as_object(std::string_view text) {
    if (!text.starts_with('{')) return false;
    text = trim(text.substr(1));
    return text.starts_with('"') && trim(text.substr(text.find('"', 1) + 1)).starts_with(':');
}

bool has_lines_of_objects(const Head& head) {
    std::size_t lines = 0;
    std::size_t objects = 0;
    bool first_is_object = false;
    for (std::string_view rest = head.text; lines < lines_weighed && !(rest = trim(rest)).empty(); ++lines) {
        const std::string_view line = trim(rest.substr(0, rest.find(head.newline)));
        const bool is_object = (starts_as_object(line) || line == "{}") && end_of_json(line) == line.size();
        objects += is_object ? 1 : 0;
        first_is_object |= is_object && lines == 0;
        rest.remove_prefix(line.size());
    }
    // Under another name, a first line that is no object is the header of a column of JSON.
    return head.hint == Format::jsonl ? objects > 0 : first_is_object && 2 * objects >= lines;
}

/// Lines of JSON go whole into a table whose one column is for that, if no key is the column's name.
bool is_wanted_whole(const Head& head) {
    const Schema& columns = head.context->expected;
    return head.hint != Format::jsonl && columns.size() == 1 &&
           ascii_lower(head.text).find(ascii_lower(json_quote(columns[0].name))) == std::string::npos;
}

/// An object that wraps an array of objects could be one row, or the rows could be those.
void refuse_wrapped_rows(const Head& head, std::string_view object) {
    const std::optional<std::string> path = likely_json_path(object);
    if (!path || head.context->expected.find(path->substr(0, path->find_first_of(".[")))) return;
    throw Error(
        ErrorCode::input, head.name + " is one JSON object, with an array of objects inside",
        fmt::format("If those are the rows, use `json_path` {}. If the whole is one row, use `format` \"json\".",
                    in_quotes(*path)));
}

bool is_json_document(const Head& head) {
    const std::string_view text = trim(head.text);
    const std::string_view first_line = trim(text.substr(0, text.find(head.newline)));
    const bool is_array = starts_as_json_array(text, head.hint);
    if (!is_array && !starts_as_object(text)) return false;
    const std::size_t end = end_of_json(text);
    const bool is_only_value = end >= text.size();
    // A first line that is cut short is a bad row of JSON Lines.
    const bool goes_on =
        end > first_line.size() && (is_array || !has_lines_of_objects(head) || end != std::string_view::npos);
    const bool is_lines = head.options->format == Format::jsonl;
    if (!is_array && is_only_value && !is_lines && (goes_on || !head.name.ends_with("jsonl")))
        refuse_wrapped_rows(head, text);
    if (!goes_on && !(is_array && (is_only_value || head.hint == Format::jsonl))) return false;
    if (!is_lines) return true;
    throw Error(ErrorCode::input, head.name + ": line 1 starts a JSON document, which is not JSON Lines",
                "Use `format` \"json\".");
}

/// In UTF-16 and UTF-32, every character of ASCII comes with a NUL or three.
void refuse_wide_characters(const Head& head) {
    const std::string_view start = head.text.substr(0, 64);
    if (start.size() < 8 || 3 * static_cast<std::size_t>(std::ranges::count(start, '\0')) < start.size()) return;
    throw Error(ErrorCode::input, head.name + " is full of NUL bytes, and has no byte order mark",
                fmt::format("If it is UTF-16, use `encoding` \"UTF-16{}\".", start[0] == '\0' ? "BE" : "LE"));
}

void refuse_markup(const Head& head) {
    const std::string start = ascii_lower(trim(head.text).substr(0, 20));
    if (start.starts_with("<?xml") || start.starts_with("<!doctype html") || start.starts_with("<html")) {
        throw Error(ErrorCode::input, fmt::format("{} is {}", head.name, start[1] == '?' ? "XML" : "an HTML page"),
                    "Save its table as CSV. To load its lines as they are, give the `format`.");
    }
}

}  // namespace

bool starts_as_json_array(std::string_view text, const std::string& hint) {
    text = trim(text);
    if (!text.starts_with('[')) return false;
    const std::string_view inside = trim(text.substr(1));
    return starts_as_object(inside) || inside == "]" || trim(text.substr(0, text.find_first_of("\r\n"))) == "[" ||
           hint == Format::jsonl;
}

std::string sniff_format(const Head& head) {
    const FileOptions& options = *head.options;
    if (options.encoding.empty()) refuse_wide_characters(head);
    if (options.format == Format::jsonl) (void)is_json_document(head);
    if (options.format != Format::automatic || (options.delimiter && head.hint != Format::jsonl)) return options.format;
    refuse_markup(head);
    if (is_json_document(head)) return Format::json;
    if (has_lines_of_objects(head)) return is_wanted_whole(head) ? Format::tsv : Format::jsonl;
    const std::string_view text = trim(head.text);
    return head.hint == Format::jsonl && (text.empty() || text.starts_with('{')) ? Format::jsonl : Format::automatic;
}

}  // namespace headrace
