#include "kafka/decoding/encoding.hpp"

#include <charconv>

#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

using enum Encoding::Kind;

std::optional<int> parameter(const Json& field, std::string_view name) {
    const Json* parameters = field.find("parameters");
    const std::string_view text = parameters != nullptr ? parameters->text_of(name) : "";
    int number = 0;
    return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc() ? std::optional(number)
                                                                                             : std::nullopt;
}

Encoding encoding_of(const Json& field) {
    static const std::map<std::string_view, Encoding> times{{"io.debezium.time.Date", {days}},
                                                            {"org.apache.kafka.connect.data.Date", {days}},
                                                            {"io.debezium.time.Time", {time_of_day, 3}},
                                                            {"org.apache.kafka.connect.data.Time", {time_of_day, 3}},
                                                            {"io.debezium.time.MicroTime", {time_of_day, 6}},
                                                            {"io.debezium.time.NanoTime", {time_of_day, 9}},
                                                            {"io.debezium.time.Timestamp", {instant, 3}},
                                                            {"org.apache.kafka.connect.data.Timestamp", {instant, 3}},
                                                            {"io.debezium.time.MicroTimestamp", {instant, 6}},
                                                            {"io.debezium.time.NanoTimestamp", {instant, 9}},
                                                            {"io.debezium.time.MicroDuration", {duration, 6}},
                                                            {"io.debezium.time.NanoDuration", {duration, 9}}};
    if (const Json* items = field.find("items")) return encoding_of(*items);
    const std::string_view name = field.text_of("name");
    if (const auto time = times.find(name); time != times.end()) return time->second;
    if (name == "org.apache.kafka.connect.data.Decimal") return {decimal, parameter(field, "scale")};
    if (name == "io.debezium.data.VariableScaleDecimal") return {decimal};
    if (name == "io.debezium.data.Bits") return {bits, parameter(field, "length")};
    return {field.text_of("type") == "bytes" ? base64 : plain};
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

Encodings encodings_of_mysql(const Json& types) {
    Encodings encodings;
    for (const Json& type : types) {
        if (!type.text.ends_with("')")) continue;
        const std::string name = ascii_lower(type.text.substr(0, type.text.find('(')));
        if (name == "enum" || name == "set")
            encodings.emplace(type.name,
                              Encoding{.kind = name == "set" ? mask : ordinal, .labels = labels_in(type.text)});
    }
    return encodings;
}

Encodings encodings_in(const Json& schema) {
    const Json* fields = schema.find("fields");
    if (fields == nullptr) return {};
    Encodings encodings;
    for (const Json& field : *fields) {
        const std::string_view name = field.text_of("field");
        if ((name == "after" || name == "before") && field.find("fields") != nullptr) return encodings_in(field);
        Encoding& encoding = encodings.emplace(name, encoding_of(field)).first->second;
        if (const Json* value = field.find("default")) encoding.default_json = value->raw;
    }
    return encodings;
}

}  // namespace headrace::kafka
