#include "hudi/table/table_schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "formats/avro/avro_columns.hpp"
#include "hudi/faults.hpp"

namespace headrace::hudi {
namespace {

using Form = AvroType::Form;

constexpr std::array meta_fields{meta::commit_time, "_hoodie_commit_seqno", meta::record_key, meta::partition_path,
                                 "_hoodie_file_name"};

}  // namespace

TableSchema::TableSchema(const AvroType& record, const Config& config) : record_{.form = Form::record} {
    const auto text = std::make_shared<const AvroType>(AvroType{.form = Form::string});
    std::vector<std::string> names;
    const auto add = [&](const AvroType::Member& field) {
        if (has(field.name)) return;
        record_.members.push_back(field);
        names.push_back(field.name);
    };
    for (const char* name : meta_fields) add({name, text});
    std::ranges::for_each(record.members, add);
    if (config.drops_partition_fields) {
        const std::string first = config.value("table.create.schema");
        const AvroType::Pointer created = first.empty() ? text : parse_avro_schema(first);
        for (const std::string& name : config.partition_fields)
            add(created->field(name) != nullptr ? *created->field(name) : AvroType::Member{name, text});
    }
    columns_ = AvroColumns(record_, names).finish().schema();
}

const AvroType::Member& TableSchema::field(std::string_view name) const {
    if (const AvroType::Member* found = record_.field(name)) return *found;
    refuse(fmt::format("the source has no column {:?}", name));
}

Type TableSchema::type_of(std::string_view name) const {
    return columns_[static_cast<std::size_t>(&field(name) - record_.members.data())].type;
}

std::string TableSchema::sql_type(std::string_view name) const {
    static const std::map<Kind, std::string> names{{Kind::int32, "integer"}, {Kind::int64, "bigint"},
                                                   {Kind::float32, "real"},  {Kind::float64, "double precision"},
                                                   {Kind::bytes, "bytea"},   {Kind::json, "jsonb"}};
    const Type type = type_of(name);
    const AvroType& whole = field(name).type->without_null();
    const AvroType& item = type.list ? whole.item().without_null() : whole;
    std::string sql = names.contains(type.kind) ? names.at(type.kind) : type.item().name();
    if (item.logical == "decimal") sql = fmt::format("numeric({}, {})", item.precision, item.scale);
    return type.list ? sql + "[]" : sql;
}

std::string TableSchema::column_of(const std::string& path) const {
    return has(path) ? path : path.substr(0, path.find('.'));
}

const AvroType::Member* TableSchema::field_at(const std::string& path) const {
    const AvroType::Member* found = record_.field(column_of(path));
    for (std::size_t dot = column_of(path).size(); found != nullptr && dot < path.size();) {
        const std::size_t end = std::min(path.find('.', dot + 1), path.size());
        found = found->type->without_null().field(path.substr(dot + 1, end - dot - 1));
        dot = end;
    }
    return found;
}

std::string time_unit_of(const AvroType& type) {
    const std::string& logical = type.without_null().logical;
    return logical.find("timestamp-") != std::string::npos ? logical.substr(logical.rfind('-') + 1) : "";
}

bool is_meta_field(std::string_view name) {
    return name == meta::operation || std::ranges::find(meta_fields, name) != meta_fields.end();
}

}  // namespace headrace::hudi
