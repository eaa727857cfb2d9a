#include "kafka/decoding/new_columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>

#include "headrace/kafka/fault.hpp"
#include "headrace/value.hpp"
#include "kafka/decoding/value_formatter.hpp"
#include "kafka/spelling.hpp"

namespace headrace::kafka {
namespace {

constexpr std::size_t longest_name = 63;
/// A producer that puts data into its fields' names would otherwise use the server's 1,600 up.
constexpr std::size_t most_columns = 1000;

struct NewColumn {
    std::string name;
    std::string type;
    const Encoding* encoding = nullptr;
};

/// Debezium's names are a database's own. Others become names that need no quotes for their letter case.
std::string new_name(std::string_view name, const Settings& settings) {
    if (name.empty() || name.size() > longest_name || !is_storable(name)) {
        throw BadMessage(error_class::mismatch,
                         fmt::format("{} cannot be a name, which is text of 1 to {} bytes", shown(name), longest_name));
    }
    return settings.is_debezium() ? std::string(name) : ascii_lower(name);
}

std::optional<std::int64_t> whole_number(std::string_view text) {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// As in 2024-03-01T12:00:00Z. Other spellings are too easily something else, for one value to tell.
bool is_iso_instant(std::string_view text) {
    constexpr std::string_view form = "0000-00-00T00:00:00";
    const auto fits = [](char wanted, char c) { return wanted == '0' ? is_digit(c) : wanted == c; };
    if (text.size() <= form.size() || !std::ranges::equal(form, text.substr(0, form.size()), fits)) return false;
    const std::size_t zone = text.find_first_not_of(".0123456789", form.size());
    return zone != std::string_view::npos &&
           (text.substr(zone) == "Z" || ((text[zone] == '+' || text[zone] == '-') && text.size() - zone == 6));
}

std::string type_of_value(const Json& value) {
    switch (value.type) {
        case Json::Type::boolean: return "boolean";
        case Json::Type::number: return whole_number(value.raw) ? "bigint" : "numeric";
        case Json::Type::string: return is_iso_instant(value.text) ? "timestamptz" : "text";
        default: return "jsonb";
    }
}

NewColumn column_for(Database& database, const Json& field, const Encodings* encodings, const Settings& settings) {
    NewColumn column{.name = new_name(field.name, settings), .type = {}};
    if (encodings != nullptr) column.encoding = encodings->find(field.name);
    if (column.encoding == nullptr && settings.is_debezium()) {
        throw BadMessage({error_class::mismatch,
                          "without its schema, Debezium does not say what type a field has; make the column yourself, "
                          "or set the converter's schemas.enable",
                          {},
                          shown(field.name)});
    }
    column.type = column.encoding != nullptr ? column.encoding->sql_type : type_of_value(field);
    if (column.type.starts_with("geo") &&
        database.query("SELECT FROM pg_catalog.pg_extension WHERE extname = 'postgis'").empty())
        column.type = "jsonb";
    return column;
}

/// For a default that is an expression, such as now(), Debezium gives the type's zero.
bool stands_for_expression(std::string_view type, std::string_view text) {
    return text.starts_with("1970-01-01") || text == "00000000-0000-0000-0000-000000000000" ||
           (type.starts_with("time") && text.starts_with("00:00:00"));
}

/// The column's definition, with the source's default, which also fills the rows that are there.
std::string definition_of(Database& database, const NewColumn& column, const Settings& settings) {
    std::string definition = Database::quote_name(column.name) + ' ' + column.type;
    if (column.encoding == nullptr || column.encoding->default_json.empty()) return definition;
    const std::string list = '[' + column.encoding->default_json + ']' + std::string(JsonParser::padding, ' ');
    JsonParser parser;
    const Json& value = *(*parser.parse({list.data(), list.size() - JsonParser::padding}).begin()).begin();
    ValueFormatter formatter(settings);
    try {
        const std::optional<std::string_view> text =
            formatter.spell(value, column_of_type(column.type), *column.encoding);
        if (!text || (settings.is_debezium() && stands_for_expression(column.type, *text))) return definition;
        const std::string sql = fmt::format("SELECT pg_catalog.quote_literal($1::text), $1::text::{}", column.type);
        return definition + " DEFAULT " + database.query(sql, {std::string(*text)}).at(0).text(0);
    } catch (const BadValue& bad) {
        throw BadMessage({error_class::insertion, fmt::format("its default is bad: {}", bad.what()), {}, column.name});
    }
}

/// A plain row's Kafka key may well repeat, so it is not taken for the row's.
std::vector<std::string> source_key(const Event& event, const Image& message_key) {
    std::vector<std::string> names;
    if (event.key_names != nullptr && event.key_names->is(Json::Type::array)) {
        for (const Json& name : *event.key_names) names.emplace_back(name.text);
    } else if (message_key.row != nullptr) {
        for (const Json& part : *message_key.row) {
            if (!part.name.starts_with("__dbz__")) names.emplace_back(part.name);
        }
    }
    return names;
}

/// Returns its qualified and quoted name.
std::string name_for(Database& database, const SourceTable& source, const Settings& settings) {
    std::string target = target_for(source, settings);
    if (!target.empty()) return database.qualified_name(target);
    const std::string schema = ascii_lower(source.schema);
    if (schema == "headrace" || schema == "matrixgate_internal" || schema == "information_schema" ||
        schema.starts_with("pg_"))
        throw BadMessage(error_class::no_table, "a message cannot make a table in the schema " + shown(source.schema));
    if (!schema.empty()) target = Database::quote_name(new_name(source.schema, settings)) + '.';
    return database.qualified_name(target + Database::quote_name(new_name(source.name, settings)));
}

void create_schema_of(Database& database, const std::string& table) {
    const std::string schema = table.substr(0, table.find("\".\"") + 1);
    const char* const look =
        R"(SELECT FROM pg_catalog.pg_namespace WHERE '"' || replace(nspname, '"', '""') || '"' = $1)";
    if (!schema.empty() && database.query(look, {schema}).empty()) database.execute("CREATE SCHEMA " + schema);
}

}  // namespace

bool needs_column(const Json& field, const Encodings* encodings, const Settings& settings) {
    return !is_metadata(field.name, settings) &&
           (!field.is(Json::Type::null) || (encodings != nullptr && encodings->find(field.name) != nullptr));
}

void create_table(Database& database, const SourceTable& source, const Event& event, const Image& message_key,
                  const Settings& settings) {
    const std::string table = name_for(database, source, settings);
    std::vector<std::string> key = key_setting_for(unquoted(table), settings);
    if (key.empty()) key = source_key(event, message_key);
    std::vector<std::string> definitions;
    std::set<std::string> names;
    for (const Json& field : *event.after.row) {
        if (!needs_column(field, event.after.encodings, settings)) continue;
        NewColumn column = column_for(database, field, event.after.encodings, settings);
        // A key's default is a sequence's, which Debezium gives as 0.
        if (std::ranges::count(key, field.name) > 0) column.encoding = nullptr;
        if (names.insert(column.name).second) definitions.push_back(definition_of(database, column, settings));
    }
    if (definitions.empty() || definitions.size() > most_columns) {
        throw BadMessage({error_class::mismatch, fmt::format("a new table needs from 1 to {} columns", most_columns),
                          unquoted(table)});
    }
    for (std::string& column : key) {
        if (!names.contains(column) && !names.contains(column = ascii_lower(column)))
            throw BadMessage(
                {error_class::invalid_key, "the row lacks a part of its key", unquoted(table), shown(column)});
        column = Database::quote_name(column);
    }
    if (!key.empty())
        definitions.push_back(
            fmt::format("{} ({})", settings.null_keys ? "UNIQUE" : "PRIMARY KEY", fmt::join(key, ", ")));
    database.transaction([&] {
        database.execute("SELECT pg_catalog.pg_advisory_xact_lock(7522525896800494439)");
        create_schema_of(database, table);
        database.execute(fmt::format("CREATE TABLE IF NOT EXISTS {} ({})", table, fmt::join(definitions, ", ")));
    });
}

std::vector<std::string> column_additions(Database& database, const Table& table, const Image& row,
                                          const Settings& settings) {
    std::vector<std::string> statements;
    for (const Json& field : *row.row) {
        if (table.find(field.name) != Table::no_column || !needs_column(field, row.encodings, settings)) continue;
        if (table.definition().columns.size() + statements.size() >= most_columns) {
            throw BadMessage({error_class::mismatch, fmt::format("no column is added beyond {}", most_columns),
                              table.name(), shown(field.name)});
        }
        const NewColumn column = column_for(database, field, row.encodings, settings);
        statements.push_back(
            fmt::format("ALTER TABLE {} ADD {}", table.definition().name, definition_of(database, column, settings)));
    }
    return statements;
}

void check_width(const Table& table, const Column& column, const Encoding& encoding, std::string_view text) {
    const char* wider = nullptr;
    if (column.is_number() && !column.format &&
        (text.starts_with('+') || (text.size() > 1 && text[0] == '0' && is_digit(text[1]))))
        throw BadValue(shown(text) + " looks like a code, which a column of numbers would change; make the column text",
                       column.name);
    if (column.family == Column::Family::integer) {
        const std::optional<std::int64_t> number = whole_number(text);
        if (!number) {
            double real = 0;
            if (std::from_chars(text.data(), text.data() + text.size(), real).ptr == text.data() + text.size() &&
                !text.empty())
                wider = "numeric";
        } else if ((column.kind == Kind::int16 && !std::in_range<std::int16_t>(*number)) ||
                   (column.kind == Kind::int32 && !std::in_range<std::int32_t>(*number))) {
            wider = "bigint";
        }
    } else if ((column.kind == Kind::float32 && encoding.sql_type == "float8") ||
               (column.kind == Kind::date && encoding.sql_type == "timestamp")) {
        wider = encoding.sql_type.c_str();
    }
    if (wider == nullptr) return;
    throw TableTooNarrow(fmt::format("ALTER TABLE {} ALTER {} TYPE {}", table.definition().name,
                                     Database::quote_name(column.name), wider));
}

}  // namespace headrace::kafka
