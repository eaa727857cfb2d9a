#include "formats/rejects/reading.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "data/values/json.hpp"

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;

void take_options(DelimitedLayout& layout, const FileOptions& options) {
    Dialect& dialect = layout.dialect;
    if (options.delimiter) dialect.delimiter = options.delimiter->text;
    if (options.quote) dialect.quote = *options.quote;
    if (options.quote) layout.doubts_quotes = false;
    if (options.escape) dialect.backslash_escapes = *options.escape == '\\';
    if (options.trim) layout.trim = dialect.spaces_before_quotes = *options.trim;
}

DelimitedLayout layout_in(const Json& json, std::size_t width, const FileOptions& options) {
    const std::string quote = json.value("quote", "\"");
    DelimitedLayout layout;
    layout.dialect.syntax = json.at("format") == "text" ? Syntax::text : Syntax::csv;
    layout.dialect.delimiter = json.value("delimiter", ",");
    layout.dialect.quote = quote.empty() ? '\0' : quote[0];
    layout.dialect.backslash_escapes = json.value("backslash_escapes", false);
    layout.dialect.spaces_before_quotes = json.value("spaces_before_quotes", false);
    layout.null_as = json.value("null_as", std::vector<std::string>{""});
    layout.quoted_nulls = json.value("quoted_nulls", false) || options.quoted_nulls;
    layout.trim = json.value("trim", false);
    layout.trailing_delimiter = json.value("trailing_delimiter", false);
    layout.doubts_quotes = json.value("doubts_quotes", false);
    layout.blank_fields = json.value("blank_fields", std::vector<std::size_t>());
    if (json.contains("backslashes_must_be")) {
        layout.backslash_check =
            json.at("backslashes_must_be") == "data" ? BackslashCheck::must_be_data : BackslashCheck::must_be_escapes;
    }
    const std::vector<std::size_t>& blank = layout.blank_fields;
    const std::string& delimiter = layout.dialect.delimiter;
    if (layout.null_as.empty() || delimiter.empty() || delimiter.find_first_of("\r\n") != std::string::npos ||
        blank.size() >= width || !std::ranges::is_sorted(blank) || (!blank.empty() && blank.back() >= width))
        throw BadValue("its dialect is not possible");
    for (const std::string& word : options.null_as.words) {
        if (std::ranges::find(layout.null_as, word) == layout.null_as.end()) layout.null_as.push_back(word);
    }
    if (!json.contains("workbook")) take_options(layout, options);
    return layout;
}

}  // namespace

std::string reading_of(const DelimitedLayout& layout) {
    const Dialect& dialect = layout.dialect;
    std::string json = dialect.syntax == Syntax::text ? R"({"format":"text",)" : R"({"format":"csv",)";
    const auto add = [&](bool is_unusual, std::string_view key, const std::string& value = "true") {
        if (is_unusual) json.append("\"").append(key).append("\":").append(value) += ',';
    };
    const auto list = [](const auto& items, auto spell) {
        std::string text;
        for (const auto& item : items) text += (text.empty() ? "" : ",") + spell(item);
        return '[' + text + ']';
    };
    add(true, "delimiter", json_quote(dialect.delimiter));
    add(dialect.quote != '"', "quote", json_quote({&dialect.quote, dialect.quote == '\0' ? 0U : 1U}));
    add(dialect.backslash_escapes, "backslash_escapes");
    add(dialect.spaces_before_quotes, "spaces_before_quotes");
    add(layout.null_as.size() != 1 || !layout.null_as[0].empty(), "null_as", list(layout.null_as, json_quote));
    add(layout.quoted_nulls, "quoted_nulls");
    add(layout.trim, "trim");
    add(layout.trailing_delimiter, "trailing_delimiter");
    add(layout.doubts_quotes, "doubts_quotes");
    add(layout.backslash_check != BackslashCheck::none, "backslashes_must_be",
        layout.backslash_check == BackslashCheck::must_be_data ? R"("data")" : R"("escapes")");
    add(!layout.blank_fields.empty(), "blank_fields",
        list(layout.blank_fields, [](std::size_t field) { return std::to_string(field); }));
    FieldsJson fields;
    for (const Field& field : layout.schema.fields()) fields.add(field);
    return json + fields.members(layout.schema.match()) + '}';
}

std::string reading_of_json_lines(const Schema& schema) {
    FieldsJson fields;
    for (const Field& field : schema.fields()) {
        if (field.spelling.sampled && field.spelling != Spelling{.sampled = true})
            fields.add({.name = field.name, .spelling = field.spelling});
    }
    return R"({"format":"jsonl",)" + fields.members(Match::by_name) + '}';
}

std::string with_path(std::string reading, const std::string& path) {
    const std::string quoted = Json(path).dump(-1, ' ', false, Json::error_handler_t::replace);
    if (!reading.empty()) reading.insert(1, R"("path":)" + quoted + ',');
    return reading;
}

StoredReading stored_reading(const std::string& reading, const FileOptions& options) {
    StoredReading stored;
    if (reading.empty()) return stored;
    const Json json = Json::parse(reading);
    stored.fields = fields_of_reading(reading);
    stored.is_no_row = json.contains("no_row");
    if (json.contains("path")) stored.path = json.value("path", "");
    const std::string format = json.at("format").get<std::string>();
    if (format == "jsonl") {
        stored.form = StoredReading::Form::json_lines;
        return stored;
    }
    std::vector<Field> fields = stored.fields.schema.fields();
    if (fields.empty()) throw BadValue("it has no fields");
    if (format == "values") {
        stored.form = StoredReading::Form::values;
        // A lone NULL is a blank line.
        stored.layout.like_copy = fields.size() == 1;
        stored.layout.null_as = {""};
    } else if (format == "csv" || format == "text") {
        stored.layout = layout_in(json, fields.size(), options);
    } else {
        throw BadValue("its format is not known");
    }
    for (Field& field : fields) {
        if (json.contains("workbook")) field = with_own_numbers(std::move(field));
        field.type = Kind::text;
    }
    stored.layout.schema = Schema(std::move(fields), stored.fields.schema.match());
    stored.layout.reading = reading;
    return stored;
}

}  // namespace headrace
