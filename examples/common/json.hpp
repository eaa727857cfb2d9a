#pragma once

#include <headrace/reject_file.hpp>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/wording.hpp"

namespace cli {

using Json = nlohmann::ordered_json;

[[nodiscard]] inline Json reject_json(const headrace::Reject& reject) {
    Json json = Json::parse(headrace::to_json(with_flags(reject)));
    json.erase("reading");
    return json;
}

[[nodiscard]] inline Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

/// Adds the keys `warnings` and `decisions`.
inline void add_notes(Json& json, const std::vector<std::string>& warnings,
                      const std::vector<headrace::Decision>& decisions) {
    json["warnings"] = json["decisions"] = Json::array();
    for (const std::string& warning : warnings) json["warnings"].push_back(with_flags(warning));
    for (const auto& [input, column, option, value] : decisions)
        json["decisions"].push_back(
            {{"input", or_null(input)}, {"column", or_null(column)}, {"option", option}, {"value", value}});
}

/// On one line. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] inline std::string json_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace cli
