#include <fmt/format.h>

#include <charconv>
#include <map>

#include "base/strings.hpp"
#include "headrace/arrow.hpp"
#include "interchange/slice.hpp"

namespace headrace {
namespace interchange {
namespace {

std::string_view extension_name(const ArrowSchema& schema) {
    const char* at = schema.metadata;
    const auto next = [&] {
        const std::string_view text(at + 4, static_cast<std::size_t>(load<std::int32_t>(at)));
        at = text.data() + text.size();
        return text;
    };
    if (at == nullptr) return {};
    std::int32_t pairs = load<std::int32_t>(at);
    for (at += 4; pairs > 0; --pairs) {
        const std::string_view key = next();
        const std::string_view value = next();
        if (key == "ARROW:extension:name") return value;
    }
    return {};
}

Type nested_type(const ArrowSchema& schema) {
    const std::string_view format = schema.format;
    const bool list =
        format == "+l" || format == "+L" || format == "+vl" || format == "+vL" || format.starts_with("+w:");
    if (!list && format != "+s" && format != "+m") throw BadValue(format == "+r" ? "run-end encoding" : "a union");
    Type item;
    for (std::int64_t i = 0; i < schema.n_children; ++i) item = type_of(*schema.children[i]);
    return list && schema.children[0]->format[0] != '+' && !item.list ? Type::list_of(item) : Type(Kind::json);
}

/// A decimal too wide for any Kind travels as text, but is a number all the same.
bool has_wide_decimals(const ArrowSchema& schema, Type type) {
    if (schema.dictionary != nullptr) return has_wide_decimals(*schema.dictionary, type);
    if (type.list) return has_wide_decimals(*schema.children[0], type.item());
    return type.kind == Kind::text && std::string_view(schema.format).starts_with("d:");
}

}  // namespace

int format_number(std::string_view format, std::size_t index, int otherwise) {
    for (std::size_t i = 0; i <= index; ++i) {
        const std::size_t mark = format.find_first_of(":,");
        if (mark == std::string_view::npos) return otherwise;
        format.remove_prefix(mark + 1);
    }
    std::from_chars(format.data(), format.data() + format.size(), otherwise);
    return otherwise;
}

Type type_of(const ArrowSchema& schema) {
    static const std::map<std::string_view, Kind> kinds{
        {"n", Kind::text},       {"b", Kind::boolean},    {"c", Kind::int16},      {"C", Kind::int16},
        {"s", Kind::int16},      {"S", Kind::int32},      {"i", Kind::int32},      {"I", Kind::int64},
        {"l", Kind::int64},      {"L", Kind::decimal},    {"e", Kind::float32},    {"f", Kind::float32},
        {"g", Kind::float64},    {"z", Kind::bytes},      {"Z", Kind::bytes},      {"vz", Kind::bytes},
        {"u", Kind::text},       {"U", Kind::text},       {"vu", Kind::text},      {"tdD", Kind::date},
        {"tdm", Kind::date},     {"tts", Kind::time},     {"ttm", Kind::time},     {"ttu", Kind::time},
        {"ttn", Kind::time},     {"tDs", Kind::interval}, {"tDm", Kind::interval}, {"tDu", Kind::interval},
        {"tDn", Kind::interval}, {"tiM", Kind::interval}, {"tiD", Kind::interval}, {"tin", Kind::interval}};
    if (schema.dictionary != nullptr) return type_of(*schema.dictionary);
    const std::string_view format = schema.format;
    const std::string_view extension = extension_name(schema);
    if (extension == "arrow.parquet.variant" || extension == "parquet.variant") throw BadValue("a variant");
    if (format == "c" && extension == "arrow.bool8") return Kind::boolean;
    if (const auto plain = kinds.find(format); plain != kinds.end()) {
        return plain->second == Kind::text && extension == "arrow.json" ? Kind::json : plain->second;
    }
    if (format.starts_with('+')) return nested_type(schema);
    if (format.starts_with("ts") && format.size() >= 4) return format.size() > 4 ? Kind::timestamptz : Kind::timestamp;
    if (format.starts_with("w:")) return format == "w:16" && extension == "arrow.uuid" ? Kind::uuid : Kind::bytes;
    if (format.starts_with("d:"))
        return format_number(format, 0, 0) > 38 ? Type(Kind::text) : Type(Kind::decimal, format_number(format, 1, 0));
    throw BadValue("the format " + in_quotes(format));
}

}  // namespace interchange

Schema from_arrow(const ArrowSchema& schema) {
    if (std::string_view(schema.format) != "+s")
        throw Error(ErrorCode::input, "the Arrow data is one column, not a table");
    std::vector<Field> fields;
    for (std::int64_t i = 0; i < schema.n_children; ++i) {
        const ArrowSchema& child = *schema.children[i];
        Field& field = fields.emplace_back(Field{.name = child.name != nullptr ? child.name : ""});
        try {
            field.type = interchange::type_of(child);
            if (interchange::has_wide_decimals(child, field.type))
                field.looks_like = field.type.list ? Type::list_of(Kind::decimal) : Type(Kind::decimal);
        } catch (const BadValue& unsupported) {
            throw Error(ErrorCode::input,
                        fmt::format("the field {} has an Arrow type that cannot be loaded: {}", in_quotes(field.name),
                                    unsupported.what()),
                        "Cast it to another type, or leave it out.");
        }
    }
    return Schema(std::move(fields), Match::by_name);
}

}  // namespace headrace
