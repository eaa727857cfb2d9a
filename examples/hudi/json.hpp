#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace hudi {

using Json = nlohmann::json;

/// Puts U+FFFD for bytes that are not UTF-8.
[[nodiscard]] inline std::string json_text(const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// A member that is missing or null reads as an empty value.
template <class T>
[[nodiscard]] T member(const Json& object, const char* name) {
    return object.contains(name) && !object.at(name).is_null() ? object.at(name).get<T>() : T();
}

}  // namespace hudi
