#include "formats/sniff/earlier_reading.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "formats/csv/sample.hpp"
#include "formats/text/text_input.hpp"

namespace headrace {
namespace {

constexpr std::size_t last_possible_header = 102;

/// Tries each of the first records as the header, and none.
bool find_earlier_header(const Head& head, FileOptions& options, const std::function<bool(std::uint64_t)>& is_stored) {
    Dialect dialect = dialect_of(options);
    dialect.newline = head.newline;
    const DelimitedLayout layout = layout_of(options, dialect);
    const auto adopt = [&](bool header, std::size_t lines_above) {
        if (options.header.value_or(header) != header || options.skip_lines.value_or(lines_above) != lines_above)
            return false;
        options.header = header;
        options.skip_lines = lines_above;
        return true;
    };
    if (is_stored(reading_hash(layout, {}))) return adopt(false, 0);
    const Sample sample(head.text, dialect);
    for (const SampleRecord& record :
         std::span(sample.records).first(std::min(sample.records.size(), last_possible_header))) {
        if (!is_stored(reading_hash(layout, head.text.substr(0, record.end)))) continue;
        if (record.start == 0 && equal_in_any_case(record.raw.substr(0, 4), "sep=")) return adopt(false, 1);
        return adopt(true, head.line_at(record.raw.data()) - 1);
    }
    return false;
}

}  // namespace

std::uint64_t reading_hash(const DelimitedLayout& layout, std::string_view above_rows) {
    const Dialect& dialect = layout.dialect;
    const bool has_usual_quotes =
        dialect.syntax == Syntax::text || (dialect.quote == '"' && !dialect.backslash_escapes);
    const std::string quoting =
        has_usual_quotes ? "" : fmt::format("\n{}{}", int{dialect.quote}, dialect.backslash_escapes);
    return hash_bytes(fmt::format("{}{}{}{}{}{}\n{}", dialect.syntax == Syntax::csv, dialect.delimiter, layout.trim,
                                  layout.quoted_nulls, fmt::join(layout.null_as, "\n"), quoting, above_rows));
}

std::optional<FileOptions> find_earlier_reading(const Head& head, const std::function<bool(std::uint64_t)>& is_stored) {
    const FileOptions& given = *head.options;
    for (const std::string_view format : {Format::csv, Format::text}) {
        if (given.format != Format::automatic && (given.format == Format::text) != (format == Format::text)) continue;
        for (const char delimiter : {',', '\t', ';', '|'}) {
            FileOptions options = given;
            options.format = format;
            options.delimiter = given.delimiter.value_or(delimiter);
            options.quote = given.quote.value_or('"');
            options.escape = given.escape.value_or('"');
            options.trim = given.trim.value_or(false);
            if (find_earlier_header(head, options, is_stored)) return options;
        }
    }
    return std::nullopt;
}

}  // namespace headrace
