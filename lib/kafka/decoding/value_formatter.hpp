#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kafka/decoding/table.hpp"
#include "kafka/values/json.hpp"

namespace headrace::kafka {

/// Turns JSON values into the text that their columns read.
class ValueFormatter {
public:
    explicit ValueFormatter(const Settings& settings);

    /// Names the Debezium connector that the coming values are from. The text must last while they are spelt.
    void set_connector(std::string_view connector) { connector_ = connector; }
    /// Nothing for NULL. The text holds until the next call. Throws BadValue.
    [[nodiscard]] std::optional<std::string_view> spell(const Json& value, const Column& column,
                                                        const Encoding& encoding);
    /// Whether spell() would give the value's own text. Most values are such, and this is quicker.
    [[nodiscard]] static bool is_verbatim(const Json& value, const Column& column, const Encoding& encoding) {
        if (column.list) return false;
        if (column.family == Column::Family::integer && value.text.ends_with('0') &&
            value.text.find('.') != std::string_view::npos)
            return false;
        if (value.is(Json::Type::number)) return column.is_number();
        if (column.is_number() && value.text.ends_with('Y')) return false;
        return value.is(Json::Type::string) && column.family <= Column::Family::numeric &&
               encoding.kind == Encoding::Kind::plain && value.text.size() + 2 == value.raw.size();
    }
    /// Whether it stands for a value that has not changed, and that Debezium did not get from its source.
    [[nodiscard]] bool is_placeholder(const Json& value) const {
        return finds_placeholders_ && value.type >= Json::Type::string && value.raw.size() >= shortest_placeholder_ &&
               matches_placeholder(value);
    }

private:
    [[nodiscard]] bool matches_placeholder(const Json& value) const;
    [[nodiscard]] std::optional<std::string_view> item(const Json& value, const Column& column,
                                                       const Encoding& encoding);
    [[nodiscard]] std::string_view from_number(std::string_view number, const Column& column, const Encoding& encoding);
    [[nodiscard]] std::optional<std::string_view> from_string(const Json& value, const Column& column,
                                                              const Encoding& encoding);
    [[nodiscard]] std::string_view from_bytes(std::string_view text, const Column& column, const Encoding& encoding);
    [[nodiscard]] std::string_view from_labels(std::string_view text, const Column& column, const Encoding& encoding);
    [[nodiscard]] std::string_view from_nested(const Json& value, const Column& column, const Encoding& encoding);
    [[nodiscard]] std::string_view without_zeros(std::string_view text, bool is_json);
    void append_array(std::string& literal, const Json& array, const Column& column, const Encoding& encoding);

    const Settings* settings_;
    std::string_view connector_;
    bool finds_placeholders_;
    std::size_t shortest_placeholder_;
    std::string placeholder_base64_;
    std::string placeholder_uuid_;
    std::string text_;
    JsonParser hstore_parser_;
};

}  // namespace headrace::kafka
