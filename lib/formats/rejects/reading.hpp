#pragma once

// Reject::reading for inputs of text: what was worked out from the whole input, since its rejects may be too few to
// show it themselves. Reject files store this, so its form must not change.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/batch/field_json.hpp"
#include "formats/csv/delimited_parser.hpp"
#include "headrace/files.hpp"

namespace headrace {

[[nodiscard]] std::string reading_of(const DelimitedLayout& layout);
[[nodiscard]] std::string reading_of_json_lines(const Schema& schema);
/// The same reading for an input whose name has other Hive folders than its path.
[[nodiscard]] std::string with_path(std::string reading, const std::string& path);

// These are inline because the library of workbooks may be linked apart from the core.

/// The same reading for a row of a workbook.
[[nodiscard]] inline std::string from_workbook(std::string reading) {
    if (!reading.empty()) reading.insert(1, R"("workbook":true,)");
    return reading;
}

/// The same reading for a line that was set aside as totals or a comment.
[[nodiscard]] inline std::string as_no_row(std::string reading) {
    if (!reading.empty()) reading.insert(1, R"("no_row":true,)");
    return reading;
}

/// Numbers in a workbook's cells have a point, whatever the options or the text beside them say.
[[nodiscard]] inline Field with_own_numbers(Field field) {
    Spelling& spelling = field.spelling;
    spelling.has_own_numbers = true;
    if (!spelling.own_decimal_mark) spelling.decimal_mark = DecimalMark::unknown;
    return field;
}

struct StoredReading {
    enum class Form { delimited, json_lines, values };

    Form form = Form::delimited;
    StoredFields fields{};
    DelimitedLayout layout;  ///< Not for JSON Lines. All of its fields are text.
    bool is_no_row = false;
    std::optional<std::string> path{};  ///< Its folders give the fields, if not those in the name of the input.
};

/// The options outrank what is stored, where they could have applied to the input.
/// Throws nlohmann::json::exception or BadValue if the reading is damaged.
[[nodiscard]] StoredReading stored_reading(const std::string& reading, const FileOptions& options);

}  // namespace headrace
