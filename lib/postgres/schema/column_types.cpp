#include "postgres/schema/column_types.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "postgres/client/connection.hpp"

namespace headrace::pg {
namespace {

/// The types that one is made of.
constexpr const char* all_parts_sql = R"(
    pg_catalog.unnest(ARRAY[greatest(typbasetype, typelem), (SELECT rngsubtype FROM pg_catalog.pg_range WHERE rngtypid = id)]
                      || ARRAY(SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid AND attnum > 0)))";

/// One row for each type that the given ones are made of or, for a composite, one for each of its attributes.
constexpr const char* types_sql = R"(
    WITH RECURSIVE wanted(id) AS (
        SELECT pg_catalog.unnest($1::oid[]) UNION SELECT {} FROM wanted JOIN pg_catalog.pg_type t ON t.oid = id)
    SELECT t.oid, typtype, coalesce((SELECT rngsubtype FROM pg_catalog.pg_range WHERE rngtypid = id), typbasetype),
           typtypmod, CASE WHEN typinput = 'pg_catalog.array_in'::regproc THEN typelem END,
           pg_catalog.format_type(t.oid, -1),
           (SELECT 'OPERATOR(' || pg_catalog.quote_ident(nspname) || '.=)'
            FROM pg_catalog.pg_operator JOIN pg_catalog.pg_namespace n ON n.oid = oprnamespace
            WHERE oprname = '=' AND oprleft = t.oid AND oprright = t.oid AND oprnamespace = typnamespace),
           typcategory, CASE WHEN t.oid = 790 THEN 1.5::numeric::money::text END,
           (SELECT pg_catalog.string_agg(enumlabel || '|', '') FROM pg_catalog.pg_enum
            WHERE enumtypid = t.oid AND pg_catalog.length(enumlabel) <= 10),
           (SELECT extname || '.' || typname FROM pg_catalog.pg_depend JOIN pg_catalog.pg_extension e ON e.oid = refobjid
            WHERE classid = t.tableoid AND objid = t.oid AND deptype = 'e' AND typreceive::oid <> 0),
           attname, atttypid, atttypmod
    FROM wanted JOIN pg_catalog.pg_type t ON t.oid = id
    LEFT JOIN pg_catalog.pg_attribute ON attrelid = typrelid AND attnum > 0 AND NOT attisdropped
    ORDER BY t.oid, attnum)";

struct TypeRow {
    char kind = 'b';
    std::uint32_t base = 0;  ///< Of a domain or a range.
    int modifier = -1;
    std::uint32_t element = 0;
    std::string name;
    std::string equals;
    char category = 0;
    std::string in_extension;  ///< The extension's name and the type's, with a dot between.
    std::vector<std::string> short_labels{};
    DecimalMark money_mark = DecimalMark::unknown;
    std::vector<TypeMember> attributes{};  ///< Their types have only a modifier.
};

using TypeRows = std::map<std::uint32_t, TypeRow>;

TypeRow type_row_of(const Record& row) {
    TypeRow type{.kind = row.text(1)[0],
                 .base = static_cast<std::uint32_t>(row.number(2)),
                 .modifier = static_cast<int>(row.number(3)),
                 .element = static_cast<std::uint32_t>(row.number(4)),
                 .name = row.text(5),
                 .equals = row.text(6),
                 .category = row.text(7)[0],
                 .in_extension = row.text(10)};
    if (const std::string money = row.text(8); !money.empty())
        type.money_mark = money.find("1,5") != std::string::npos ? DecimalMark::comma : DecimalMark::point;
    const std::string labels = row.text(9);
    for (std::size_t at = 0; at < labels.size(); at += type.short_labels.back().size() + 1)
        type.short_labels.push_back(labels.substr(at, labels.find('|', at) - at));
    return type;
}

/// An extension's types have other oids in each database, and anyone may give a type of their own such a name.
Codec codec_of(std::uint32_t oid, const TypeRow& row) {
    static const std::map<std::uint32_t, Codec> built_in{
        {26, Codec::oid},   {600, Codec::point},   {650, Codec::cidr},  {774, Codec::macaddr8}, {829, Codec::macaddr},
        {869, Codec::inet}, {1266, Codec::timetz}, {1560, Codec::bits}, {1562, Codec::bits}};
    static const std::map<std::string_view, Codec> of_extensions{
        {"citext.citext", Codec::citext},      {"ltree.ltree", Codec::ltree},
        {"hstore.hstore", Codec::hstore},      {"vector.vector", Codec::vector},
        {"vector.halfvec", Codec::halfvec},    {"vector.sparsevec", Codec::sparsevec},
        {"postgis.geometry", Codec::geometry}, {"postgis.geography", Codec::geography}};
    if (row.kind == 'e') return Codec::label;
    if (row.kind == 'r') return Codec::range;
    if (row.kind == 'c') return Codec::composite;
    if (const auto known = built_in.find(oid); known != built_in.end()) return known->second;
    const auto known = of_extensions.find(row.in_extension);
    return known != of_extensions.end() ? known->second : basic_codec(oid);
}

ColumnType resolve_type(const TypeRows& types, std::uint32_t oid, int modifier) {
    const TypeRow& row = types.at(oid);
    if (row.kind == 'd') {
        ColumnType type = resolve_type(types, row.base, row.modifier);
        type.domain = true;
        return type;
    }
    if (row.element != 0) {
        const ColumnType element = resolve_type(types, row.element, modifier);
        // PostGIS separates the elements of its arrays with colons.
        return {.codec = element.array || element.is_spatial() ? Codec::none : element.codec,
                .array = true,
                .domain = element.domain,
                .time_range = element.time_range,
                .oid = row.element,
                .modifier = element.modifier,
                .base_name = row.name,
                .category = element.category,
                .zoned_range = element.zoned_range,
                .members = element.members};
    }
    std::vector<TypeMember> members = row.attributes;
    if (row.kind == 'r') members.emplace_back().oid = row.base;
    for (TypeMember& member : members) member.type = resolve_type(types, member.oid, member.type.modifier);
    return {.codec = codec_of(oid, row),
            .time_range = oid == 3908 || oid == 3910 || oid == 3912 || (oid >= 4533 && oid <= 4535),
            .oid = oid,
            .modifier = modifier,
            .base_name = row.name,
            .equals = row.equals.empty() ? "=" : row.equals,
            .category = row.category,
            .zoned_range = oid == 3910 || oid == 4534,
            .money_mark = row.money_mark,
            .short_labels = row.short_labels,
            .members = std::move(members)};
}

}  // namespace

Codec basic_codec(std::uint32_t oid) {
    static const std::map<std::uint32_t, Codec> codecs{
        {16, Codec::boolean},   {17, Codec::bytea},       {20, Codec::int8},          {21, Codec::int2},
        {23, Codec::int4},      {25, Codec::text},        {114, Codec::json},         {700, Codec::float4},
        {701, Codec::float8},   {1042, Codec::text},      {1043, Codec::text},        {1082, Codec::date},
        {1083, Codec::time},    {1114, Codec::timestamp}, {1184, Codec::timestamptz}, {1186, Codec::interval},
        {1700, Codec::numeric}, {2950, Codec::uuid},      {3802, Codec::jsonb}};
    const auto known = codecs.find(oid);
    return known != codecs.end() ? known->second : Codec::none;
}

void resolve_types(std::vector<TableColumn>& columns, const AskCatalog& ask, bool is_mpp) {
    std::vector<std::string> unknown;
    for (const TableColumn& column : columns) {
        if (column.type.codec == Codec::none) unknown.push_back(std::to_string(column.type.oid));
    }
    if (unknown.empty()) return;
    TypeRows types;
    // Greenplum allows little in a recursive query, so its ranges and composites go as text.
    const std::string sql =
        fmt::format(fmt::runtime(types_sql), is_mpp ? "greatest(typbasetype, typelem)" : all_parts_sql);
    for (const Record& row : ask(sql, array_parameter(unknown))) {
        TypeRow& type = types.try_emplace(static_cast<std::uint32_t>(row.number(0)), type_row_of(row)).first->second;
        if (is_mpp && (type.kind == 'r' || type.kind == 'c')) type.kind = 'b';
        if (type.kind != 'c' || row.is_null(11)) continue;
        type.attributes.push_back({.name = row.text(11),
                                   .oid = static_cast<std::uint32_t>(row.number(12)),
                                   .type = {.modifier = static_cast<int>(row.number(13))}});
    }
    for (TableColumn& column : columns) {
        if (column.type.codec == Codec::none) column.type = resolve_type(types, column.type.oid, column.type.modifier);
    }
}

}  // namespace headrace::pg
