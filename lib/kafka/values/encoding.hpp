#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kafka/values/json.hpp"

namespace headrace::kafka {

/// How a producer has put a value into JSON, where that differs from PostgreSQL's text for it.
struct Encoding {
    enum class Kind { plain, base64, hex, latin1, decimal, bits, days, time_of_day, instant, duration, ordinal, mask };

    Kind kind = Kind::plain;
    /// A decimal's scale, the number of bits, or how many of a time's digits are decimals of a second.
    std::optional<int> size{};
    std::vector<std::string> labels{};  ///< Of MySQL's ENUM, which comes as an ordinal, or its SET, as a mask.
    bool is_unsettled = false;          ///< It is only what the column suggests.
    std::string default_json{};         ///< The default of the source's column, if its schema gives one.
    std::string sql_type{};             ///< Of a new column for such values, if the schema says.
    bool is_stated = true;              ///< Otherwise the schema gives only `sql_type`, and `kind` means nothing.
};

/// What a message's schema says of an object.
struct Encodings {
    std::string name{};  ///< The schema's own.
    /// By the names of fields. An array has that of its elements.
    std::map<std::string, Encoding, std::less<>> fields{};
    /// The same for the object's members `before` and `after`, if it has them.
    std::shared_ptr<const Encodings> image{};

    [[nodiscard]] const Encoding* find(std::string_view field) const {
        const auto found = fields.find(field);
        return found != fields.end() ? &found->second : nullptr;
    }
};

/// A type as Kafka Connect has it. The schemas of all formats are put into these terms.
struct ConnectType {
    std::string_view type{};  ///< Such as int32, bytes or struct.
    std::string_view name{};  ///< Of the logical type, such as io.debezium.time.Date.
    std::string_view scale{};
    std::string_view length{};
};

[[nodiscard]] Encoding encoding_of(const ConnectType& type);
/// For an array of such elements.
[[nodiscard]] Encoding list_of(Encoding element);
[[nodiscard]] inline bool is_image(std::string_view field) {
    return field == "after" || field == "before";
}

/// From the schema in a Kafka Connect envelope.
[[nodiscard]] Encodings encodings_in(const Json& schema);
/// From Canal's mysqlType. Only ENUM and SET state how they are encoded.
[[nodiscard]] Encodings encodings_of_mysql(const Json& types, bool with_sql_types);

}  // namespace headrace::kafka
