#include "hudi/table/projection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include "formats/avro/avro_columns.hpp"
#include "formats/avro/json.hpp"
#include "hudi/faults.hpp"
#include "hudi/format/ordering.hpp"

namespace headrace::hudi {
namespace {

bool has_same_layout(Type from, Type to) {
    const auto both_among = [&](Kind a, Kind b) {
        return (from.kind == a && to.kind == b) || (from.kind == b && to.kind == a);
    };
    return !from.list && !to.list &&
           (both_among(Kind::text, Kind::bytes) || both_among(Kind::timestamp, Kind::timestamptz));
}

Column converted(const Column& column, Type type) {
    if (column.type() == type) return column;
    if (has_same_layout(column.type(), type)) return {type, column.size(), column.layout()};
    if (column.type().list && type.list) {
        const auto both =
            std::make_shared<std::pair<Column, Column>>(column, converted(*column.layout().items, type.item()));
        ColumnLayout layout = column.layout();
        layout.items = std::shared_ptr<const Column>(both, &both->second);
        return {type, column.size(), std::move(layout)};
    }
    ColumnBuilder builder(type);
    // Hudi widens a float by way of its shortest text, so that 0.1 stays 0.1.
    const bool by_text = column.type() == Type(Kind::float32) && type == Type(Kind::float64);
    for (std::size_t row = 0; row < column.size(); ++row) {
        if (by_text && !column.is_null(row) && std::isfinite(column.values<float>()[row])) {
            builder.append_text(fmt::format("{}", column.values<float>()[row]));
        } else {
            builder.append(column.value(row));
        }
    }
    return builder.finish();
}

std::string without_escapes(std::string_view text) {
    std::string plain;
    for (std::size_t at = 0; at < text.size(); ++at) {
        std::uint8_t byte = 0;
        const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                               std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16).ptr == &text[at + 2] + 1;
        plain += is_escape ? static_cast<char>(byte) : text[at];
        at += is_escape ? 2 : 0;
    }
    return plain;
}

}  // namespace

const Column* column_named(const Batch& batch, std::string_view name) {
    const std::vector<Field>& fields = batch.schema().fields();
    const auto found = std::ranges::find(fields, name, &Field::name);
    return found != fields.end() ? &batch.column(static_cast<std::size_t>(found - fields.begin())) : nullptr;
}

Projection::Projection(const Config& config, const TableSchema& table, const std::vector<std::string>& names)
    : config_(&config), table_(&table) {
    std::vector<Field> fields;
    for (const std::string& name : names) {
        if (std::ranges::find(names_, name) != names_.end()) continue;
        names_.push_back(name);
        fields.push_back({name, table.type_of(name)});
    }
    schema_ = Schema(std::move(fields), Match::by_name);
}

Projection Projection::with(const std::vector<std::string>& paths) const {
    std::vector<std::string> names = names_;
    for (const std::string& path : paths) {
        if (table_->has(table_->column_of(path))) names.push_back(table_->column_of(path));
    }
    return {*config_, *table_, names};
}

Column Projection::from_folders(const std::string& name, const std::string& partition) const {
    const std::vector<std::string>& fields = config_->partition_fields;
    std::vector<std::string> folders;
    for (const auto folder : std::views::split(partition, '/')) folders.emplace_back(folder.begin(), folder.end());
    if (fields.size() == 1) folders = {partition};
    const std::string makers = config_->value("table.keygenerator.class") + config_->value("table.keygenerator.type");
    if (folders.size() != fields.size() || makers.find("Timestamp") != std::string::npos ||
        makers.find("TIMESTAMP") != std::string::npos ||
        config_->value("table.partition.fields").find(name + ":TIMESTAMP") != std::string::npos) {
        refuse(
            fmt::format("the column {:?} is dropped from the files (drop.partition.columns), and the folder {:?} "
                        "does not give its exact value: that is not supported",
                        name, partition));
    }
    std::string text = folders[static_cast<std::size_t>(std::ranges::find(fields, name) - fields.begin())];
    if (text.starts_with(name + '=')) text.erase(0, name.size() + 1);
    ColumnBuilder value(table_->type_of(name));
    const bool is_null = text == "__HIVE_DEFAULT_PARTITION__" || (text == "default" && config_->version < 5);
    is_null ? value.append_null() : value.append_text(without_escapes(text));
    return value.finish();
}

Batch Projection::conform(const Batch& stored, const std::string& partition) const {
    std::vector<Column> columns;
    for (const Field& field : schema_.fields()) {
        const std::vector<std::string>& folders = config_->partition_fields;
        try {
            if (const Column* found = column_named(stored, field.name)) {
                columns.push_back(converted(*found, field.type));
            } else if (config_->drops_partition_fields && std::ranges::find(folders, field.name) != folders.end()) {
                columns.push_back(from_folders(field.name, partition).take(std::vector<std::uint32_t>(stored.size())));
            } else {
                columns.push_back(defaults_of(table_->field(field.name), stored.size()));
            }
        } catch (const BadValue& bad) {
            refuse(fmt::format("in {}, the column {:?} does not fit the table's schema: {}", stored.provenance().input,
                               field.name, bad.what()));
        }
    }
    return stored.with_columns(schema_, std::move(columns));
}

void Projection::check_units(const std::string& file,
                             const std::function<std::string(const std::string&)>& unit_of) const {
    for (const std::string& name : names_) {
        const std::string wanted = time_unit_of(*table_->field(name).type);
        if (const std::string found = wanted.empty() ? "" : unit_of(name); !found.empty() && found != wanted) {
            refuse(
                fmt::format("the timestamp column {:?} has the unit {}econds in {}, but {}econds in the table's "
                            "schema, so one of the two labels is wrong",
                            name, found, file, wanted),
                "Have Hudi rewrite the file or, unless it is the key or the precombine field, leave the column out.");
        }
    }
}

Column Projection::values_at(const Batch& rows, const std::string& path) const {
    const AvroType::Member* field = table_->field_at(path);
    if (field == nullptr) refuse(fmt::format("hoodie.properties names the field {:?}, which the schema lacks", path));
    const std::string name = table_->column_of(path);
    const Column& column = *column_named(rows, name);
    if (name == path) return column;
    ColumnBuilder values(defaults_of(*field, 0).type());
    const std::string steps = path.substr(name.size() + 1);
    for (std::size_t row = 0; row < rows.size(); ++row) {
        const Json record = column.is_null(row) ? Json() : parse_json(column.text(row));
        const Json* value = &record;
        for (const auto step : std::views::split(steps, '.')) value = &member(*value, {step.begin(), step.end()});
        value->is_null() ? values.append_null()
                         : values.append_text(value->is_string() ? text_of(*value) : value->dump());
    }
    return values.finish();
}

std::vector<std::string> Projection::orderings(const Batch& rows) const {
    std::vector<std::string> joined(rows.size());
    for (const std::string& path : config_->ordering_fields) {
        // Hudi takes a precombine field that the schema lacks for none.
        if (table_->field_at(path) == nullptr) continue;
        const Column values = values_at(rows, path);
        for (std::size_t row = 0; row < rows.size(); ++row) joined[row] += ordering_of(values, row);
    }
    return joined;
}

}  // namespace headrace::hudi
