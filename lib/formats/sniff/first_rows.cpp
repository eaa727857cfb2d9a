#include "formats/sniff/first_rows.hpp"

#include <algorithm>
#include <map>

#include "base/strings.hpp"
#include "data/batch/sampled_spellings.hpp"
#include "data/values/guess.hpp"
#include "data/values/json.hpp"
#include "data/values/spelling.hpp"
#include "data/values/value_format.hpp"
#include "data/values/written_number.hpp"
#include "formats/csv/scan.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_sampled_keys = 2000;

/// Calls `use` with each batch of the whole records in `rows`, a range at a time.
template <class Use>
void each_batch(std::string_view rows, std::uint64_t line, const Dialect& dialect, const Parser& parser, Use use) {
    while (true) {
        RecordEnds ends = find_record_ends(rows.substr(0, default_range_bytes), dialect);
        const bool one_record = ends.last == 0;
        if (one_record) {
            ends.last = find_record_ends(rows, dialect).first;
            ends.lines = static_cast<std::uint64_t>(std::ranges::count(rows.substr(0, ends.last), dialect.newline));
        }
        if (ends.last == 0) return;
        const Range range{.text = std::make_shared<Buffer>(),
                          .size = ends.last,
                          .first_line = line,
                          .lines = ends.lines,
                          .one_record = one_record};
        range.text->room(2 * range.size);
        range.text->append(rows.substr(0, range.size));
        for (RangeCursor cursor{.line = line}; cursor.at < range.size;) {
            for (const Batch& batch : parser.parse(range, cursor).batches) use(batch);
        }
        rows.remove_prefix(range.size);
        line += range.lines;
    }
}

/// What the values of one key of JSON Lines show.
class KeySample {
public:
    /// `json` is one value as it is written. Its string is kept if `keeps_strings`.
    void add(std::string_view json, bool keeps_strings) {
        if (json.starts_with('"')) {
            if (!keeps_strings && spelling.is_words()) return;
            const std::string text = json_unquote(json);
            if (!spelling.is_words()) spelling.add(text);
            has_words_ = has_words_ || !is_null_word(text);
            if (keeps_strings) strings_.append_text(text);
        } else if (json.starts_with('{') || json.starts_with('[')) {
            nested = true;
        } else if (json == "true" || json == "false") {
            others_.add(Kind::boolean);
        } else if (json != "NaN") {
            const bool is_whole = guess_kind(json) == Kind::int64;
            others_.add(is_whole ? Kind::int64 : (json.ends_with("Infinity") ? Kind::float64 : Kind::decimal));
            if (!is_whole) spelling.add_plain_number();
        } else {
            has_nan_ = true;
        }
    }

    [[nodiscard]] Kind kind(const Field& field, const KindGuesser& guess) {
        const std::array strings{strings_.finish()};
        if (has_words_) {
            // JSON has its own way to write numbers, booleans and arrays, so a string that looks like one is text.
            const Kind kind = guess(field, strings);
            const bool is_own =
                kind == Kind::int64 || kind == Kind::decimal || kind == Kind::boolean || kind == Kind::json;
            others_.add(is_own ? Kind::text : kind);
        } else if (has_nan_ && (others_.empty() || others_.kind() == Kind::int64)) {
            others_.add(Kind::decimal);
        }
        return others_.kind();
    }

    SpellingEvidence spelling;
    bool nested = false;

private:
    ColumnBuilder strings_{Kind::text};
    TypeGuess others_;
    bool has_nan_ = false;
    bool has_words_ = false;  ///< Some string is not a word for NULL.
};

}  // namespace

std::vector<Batch> first_rows(const Head& head, std::size_t start, const DelimitedLayout& layout) {
    std::vector<Batch> rows;
    each_batch(head.text.substr(start), head.line_at(head.text.data() + start), layout.dialect,
               DelimitedParser(head.name, layout, [](LogLevel, std::string_view) {}),
               [&](const Batch& batch) { rows.push_back(batch); });
    return rows;
}

bool is_blank_field(std::span<const Batch> rows, std::size_t field) {
    return std::ranges::all_of(rows, [&](const Batch& batch) {
        const Column& column = batch.column(field);
        std::size_t row = 0;
        while (row < column.size() && (column.is_null(row) || trim(column.text(row)).empty())) ++row;
        return row == column.size();
    });
}

Schema with_guessed_types(const Schema& schema, std::span<const Batch> rows, const KindGuesser& guess) {
    std::vector<Field> fields = schema.fields();
    for (std::size_t i = 0; i < fields.size(); ++i) {
        std::vector<Column> parts;
        for (const Batch& batch : rows) parts.push_back(batch.column(i));
        fields[i].looks_like = guess(fields[i], parts);
    }
    return Schema(std::move(fields), schema.match());
}

Schema json_lines_schema(const Head& head, JsonLinesParser::Setup setup, bool& is_open) {
    const SourceContext& context = *head.context;
    const bool creates = static_cast<bool>(context.guess_kind);
    std::vector<Field> fields;
    std::vector<KeySample> samples;
    std::map<std::string, std::size_t> indexes;
    setup.all_json = true;
    const auto add = [&](const Batch& batch) {
        for (std::size_t i = 0; i < batch.schema().size(); ++i) {
            const std::string& name = batch.schema()[i].name;
            if (fields.size() == most_sampled_keys && !indexes.contains(name)) continue;
            const auto [key, is_new] = indexes.try_emplace(name, fields.size());
            if (is_new) {
                fields.push_back({.name = name});
                samples.emplace_back();
            }
            const Column& column = batch.column(i);
            for (std::size_t row = 0; row < column.size(); ++row) {
                if (!column.is_null(row)) samples[key->second].add(column.text(row), creates);
            }
        }
    };
    each_batch(head.text, 1, {.syntax = Syntax::lines, .newline = head.newline}, JsonLinesParser(std::move(setup)),
               add);

    std::vector<SpellingEvidence> evidence;
    for (const KeySample& sample : samples) evidence.push_back(sample.spelling);
    fields = with_spellings(Schema(std::move(fields), Match::by_name), evidence, context, false, is_open).fields();
    for (std::size_t i = 0; i < fields.size(); ++i) {
        Field& field = fields[i];
        if (creates && samples[i].nested) field.type = Kind::json;
        if (creates && !samples[i].nested) field.looks_like = samples[i].kind(field, context.guess_kind);
        if (const auto column = context.expected.find(field.name); column)
            field.type = JsonLinesParser::type_for(context.expected[*column].type);
    }
    return Schema(std::move(fields), Match::by_name);
}

}  // namespace headrace
