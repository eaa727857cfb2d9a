#include "data/arrow/pandas_index.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/strings.hpp"
#include "data/values/numbers.hpp"

namespace headrace {

std::optional<RangeIndex> RangeIndex::from_metadata(std::string_view json, const Schema& stored) {
    if (json.empty()) return std::nullopt;
    // The rest may hold NaN, which Python writes and JSON lacks. This parser does not look at what it skips.
    const simdjson::padded_string padded(json);
    simdjson::ondemand::parser parser;
    try {
        simdjson::ondemand::document document = parser.iterate(padded);
        simdjson::ondemand::object level = document["index_columns"].get_array().at(0).get_object();
        if (std::string_view(level["kind"]) != "range") return std::nullopt;
        RangeIndex index{.name = std::string(std::string_view(level["name"]))};
        index.start = level["start"].get_int64();
        const std::int64_t stop = level["stop"].get_int64();
        index.step = level["step"].get_int64();
        if (index.step == 0 || stored.find(index.name)) return std::nullopt;
        const Int128 steps = (Int128{stop} - index.start + index.step + (index.step > 0 ? -1 : 1)) / index.step;
        index.size = static_cast<std::uint64_t>(std::max<Int128>(steps, 0));
        return index;
    } catch (const simdjson::simdjson_error&) {
        return std::nullopt;  // The index has no name, or is stored as a column.
    }
}

Schema RangeIndex::added_to(const Schema& stored) const {
    std::vector<Field> fields{{.name = name, .type = Kind::int64}};
    fields.insert(fields.end(), stored.fields().begin(), stored.fields().end());
    return Schema(std::move(fields), stored.match());
}

Batch RangeIndex::added_to(const Batch& stored, std::uint64_t first_row) const {
    const auto values = std::make_shared<std::vector<std::int64_t>>(stored.size());
    for (std::int64_t& value : *values) value = static_cast<std::int64_t>(start + (Int128{step} * first_row++));
    std::vector<Column> columns{Column(Kind::int64, values->size(), {.values = values->data(), .owner = values})};
    columns.insert(columns.end(), stored.columns().begin(), stored.columns().end());
    return stored.with_columns(added_to(stored.schema()), std::move(columns));
}

void RangeIndex::refuse_other_size(std::string_view input) const {
    throw Error(
        ErrorCode::input,
        fmt::format("{} does not have the {} rows that its pandas index {} counts, so the index's values are lost",
                    input, size, in_quotes(name)),
        "Call reset_index() on the frame first, or drop the metadata with replace_schema_metadata().");
}

}  // namespace headrace
