#include "kafka/decoding/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/kafka/fault.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

using Declared = TableDefinition::Column;
using Family = Column::Family;

Family family_of(const Declared& column) {
    static const std::map<std::string_view, Family> by_name{
        {"text", Family::text},         {"character varying", Family::text},
        {"bpchar", Family::text},       {"citext", Family::text},
        {"bit", Family::bits},          {"bit varying", Family::bits},
        {"geometry", Family::geometry}, {"geography", Family::geometry},
        {"hstore", Family::hstore},     {"time with time zone", Family::time},
        {"point", Family::point}};
    static const std::map<Kind, Family> by_kind{
        {Kind::int16, Family::integer},     {Kind::int32, Family::integer},
        {Kind::int64, Family::integer},     {Kind::float32, Family::real},
        {Kind::float64, Family::real},      {Kind::decimal, Family::numeric},
        {Kind::bytes, Family::bytes},       {Kind::uuid, Family::uuid},
        {Kind::json, Family::json},         {Kind::date, Family::date},
        {Kind::time, Family::time},         {Kind::timestamp, Family::timestamp},
        {Kind::interval, Family::interval}, {Kind::timestamptz, Family::timestamptz}};
    if (const auto found = by_kind.find(column.type.kind); found != by_kind.end()) return found->second;
    const auto found = by_name.find(column.type_name);
    return found != by_name.end() ? found->second : Family::other;
}

/// What the column suggests for a message without an envelope.
Encoding debezium_encoding(const Declared& declared, Family family, const Settings& settings) {
    using enum Encoding::Kind;
    switch (family) {
        case Family::bytes: return {base64};
        case Family::bits: return {bits, declared.type_name == "bit" ? declared.precision : std::nullopt};
        case Family::date: return {days};
        case Family::time: return {time_of_day};
        case Family::interval: return {duration, 6};
        case Family::timestamp:
        case Family::timestamptz: return {instant};
        default: break;
    }
    if (!settings.base64_decimals) return {};
    if (declared.type_name == "money") return {decimal, 2};
    if (family != Family::numeric) return {};
    return {decimal, declared.precision ? std::optional(declared.type.scale) : std::nullopt};
}

Encoding usual_encoding(const Declared& declared, Family family, const Settings& settings) {
    if (family == Family::bytes && settings.hex_binary) return {Encoding::Kind::hex};
    if (settings.is_debezium()) {
        Encoding suggested = debezium_encoding(declared, family, settings);
        suggested.is_unsettled = suggested.kind != Encoding::Kind::plain;
        return suggested;
    }
    if (family != Family::bytes || settings.has_plain_rows()) return {};
    return {settings.format == Format::canal ? Encoding::Kind::latin1 : Encoding::Kind::base64};
}

bool is_named(std::string_view table, std::string_view name) {
    const std::string own = ascii_lower(table);
    return name.empty() || own == ascii_lower(name) || own.ends_with('.' + ascii_lower(name));
}

Schema text_fields(const std::vector<std::string>& names) {
    std::vector<Field> fields;
    for (const std::string& name : names) fields.push_back({.name = name});
    return Schema(std::move(fields), Match::by_name);
}

}  // namespace

Table::Table(TableDefinition definition, std::string name, const Settings& settings) {
    definition_ = std::move(definition);
    name_ = std::move(name);
    std::vector<FieldMapper::Column> named;
    for (const Declared& declared : definition_.columns) {
        named.push_back({declared.name, declared.generated, declared.serial});
        places_.push_back(declared.generated ? generated_column : no_column);
    }
    mapper_ = FieldMapper(std::move(named));
    std::vector<std::string> names;
    for (const std::size_t index : settings.format == Format::delimited
                                       ? mapper_.by_position(settings.exclude_columns, settings.exclude_serial)
                                       : mapper_.by_position()) {
        places_[index] = columns_.size();
        add(definition_.columns[index], settings);
        names.push_back(definition_.columns[index].name);
    }
    if (names.empty()) throw BadMessage({error_class::mismatch, "the table has no column that takes a value", name_});
    choose_key(settings);
    for (const std::size_t index : key_) key_names_.push_back(columns_[index].name);
    schema_ = text_fields(names);
    key_schema_ = text_fields(key_names());
}

Column column_of_type(std::string_view sql_type) {
    static const std::map<std::string_view, Family> families{
        {"text", Family::text},           {"smallint", Family::integer},
        {"integer", Family::integer},     {"bigint", Family::integer},
        {"real", Family::real},           {"float8", Family::real},
        {"numeric", Family::numeric},     {"bytea", Family::bytes},
        {"jsonb", Family::json},          {"varbit", Family::bits},
        {"date", Family::date},           {"point", Family::point},
        {"timestamp", Family::timestamp}, {"timestamptz", Family::timestamptz},
        {"geometry", Family::geometry}};
    const auto family = families.find(sql_type.substr(0, sql_type.find('[')));
    return {.family = family != families.end() ? family->second : Family::other, .list = sql_type.ends_with("[]")};
}

std::vector<std::string> key_setting_for(std::string_view table, const Settings& settings) {
    const auto is_own = [&](const ForColumn<bool>& part) { return !part.table.empty() && is_named(table, part.table); };
    const bool has_own = std::ranges::any_of(settings.key, is_own);
    std::vector<std::string> columns;
    for (const ForColumn<bool>& part : settings.key) {
        if (has_own ? is_own(part) : part.table.empty()) columns.push_back(part.column);
    }
    return columns;
}

template <class T>
std::optional<T> Table::set_for_next(const std::vector<ForColumn<T>>& values) const {
    std::optional<T> found;
    for (const ForColumn<T>& each : values) {
        const bool meant =
            find(each.column) == columns_.size() || each.column == fmt::format("#{}", columns_.size() + 1);
        if (meant && is_named(name_, each.table) && (!found || !each.table.empty())) found = each.value;
    }
    return found;
}

void Table::add(const Declared& declared, const Settings& settings) {
    using enum Encoding::Kind;
    Column column{.name = declared.name,
                  .family = family_of(declared),
                  .kind = declared.type.kind,
                  .list = declared.type.list,
                  .precision = declared.precision,
                  .default_sql = declared.default_sql};
    column.encoding = usual_encoding(declared, column.family, settings);
    column.format = set_for_next(settings.column_formats);
    const std::optional<int> unit = set_for_next(settings.time_units);
    if (const std::optional<int> scale = set_for_next(settings.scales)) {
        column.encoding = {decimal, scale};
        column.encoding_is_set = true;
    } else if (unit && (column.is_dated() || column.family == Family::time || column.family == Family::interval)) {
        column.encoding = {column.is_dated() ? instant : duration, unit};
        column.encoding_is_set = true;
    }
    columns_.push_back(std::move(column));
}

void Table::choose_key(const Settings& settings) {
    for (const std::string& column : key_setting_for(name_, settings)) {
        key_.push_back(find(column));
        if (key_.back() >= columns_.size()) {
            throw BadMessage({error_class::invalid_key,
                              fmt::format("the setting key names {}, which is no column of the rows", shown(column)),
                              name_});
        }
    }
    if (!key_.empty()) return;
    for (const std::string& column : definition_.primary_key) key_.push_back(find(column));
    if (std::ranges::any_of(key_, [&](std::size_t index) { return index >= columns_.size(); })) key_.clear();
}

FieldMapper::Found Table::match(std::string_view name) const {
    const std::optional<FieldMapper::Found> found = mapper_.by_name(name);
    return found ? FieldMapper::Found{places_[found->column], found->closeness} : FieldMapper::Found{no_column};
}

}  // namespace headrace::kafka
