#include "postgres/encode/nested_bytes.hpp"

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "data/values/json.hpp"
#include "data/values/numbers.hpp"

namespace headrace::pg {
namespace {

std::string unmarked_text(std::string_view json, const ColumnType& to) {
    const std::string bytes = bytes_of_json(json);
    if (to.codec == Codec::uuid && bytes.size() == 16) return json_quote(format_uuid(bytes.data()));
    if (!is_storable(bytes)) throw BadValue("the bytes " + in_quotes(json_unquote(json)) + " are not UTF-8 text");
    return json_quote(bytes);
}

const ColumnType* attribute_type(const ColumnType& composite, std::string_view name) {
    const auto is_named = [&](const TypeMember& member) { return member.name == name; };
    const auto is_alike = [&](const TypeMember& member) { return name_key(member.name) == name_key(name); };
    auto found = std::ranges::find_if(composite.members, is_named);
    if (found == composite.members.end()) found = std::ranges::find_if(composite.members, is_alike);
    return found != composite.members.end() ? &found->type : nullptr;
}

/// An array's type stands for its elements here, at any depth, and so does an hstore's for its keys and values.
std::string with_texts(std::string_view json, const ColumnType* to, const BytePlaces& places) {
    if (places.empty() || to == nullptr || to->codec == Codec::json || to->codec == Codec::jsonb)
        return std::string(json);
    const bool is_composite = to->codec == Codec::composite;
    if (json.starts_with('"'))
        return is_bytes(places) && takes_bytes_as_text(*to) ? unmarked_text(json, *to) : std::string(json);
    // Any other column gets a struct or a list as its JSON.
    if (!is_composite && !to->array && to->codec != Codec::hstore) return std::string(json);
    std::string whole;
    if (const auto members = json.starts_with('{') ? json_members(json) : std::nullopt) {
        const bool keys_are_bytes = std::ranges::find(places, std::vector<std::string>{"*key"}) != places.end();
        for (const auto& [key, value] : *members) {
            const std::string name = keys_are_bytes ? unmarked_text(json_quote(key), {}) : json_quote(key);
            const ColumnType* type = is_composite ? attribute_type(*to, json_unquote(name)) : to;
            whole += (whole.empty() ? "" : ",") + name + ':' + with_texts(value, type, places_below(places, key));
        }
        return '{' + whole + '}';
    }
    const auto elements = json.starts_with('[') ? json_elements(json) : std::nullopt;
    if (!elements) return std::string(json);
    const BytePlaces below = places_below(places, "*");
    const ColumnType element = to->array && is_composite ? to->element() : *to;
    for (std::size_t i = 0; i < elements->size(); ++i) {
        const bool by_position = is_composite && !to->array && i < to->members.size();
        whole += (i > 0 ? "," : "") + with_texts((*elements)[i], by_position ? &to->members[i].type : &element, below);
    }
    return '[' + whole + ']';
}

}  // namespace

BytePlaces places_below(const BytePlaces& places, std::string_view step) {
    const bool has_exact =
        std::ranges::any_of(places, [&](const auto& path) { return !path.empty() && path[0] == step; });
    BytePlaces below;
    for (const std::vector<std::string>& path : places) {
        if (!path.empty() && (path[0] == "*" || (has_exact ? path[0] == step : equal_in_any_case(path[0], step))))
            below.emplace_back(path.begin() + 1, path.end());
    }
    return below;
}

bool is_bytes(const BytePlaces& places) {
    return std::ranges::any_of(places, [](const std::vector<std::string>& path) { return path.empty(); });
}

std::string bytes_of_json(std::string_view json) {
    const std::string spelt = json_unquote(json);
    std::string bytes((std::max<std::size_t>(spelt.size(), 2) / 2) - 1, '\0');
    if (!spelt.starts_with("\\x") || !parse_hex(std::string_view(spelt).substr(2), bytes.data()))
        throw BadValue(in_quotes(spelt) + " is not bytea in hex format, such as \\x0a1b");
    return bytes;
}

bool takes_bytes_as_text(const ColumnType& to) {
    constexpr std::array textual{Codec::text, Codec::label, Codec::json, Codec::jsonb, Codec::uuid};
    const bool is_spatial = to.codec == Codec::geometry || to.codec == Codec::geography;
    return !is_spatial && (!to.is_basic() || std::ranges::find(textual, to.codec) != textual.end());
}

ColumnRewrite nested_bytes_as_text(const Field& field, const ColumnType& to) {
    const bool takes_parts = to.array || to.codec == Codec::composite || to.codec == Codec::hstore;
    if (field.bytes_at.empty() || field.type != Type(Kind::json) || !takes_parts) return {.output = field.type};
    return rewriting(Kind::json, "",
                     [to, places = field.bytes_at](const Column& column, std::size_t row, ColumnBuilder& out) {
                         out.append_text(with_texts(trim(column.text(row)), &to, places));
                     });
}

}  // namespace headrace::pg
