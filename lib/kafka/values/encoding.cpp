#include "kafka/values/encoding.hpp"

#include <charconv>

#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

using enum Encoding::Kind;

std::optional<int> number_in(std::string_view text) {
    int number = 0;
    return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc() ? std::optional(number)
                                                                                             : std::nullopt;
}

Encoding typed(const char* sql_type, Encoding::Kind kind = plain, std::optional<int> size = {}) {
    return {.kind = kind, .size = size, .sql_type = sql_type};
}

/// A decimal's column has no scale, so that none of a later schema's digits is rounded away.
const std::map<std::string_view, Encoding>& logical_types() {
    static const std::map<std::string_view, Encoding> types{
        {"io.debezium.time.Date", typed("date", days)},
        {"org.apache.kafka.connect.data.Date", typed("date", days)},
        {"io.debezium.time.IsoDate", typed("date")},
        {"io.debezium.time.Time", typed("time", time_of_day, 3)},
        {"org.apache.kafka.connect.data.Time", typed("time", time_of_day, 3)},
        {"io.debezium.time.MicroTime", typed("time", time_of_day, 6)},
        {"io.debezium.time.NanoTime", typed("time", time_of_day, 9)},
        {"io.debezium.time.IsoTime", typed("time")},
        {"io.debezium.time.ZonedTime", typed("timetz")},
        {"io.debezium.time.Timestamp", typed("timestamp", instant, 3)},
        {"org.apache.kafka.connect.data.Timestamp", typed("timestamp", instant, 3)},
        {"io.debezium.time.MicroTimestamp", typed("timestamp", instant, 6)},
        {"io.debezium.time.NanoTimestamp", typed("timestamp", instant, 9)},
        {"io.debezium.time.IsoTimestamp", typed("timestamp")},
        {"io.debezium.time.ZonedTimestamp", typed("timestamptz")},
        {"io.debezium.time.MicroDuration", typed("interval", duration, 6)},
        {"io.debezium.time.NanoDuration", typed("interval", duration, 9)},
        {"io.debezium.time.Interval", typed("interval")},
        {"org.apache.kafka.connect.data.Decimal", typed("numeric", decimal)},
        {"io.debezium.data.VariableScaleDecimal", typed("numeric", decimal)},
        {"io.debezium.data.Bits", typed("varbit", bits)},
        {"io.debezium.data.Uuid", typed("uuid")},
        {"io.debezium.data.Json", typed("jsonb")},
        {"io.debezium.data.geometry.Point", typed("point")},
        {"io.debezium.data.geometry.Geometry", typed("geometry")},
        {"io.debezium.data.geometry.Geography", typed("geography")}};
    return types;
}

Encoding encoding_in(const Json& field) {
    if (const Json* items = field.find("items")) return list_of(encoding_in(*items));
    ConnectType type{field.text_of("type"), field.text_of("name")};
    if (const Json* parameters = field.find("parameters")) {
        type.scale = parameters->text_of("scale");
        type.length = parameters->text_of("length");
    }
    return encoding_of(type);
}

const char* sql_type_of_mysql(std::string_view declared) {
    static const std::map<std::string_view, const char*> types{
        {"tinyint", "smallint"},   {"smallint", "integer"},    {"mediumint", "integer"}, {"int", "bigint"},
        {"integer", "bigint"},     {"bigint", "bigint"},       {"year", "smallint"},     {"decimal", "numeric"},
        {"float", "real"},         {"double", "float8"},       {"date", "date"},         {"time", "interval"},
        {"datetime", "timestamp"}, {"timestamp", "timestamp"}, {"json", "jsonb"},        {"bit", "varbit"}};
    const std::string_view name = declared.substr(0, declared.find_first_of("( "));
    if (name.ends_with("blob") || name.ends_with("binary")) return "bytea";
    if (name == "bigint" && declared.find("unsigned") != std::string_view::npos) return "numeric";
    const auto found = types.find(name);
    return found != types.end() ? found->second : "text";
}

/// The strings in single quotes.
std::vector<std::string> labels_in(std::string_view type) {
    std::vector<std::string> labels;
    bool is_inside = false;
    for (std::size_t at = 0; at < type.size(); ++at) {
        const std::string_view pair = type.substr(at, 2);
        if (is_inside && (pair == "''" || pair == R"(\\)")) {
            labels.back() += type[++at];
        } else if (type[at] == '\'') {
            is_inside = !is_inside;
            if (is_inside) labels.emplace_back();
        } else if (is_inside) {
            labels.back() += type[at];
        }
    }
    return labels;
}

}  // namespace

Encoding encoding_of(const ConnectType& type) {
    static const std::map<std::string_view, const char*> plain_types{
        {"int8", "smallint"}, {"int16", "smallint"}, {"int32", "integer"},  {"int64", "bigint"},    {"float", "real"},
        {"float32", "real"},  {"double", "float8"},  {"float64", "float8"}, {"boolean", "boolean"}, {"string", "text"}};
    if (const auto logical = logical_types().find(type.name); logical != logical_types().end()) {
        Encoding encoding = logical->second;
        if (encoding.kind == decimal) encoding.size = number_in(type.scale);
        if (encoding.kind == bits) encoding.size = number_in(type.length);
        return encoding;
    }
    if (type.type == "bytes") return typed("bytea", base64);
    const auto found = plain_types.find(type.type);
    return typed(found != plain_types.end() ? found->second : "jsonb");
}

Encoding list_of(Encoding element) {
    const bool is_nested = element.sql_type == "jsonb" || element.sql_type.ends_with("[]");
    element.sql_type = is_nested ? "jsonb" : element.sql_type + "[]";
    return element;
}

Encodings encodings_of_mysql(const Json& types, bool with_sql_types) {
    Encodings encodings;
    for (const Json& type : types) {
        const bool has_labels = type.text.ends_with("')");
        if (!has_labels && !with_sql_types) continue;
        const std::string declared = ascii_lower(type.text);
        Encoding encoding{.sql_type = sql_type_of_mysql(declared), .is_stated = false};
        if (has_labels && (declared.starts_with("enum(") || declared.starts_with("set(")))
            encoding = {
                .kind = declared[0] == 's' ? mask : ordinal, .labels = labels_in(type.text), .sql_type = "text"};
        encodings.fields.emplace(type.name, std::move(encoding));
    }
    return encodings;
}

Encodings encodings_in(const Json& schema) {
    Encodings encodings{.name = std::string(schema.text_of("name"))};
    const Json* fields = schema.find("fields");
    if (fields == nullptr) return encodings;
    for (const Json& field : *fields) {
        const std::string_view name = field.text_of("field");
        if (is_image(name) && !encodings.image && field.find("fields") != nullptr)
            encodings.image = std::make_shared<const Encodings>(encodings_in(field));
        Encoding& encoding = encodings.fields.emplace(name, encoding_in(field)).first->second;
        if (const Json* value = field.find("default")) encoding.default_json = value->raw;
    }
    return encodings;
}

}  // namespace headrace::kafka
