#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kafka/decoding/json.hpp"

namespace headrace::kafka {

/// How a producer has put a value into JSON, where that differs from PostgreSQL's text for it.
struct Encoding {
    enum class Kind { plain, base64, hex, latin1, decimal, bits, days, time_of_day, instant, duration, ordinal, mask };

    Kind kind = Kind::plain;
    /// A decimal's scale, the number of bits, or how many of a time's digits are decimals of a second.
    std::optional<int> size{};
    std::vector<std::string> labels{};  ///< Of MySQL's ENUM, which comes as an ordinal, or its SET, as a mask.
    bool is_unsettled = false;          ///< It is only what the column suggests.
    std::string default_json{};         ///< The default of the source's column, if the envelope gives one.
};

/// By the names of fields. An array has that of its elements.
using Encodings = std::map<std::string, Encoding, std::less<>>;

/// From the schema in a Kafka Connect envelope: that of a change event, or of its key.
[[nodiscard]] Encodings encodings_in(const Json& schema);
/// From Canal's mysqlType. Only ENUM and SET need one.
[[nodiscard]] Encodings encodings_of_mysql(const Json& types);

}  // namespace headrace::kafka
