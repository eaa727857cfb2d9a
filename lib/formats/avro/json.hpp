#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::avro {

using Json = nlohmann::json;

/// Throws Damaged.
[[nodiscard]] Json parse_json(std::string_view text);
/// Puts U+FFFD for bytes that are not UTF-8.
[[nodiscard]] std::string json_text(const Json& value);

// Metadata leaves fields out, or makes them null, as its writer pleases. These read both as empty.

[[nodiscard]] const Json& member(const Json& object, std::string_view name);
[[nodiscard]] std::string text_of(const Json& value);
[[nodiscard]] std::int64_t number_of(const Json& value);
[[nodiscard]] std::vector<std::string> texts_of(const Json& array);

/// The records of an Avro container file. Unions leave no trace, and bytes are strings. Throws Damaged.
[[nodiscard]] std::vector<Json> read_avro_container(std::string_view bytes);
struct AvroType;
/// The same for one bare datum.
[[nodiscard]] Json read_avro_datum(const AvroType& type, std::string_view bytes);
/// The one record of a timeline's file, which is JSON or an Avro container. Null if the file is empty.
[[nodiscard]] Json read_metadata(std::string_view bytes);

}  // namespace headrace::avro
