#include "postgres/source/selection.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <optional>

namespace headrace::pg {
namespace {

/// For the types whose binary form says all that their text does, in a way that a Kind can hold.
std::optional<Kind> exact_kind(std::uint32_t oid) {
    static const std::map<std::uint32_t, Kind> kinds{
        {16, Kind::boolean},     {17, Kind::bytes},         {20, Kind::int64},    {21, Kind::int16},
        {23, Kind::int32},       {25, Kind::text},          {700, Kind::float32}, {701, Kind::float64},
        {1042, Kind::text},      {1043, Kind::text},        {1082, Kind::date},   {1083, Kind::time},
        {1114, Kind::timestamp}, {1184, Kind::timestamptz}, {2950, Kind::uuid}};
    const auto known = kinds.find(oid);
    return known != kinds.end() ? std::optional(known->second) : std::nullopt;
}

/// For each column: its type's name if any server has that type, and whether its binary form means the same there.
std::vector<Record> portable_types(Connection& connection, const std::vector<Connection::ResultColumn>& columns) {
    std::vector<std::string> oids;
    std::vector<std::string> modifiers;
    for (const Connection::ResultColumn& column : columns) {
        oids.push_back(std::to_string(column.type));
        modifiers.push_back(std::to_string(column.modifier));
    }
    return connection.query(R"(
        SELECT CASE WHEN portable THEN pg_catalog.format_type(id, modifier) END, portable AND item.typsend <> 0
        FROM unnest($1::oid[], $2::int[]) WITH ORDINALITY given (id, modifier, place)
            JOIN pg_catalog.pg_type whole ON whole.oid = id
            JOIN pg_catalog.pg_type item ON item.oid = CASE whole.typelem WHEN 0 THEN id ELSE whole.typelem END,
            LATERAL (SELECT id < 10000 AND item.typtype IN ('b', 'r', 'm') AND item.typname !~ '^(reg|pg_n|pg_d|pg_m|unknown)') known (portable)
        ORDER BY place)",
                            {array_parameter(oids), array_parameter(modifiers)});
}

}  // namespace

Selection select_from(Connection& connection, const std::string& relation, const SourceContext& context) {
    const std::vector<Connection::ResultColumn> columns =
        connection.describe(fmt::format("SELECT * FROM {} source LIMIT 0", relation));
    if (columns.empty()) throw Error(ErrorCode::input, "the source has no columns");
    const std::vector<Record> types = portable_types(connection, columns);
    std::vector<Field> fields;
    bool is_portable = true;
    for (std::size_t i = 0; i < columns.size(); ++i) {
        fields.push_back({.name = columns[i].name,
                          .type = exact_kind(columns[i].type).value_or(Kind::text),
                          .declared = types.at(i).is_null(0) ? "text" : types[i].text(0)});
        is_portable = is_portable && types[i].flag(1);
    }
    const bool binary = is_portable && context.takes_binary && context.takes_binary(Schema(fields));

    std::vector<std::string> aliases;
    std::vector<std::string> values;
    for (std::size_t i = 0; i < fields.size(); ++i) {
        aliases.push_back(fmt::format("c{}", i + 1));
        values.push_back(aliases.back() + (binary || exact_kind(columns[i].type) ? "" : "::pg_catalog.text"));
        if (binary) fields[i].type = Kind::bytes;
        fields[i].binary = binary;
    }
    return {.schema = Schema(std::move(fields)),
            .sql = fmt::format("SELECT {} FROM {} source ({})", fmt::join(values, ", "), relation,
                               fmt::join(aliases, ", "))};
}

}  // namespace headrace::pg
