#include "data/batch/csv_record.hpp"

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/batch/clocks.hpp"
#include "data/batch/field_json.hpp"
#include "data/values/numbers.hpp"
#include "data/values/wkb.hpp"

namespace headrace {
namespace {

bool is_of_input(const Field& field) {
    return field.origin == Field::Origin::record || field.origin == Field::Origin::path;
}

void append_csv_field(std::string& line, const std::string& text) {
    if (!text.empty() && text.find_first_of(",\"\r\n") == std::string::npos) return void(line += text);
    line += '"';
    for (const char c : text) line.append(c == '"' ? 2 : 1, c);
    line += '"';
}

std::string value_text(const Column& column, std::size_t row, const Field& field) {
    if (column.type().list) return cell_json(column, row);
    // With its coordinate system, a geometry is of use to other tools too.
    if (std::string scratch; field.geometry && column.type().kind == Kind::bytes)
        return "\\x" + format_hex(wkb_with_srid(column.text(row), field.geometry->srid, scratch));
    return cell_text(column, row);
}

}  // namespace

std::string csv_record(const Batch& batch, std::size_t row) {
    std::string line;
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
        const Field& field = batch.schema()[i];
        if (!is_of_input(field)) continue;
        if (i > 0) line += ',';
        if (!batch.column(i).is_null(row)) append_csv_field(line, value_text(batch.column(i), row, field));
    }
    return line;
}

std::string csv_header(const Schema& schema) {
    std::string line;
    for (std::size_t i = 0; i < schema.size() && schema.match() != Match::by_position; ++i) {
        if (!is_of_input(schema[i])) continue;
        if (i > 0) line += ',';
        append_csv_field(line, schema[i].name);
    }
    return line;
}

std::string reading_of_record(const Batch& batch, std::size_t row) {
    FieldsJson fields;
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
        const Column& column = batch.column(i);
        const Field& field = batch.schema()[i];
        if (!is_of_input(field)) continue;
        const bool by_row = has_own_offsets(column);
        const bool has_instants = column.type().kind == Kind::timestamptz;
        fields.add(field, {.zone = by_row ? "" : (has_instants ? zone_of(column, field.zone) : field.zone),
                           .offset = by_row ? own_offset(column, row) : std::nullopt,
                           .is_absent = column.is_absent(row)});
    }
    return R"({"format":"values",)" + fields.members(batch.schema().match()) + '}';
}

void append_record_value(ColumnBuilder& out, Type type, std::string_view text) {
    if (type != Type(Kind::bytes) || !text.starts_with("\\x")) return out.append_text(text);
    std::string bytes((text.size() - 2) / 2, '\0');
    if (text.size() % 2 != 0 || !parse_hex(text.substr(2), bytes.data()))
        throw BadValue(in_quotes(text) + " is not in hexadecimal");
    out.append_text(bytes);
}

}  // namespace headrace
