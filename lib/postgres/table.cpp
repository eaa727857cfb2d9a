#include "postgres/table.hpp"

#include "base/strings.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t longest_name = 63;

/// The server cuts a longer name, at the end of a character.
std::string_view clipped(std::string_view name) {
    if (name.size() <= longest_name) return name;
    std::size_t size = longest_name;
    while (size > 0 && (name[size] & 0xC0) == 0x80) --size;
    return name.substr(0, size);
}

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

Type ColumnType::as_type() const {
    return array ? Type::list_of(kind_of(codec)) : Type(kind_of(codec));
}

void Table::index_columns() {
    for (std::size_t i = 0; i < columns.size(); ++i) {
        by_name.emplace(columns[i].name, i);
        by_key.emplace(name_key(columns[i].name), i);
    }
}

const TableColumn* Table::find(std::string_view name) const {
    name = clipped(name);
    if (const auto exact = by_name.find(name); exact != by_name.end()) return &columns[exact->second];
    const std::string key = name_key(name);
    return by_key.count(key) == 1 ? &columns[by_key.find(key)->second] : nullptr;
}

}  // namespace headrace::pg
