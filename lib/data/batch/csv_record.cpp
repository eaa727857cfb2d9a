#include "data/batch/csv_record.hpp"

#include <limits>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/batch/clocks.hpp"
#include "data/values/datetime.hpp"
#include "data/values/numbers.hpp"
#include "data/values/value_format.hpp"
#include "data/values/wkb.hpp"
#include "data/values/zone_clock.hpp"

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

/// A column without a zone takes the clock of an instant, so that must be the one on which it was given.
std::string instant_text(const Column& column, std::size_t row, const Field& field) {
    const std::int64_t instant = column.values<std::int64_t>()[row];
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max() - (2 * micros_per_day);
    if (instant > most || instant < -most) return cell_text(column, row);
    try {
        const std::int32_t offset =
            has_own_offsets(column)
                ? own_offset(column, row).value_or(0)
                : ZoneClock(zone_of(column, field.zone)).offset_at(floor_div(instant, micros_per_second));
        std::string text = format_timestamp(instant + (offset * micros_per_second), true);
        return offset == 0 ? text : text.replace(text.rfind("+00"), 3, format_offset(offset));
    } catch (const BadValue&) {
        return cell_text(column, row);
    }
}

/// Whether a bytea column would read these bytes, given as text, as the same bytes. A text column does, too.
bool stands_for_itself(std::string_view bytes) {
    return is_storable(bytes) && bytes.find('\\') == std::string_view::npos && !plain_bytes(bytes) &&
           (bytes.empty() || !is_null_word(bytes));
}

std::string value_text(const Column& column, std::size_t row, const Field& field) {
    if (column.type().list) {
        const Column items = column.list(row);
        std::string literal = "{";
        for (std::size_t i = 0; i < items.size(); ++i) {
            if (i > 0) literal += ',';
            items.is_null(i) ? void(literal += "NULL") : append_array_element(literal, value_text(items, i, field));
        }
        return literal + '}';
    }
    if (column.type().kind == Kind::timestamptz) return instant_text(column, row, field);
    if (column.type().kind != Kind::bytes) return cell_text(column, row);
    // The line has no other place for a geometry's coordinate system.
    if (std::string scratch; field.geometry)
        return "\\x" + format_hex(wkb_with_srid(column.text(row), field.geometry->srid, scratch));
    return stands_for_itself(column.text(row)) ? std::string(column.text(row)) : cell_text(column, row);
}

}  // namespace

std::string csv_record(const Batch& batch, std::size_t row, const std::map<std::size_t, std::string>& spelt) {
    std::string line;
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
        const Field& field = batch.schema()[i];
        if (!is_of_input(field)) continue;
        if (i > 0) line += ',';
        if (batch.column(i).is_null(row)) continue;
        const auto given = spelt.find(i);
        append_csv_field(line, given != spelt.end() ? given->second : value_text(batch.column(i), row, field));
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

}  // namespace headrace
