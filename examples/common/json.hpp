#pragma once

#include <headrace/reject_file.hpp>
#include <nlohmann/json.hpp>
#include <string>

#include "common/wording.hpp"

namespace cli {

using Json = nlohmann::ordered_json;

[[nodiscard]] inline Json reject_json(const headrace::Reject& reject) {
    return Json::parse(headrace::to_json(with_flags(reject)));
}

[[nodiscard]] inline Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

/// On one line. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] inline std::string json_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace cli
