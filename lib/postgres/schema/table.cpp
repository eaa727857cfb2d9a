#include "postgres/schema/table.hpp"

#include "base/names.hpp"
#include "base/strings.hpp"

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

Type ColumnType::as_type() const {
    return array ? Type::list_of(kind_of(codec)) : Type(kind_of(codec));
}

void Table::index_columns() {
    for (std::size_t i = 0; i < columns.size(); ++i) {
        by_name.emplace(columns[i].name, i);
        by_key.emplace(name_key(columns[i].name), i);
        by_loose_key.emplace(loose_name_key(columns[i].name), i);
    }
}

const TableColumn* Table::find(std::string_view name) const {
    if (const auto exact = by_name.find(name); exact != by_name.end()) return &columns[exact->second];
    if (const std::string key = name_key(name); by_key.contains(key))
        return by_key.count(key) == 1 ? &columns[by_key.find(key)->second] : nullptr;
    const TableColumn* clipped = nullptr;
    for (const TableColumn& column : columns) {
        if (is_clipped_from(column.name, name) && (clipped == nullptr || column.name.size() > clipped->name.size()))
            clipped = &column;
    }
    const std::string key = loose_name_key(name);
    return clipped == nullptr && by_loose_key.count(key) == 1 ? &columns[by_loose_key.find(key)->second] : clipped;
}

}  // namespace headrace::pg
