#include "postgres/schema/table.hpp"

#include <fmt/format.h>

namespace headrace::pg {
namespace {

Kind kind_of(Codec codec) {
    switch (codec) {
        case Codec::boolean: return Kind::boolean;
        case Codec::int2: return Kind::int16;
        case Codec::int4: return Kind::int32;
        case Codec::int8: return Kind::int64;
        case Codec::float4: return Kind::float32;
        case Codec::float8: return Kind::float64;
        case Codec::numeric: return Kind::decimal;
        case Codec::json:
        case Codec::jsonb: return Kind::json;
        case Codec::bytea: return Kind::bytes;
        case Codec::uuid: return Kind::uuid;
        case Codec::date: return Kind::date;
        case Codec::time: return Kind::time;
        case Codec::timestamp: return Kind::timestamp;
        case Codec::timestamptz: return Kind::timestamptz;
        case Codec::interval: return Kind::interval;
        default: return Kind::text;
    }
}

}  // namespace

std::string ColumnType::equal(const std::string& a, const std::string& b, bool nulls_too) const {
    const std::string values = a + ' ' + equals + ' ' + b;
    return nulls_too ? '(' + values + " OR (" + a + " IS NULL AND " + b + " IS NULL))" : values;
}

std::string ColumnType::identical(const std::string& a, const std::string& b) const {
    if (is(Codec::text) && (oid != bpchar_oid || modifier >= 0))
        return fmt::format(R"((({})::text COLLATE "C" IS NOT DISTINCT FROM ({})::text COLLATE "C"))", a, b);
    if (has_one_spelling() || is_timestamp())
        return fmt::format("(({0})::{2} IS NOT DISTINCT FROM ({1})::{2})", a, b, base_name);
    // This compares the stored bytes, and so also serves types that have no equality, such as json.
    return fmt::format("pg_catalog.record_image_eq(ROW(({0})::{2}), ROW(({1})::{2}))", a, b, base_name);
}

bool ColumnType::has_one_spelling() const {
    constexpr int microseconds = 6;
    if (is_timestamp()) return modifier < 0 || modifier == microseconds;
    return is_integer() || is(Codec::uuid) || is(Codec::date) || is(Codec::boolean) || is(Codec::bytea) ||
           is(Codec::label) || (is(Codec::text) && oid != bpchar_oid);
}

Type ColumnType::as_type() const {
    return array ? Type::list_of(kind_of(codec)) : Type(kind_of(codec));
}

ColumnType ColumnType::element() const {
    ColumnType element = *this;
    element.array = false;
    return element;
}

bool ColumnType::operator==(const ColumnType& other) const = default;

void Table::index_columns() {
    std::vector<FieldMapper::Column> named;
    for (const TableColumn& column : columns) named.push_back({column.name, column.generated, column.from_sequence()});
    mapper = FieldMapper(std::move(named));
}

const TableColumn* Table::find(std::string_view name) const {
    const std::optional<FieldMapper::Found> found = mapper.by_name(name);
    return found ? &columns[found->column] : nullptr;
}

}  // namespace headrace::pg
