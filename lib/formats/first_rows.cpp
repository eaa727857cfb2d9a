#include "formats/first_rows.hpp"

#include <algorithm>
#include <map>

#include "base/strings.hpp"
#include "formats/scan.hpp"
#include "values/guess.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_sampled_keys = 2000;

/// Calls `use` with each batch of the whole records in `rows`, a range at a time.
template <class Use>
void each_batch(std::string_view rows, const Dialect& dialect, const Parser& parser, Use use) {
    while (true) {
        RecordEnds ends = find_record_ends(rows.substr(0, default_range_bytes), dialect);
        const bool one_record = ends.last == 0;
        if (one_record) ends.last = find_record_ends(rows, dialect).first;
        if (ends.last == 0) return;
        const Range range{
            .text = std::make_shared<Buffer>(), .size = ends.last, .lines = ends.lines, .one_record = one_record};
        range.text->room(2 * range.size);
        range.text->append(rows.substr(0, range.size));
        for (RangeCursor cursor{.line = 1}; cursor.at < range.size;) {
            for (const Batch& batch : parser.parse(range, cursor).batches) use(batch);
        }
        rows.remove_prefix(range.size);
    }
}

Kind kind_of_json(std::string_view json, const KindGuesser& guess) {
    if (json.starts_with('{') || json.starts_with('[')) return Kind::json;
    if (json == "true" || json == "false") return Kind::boolean;
    if (!json.starts_with('"')) return guess_kind(json) == Kind::int64 ? Kind::int64 : Kind::decimal;
    // JSON has its own way to write numbers and booleans, so a string that looks like one is meant as text.
    const Kind kind = guess(json.substr(1, json.size() - 2));
    return kind == Kind::int64 || kind == Kind::decimal || kind == Kind::boolean ? Kind::text : kind;
}

}  // namespace

Schema with_guessed_types(std::string_view rows, const DelimitedLayout& layout, const KindGuesser& guess) {
    std::vector<TypeGuess> guesses(layout.schema.size());
    const DelimitedParser parser({}, layout, [](LogLevel, std::string_view) {});
    each_batch(rows, layout.dialect, parser, [&](const Batch& batch) {
        for (std::size_t i = 0; i < guesses.size(); ++i) {
            const Column& column = batch.column(i);
            for (std::size_t row = 0; row < column.size(); ++row) {
                if (!column.is_null(row)) guesses[i].add(guess(column.text(row)));
            }
        }
    });
    std::vector<Field> fields = layout.schema.fields();
    for (std::size_t i = 0; i < fields.size(); ++i) fields[i].looks_like = guesses[i].kind();
    return Schema(std::move(fields), layout.schema.match());
}

Schema json_lines_schema(std::string_view rows, char newline, JsonLinesParser::Setup setup, const KindGuesser& guess) {
    struct Seen {
        std::size_t index = 0;
        TypeGuess guess{};
        bool nested = false;
    };
    std::vector<Field> fields;
    std::map<std::string, Seen> seen;
    setup.all_json = static_cast<bool>(guess);

    each_batch(rows, {.syntax = Syntax::lines, .newline = newline}, JsonLinesParser(std::move(setup)),
               [&](const Batch& batch) {
                   for (std::size_t i = 0; i < batch.schema().size() && fields.size() < most_sampled_keys; ++i) {
                       const std::string& name = batch.schema()[i].name;
                       const auto [key, is_new] = seen.try_emplace(name, Seen{.index = fields.size()});
                       if (is_new) fields.push_back(batch.schema()[i]);
                       const Column& column = batch.column(i);
                       for (std::size_t row = 0; guess && row < column.size(); ++row) {
                           if (column.is_null(row)) continue;
                           const Kind kind = kind_of_json(column.text(row), guess);
                           key->second.guess.add(kind);
                           key->second.nested |= kind == Kind::json;
                       }
                   }
               });
    for (const auto& [key, found] : seen) {
        if (!guess || found.nested) continue;
        fields[found.index].type = Kind::text;
        fields[found.index].looks_like = found.guess.kind();
    }
    return Schema(std::move(fields), Match::by_name);
}

}  // namespace headrace
