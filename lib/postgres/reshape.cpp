#include "postgres/reshape.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "batch/cells.hpp"
#include "values/json.hpp"
#include "values/numbers.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t most_dimensions = 6;

}  // namespace

std::string json_as_array(std::string_view json, bool json_elements_wanted, std::size_t depth) {
    const auto elements = json_elements(json);
    if (!elements) throw BadValue("the value is not a JSON array");
    if (depth == most_dimensions) throw BadValue(fmt::format("an array has at most {} dimensions", most_dimensions));
    std::string literal = "{";
    for (const std::string_view element : *elements) {
        if (literal.size() > 1) literal += ',';
        if (element == "null") {
            literal += "NULL";
        } else if (element.starts_with('[') && !json_elements_wanted) {
            literal += json_as_array(element, false, depth + 1);
        } else {
            append_array_element(literal, json_elements_wanted ? std::string(element) : json_unquote(element));
        }
    }
    return literal + '}';
}

Adapter reshape(const Field& field, const ColumnType& to, const PostgresOptions& /*options*/) {
    const Type from = field.type;
    if (from == Type(Kind::json) && !to.is_json()) {
        const bool json_wanted = to.codec == Codec::json || to.codec == Codec::jsonb;
        return rewriting(Kind::text, "",
                         [array = to.array, json_wanted](const Column& column, std::size_t row, ColumnBuilder& out) {
                             const std::string_view json = trim(column.text(row));
                             if (json == "null") return out.append_null();
                             out.append_text(array && json.starts_with('[') ? json_as_array(json, json_wanted, 0)
                                                                            : json_unquote(json));
                         });
    }
    const bool typed_to_json = to.is_json() && !holds_bytes(from);
    if (typed_to_json || (from.list && to.is(Codec::text))) {
        return rewriting(Kind::text, "", [](const Column& column, std::size_t row, ColumnBuilder& out) {
            out.append_text(cell_json(column, row));
        });
    }
    if (from == Type(Kind::bytes) &&
        (to.is(Codec::text) || to.is(Codec::label) || to.is_json() || to.is(Codec::uuid))) {
        // Many writers of Parquet leave text, and UUIDs, unmarked.
        return rewriting(
            Kind::text, "", [uuid = to.is(Codec::uuid)](const Column& column, std::size_t row, ColumnBuilder& out) {
                const std::string_view bytes = column.text(row);
                out.append_text(uuid && bytes.size() == 16 ? format_uuid(bytes.data()) : std::string(bytes));
            });
    }
    if (from == Type(Kind::float32) && to.is(Codec::float8)) {
        return rewriting(Kind::float64, "", [](const Column& column, std::size_t row, ColumnBuilder& out) {
            out.append(column.value(row));
        });
    }
    if (from.kind == Kind::decimal && !from.list && from.scale > 0 && to.is_integer()) {
        return rewriting(Kind::text, "", [](const Column& column, std::size_t row, ColumnBuilder& out) {
            const std::string text = cell_text(column, row);
            const std::size_t last = text.find_last_not_of('0');
            out.append_text(text[last] == '.' ? text.substr(0, last) : text);
        });
    }
    return {.output = from};
}

}  // namespace headrace::pg
