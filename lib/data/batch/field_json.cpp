#include "data/batch/field_json.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "data/values/json.hpp"
#include "headrace/value.hpp"

namespace headrace {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::string_view, 3> matches{"automatic", "name", "position"};
constexpr std::array<std::string_view, 3> decimal_marks{"", "point", "comma"};
constexpr std::array<std::string_view, 4> date_orders{"", "ymd", "dmy", "mdy"};
constexpr int most_decimals = 38;

template <class Enum, std::size_t count>
Enum choice_of(const std::array<std::string_view, count>& words, const std::string& word) {
    const auto found = std::ranges::find(words, word);
    if (found == words.end()) throw BadValue(in_quotes(word) + " is not known");
    return static_cast<Enum>(found - words.begin());
}

Type type_named(const std::string& name) {
    for (int kind = 0; kind <= static_cast<int>(Kind::interval); ++kind) {
        const bool has_scale = static_cast<Kind>(kind) == Kind::decimal && name.ends_with(')');
        for (int scale = has_scale ? -most_decimals : 0; scale <= (has_scale ? most_decimals : 0); ++scale) {
            const Type type(static_cast<Kind>(kind), scale);
            if (type.name() == name) return type;
            if (Type::list_of(type).name() == name) return Type::list_of(type);
        }
    }
    throw BadValue(in_quotes(name) + " is not a type");
}

Field field_of(const Json& json) {
    if (json.is_string()) return {.name = json.get<std::string>(), .spelling = {.sampled = true}};
    Field field{.name = json.at("name").get<std::string>(),
                .type = type_named(json.value("type", "text")),
                .declared = json.value("declared", ""),
                .spelling = {.sampled = json.value("sampled", false),
                             .decimal_mark = choice_of<DecimalMark>(decimal_marks, json.value("decimal_mark", "")),
                             .own_decimal_mark = json.value("own_decimal_mark", false),
                             .date_order = choice_of<DateOrder>(date_orders, json.value("date_order", "")),
                             .mixed = json.value("mixed", false),
                             .currency = json.value("currency", ""),
                             .has_own_numbers = json.value("own_numbers", false)},
                .zone = json.value("zone", ""),
                .origin = json.value("from_folder", false) ? Field::Origin::path : Field::Origin::record,
                .list_size = json.value("list_size", std::size_t{0})};
    if (json.contains("looks_like")) field.looks_like = type_named(json.value("looks_like", ""));
    if (json.contains("srid"))
        field.geometry = {.srid = json.value("srid", 0), .spherical = json.value("spherical", false)};
    if (json.contains("bytes_at")) json.at("bytes_at").get_to(field.bytes_at);
    return field;
}

}  // namespace

/// This runs for each reject of a typed input, so it builds no tree.
void FieldsJson::add(const Field& field, const ValueNote& note) {
    std::string more;
    const auto plain = [&](std::string_view key, std::string_view value) {
        more.append(",\"").append(key).append("\":").append(value);
    };
    const auto flag = [&](std::string_view key, bool is_set) { is_set ? plain(key, "true") : void(); };
    const auto text = [&](std::string_view key, std::string_view value) {
        if (!value.empty()) plain(key, json_quote(value));
    };
    const Spelling& spelling = field.spelling;
    if (field.type != Type(Kind::text)) text("type", field.type.name());
    if (field.looks_like) text("looks_like", field.looks_like->name());
    text("declared", field.declared);
    text("decimal_mark", decimal_marks.at(static_cast<std::size_t>(spelling.decimal_mark)));
    flag("own_decimal_mark", spelling.own_decimal_mark);
    text("date_order", date_orders.at(static_cast<std::size_t>(spelling.date_order)));
    flag("mixed", spelling.mixed);
    text("currency", spelling.currency);
    flag("own_numbers", spelling.has_own_numbers);
    text("zone", note.zone);
    if (note.offset) plain("offset", std::to_string(*note.offset));
    flag("absent", note.is_absent);
    flag("from_folder", field.origin == Field::Origin::path);
    if (field.list_size > 0) plain("list_size", std::to_string(field.list_size));
    if (field.geometry) plain("srid", std::to_string(field.geometry->srid));
    flag("spherical", field.geometry && field.geometry->spherical);
    if (!field.bytes_at.empty())
        plain("bytes_at", Json(field.bytes_at).dump(-1, ' ', false, Json::error_handler_t::replace));

    if (!list_.empty()) list_ += ',';
    if (more.empty() && spelling.sampled) return void(list_ += json_quote(field.name));
    flag("sampled", spelling.sampled);
    list_.append(R"({"name":)").append(json_quote(field.name)).append(more) += '}';
}

std::string FieldsJson::members(Match match) const {
    return fmt::format(R"("match":"{}","fields":[{}])", matches.at(static_cast<std::size_t>(match)), list_);
}

StoredFields fields_of_reading(std::string_view reading) {
    const Json json = Json::parse(reading);
    std::vector<Field> fields;
    std::vector<ValueNote> notes;
    for (const Json& each : json.value("fields", Json::array())) {
        Field& field = fields.emplace_back(field_of(each));
        ValueNote& note = notes.emplace_back(ValueNote{.is_absent = each.contains("absent")});
        if (!each.contains("offset")) continue;
        note.offset = each.value("offset", std::int32_t{0});
        // Without any zone, the offsets of a field of text would not be looked at.
        field.zone = "UTC";
    }
    return {.schema = Schema(std::move(fields), choice_of<Match>(matches, json.value("match", "name"))),
            .notes = std::move(notes)};
}

}  // namespace headrace
