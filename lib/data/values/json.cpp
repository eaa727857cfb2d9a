#include "data/values/json.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/strings.hpp"
#include "headrace/value.hpp"

namespace headrace {

std::optional<std::vector<std::string_view>> json_elements(std::string_view json) {
    const simdjson::padded_string padded(json);
    simdjson::ondemand::parser parser;
    simdjson::ondemand::document document;
    simdjson::ondemand::array array;
    if (parser.iterate(padded).get(document) != simdjson::SUCCESS) return std::nullopt;
    if (document.get_array().get(array) != simdjson::SUCCESS) return std::nullopt;
    std::vector<std::string_view> elements;
    for (auto element : array) {
        std::string_view raw;
        if (element.raw_json().get(raw) != simdjson::SUCCESS) return std::nullopt;
        elements.push_back(trim(json.substr(static_cast<std::size_t>(raw.data() - padded.data()), raw.size())));
    }
    if (!document.at_end()) return std::nullopt;
    return elements;
}

std::string json_unquote(std::string_view json) {
    if (json.size() < 2 || json.front() != '"') return std::string(json);
    if (json.find('\\') == std::string_view::npos) return std::string(json.substr(1, json.size() - 2));
    const simdjson::padded_string padded(json);
    simdjson::dom::parser parser;
    std::string_view text;
    if (parser.parse(padded).get(text) != simdjson::SUCCESS)
        throw BadValue(in_quotes(json) + " is not a valid JSON string");
    return std::string(text);
}

std::string json_quote(std::string_view text) {
    std::string json = "\"";
    for (const char c : text) {
        if (static_cast<unsigned char>(c) < 0x20) {
            json += fmt::format("\\u{:04x}", static_cast<int>(c));
            continue;
        }
        if (c == '"' || c == '\\') json += '\\';
        json += c;
    }
    return json + '"';
}

bool is_json(std::string_view text) {
    const simdjson::padded_string padded(text);
    simdjson::dom::parser parser;
    return parser.parse(padded).error() == simdjson::SUCCESS;
}

}  // namespace headrace
