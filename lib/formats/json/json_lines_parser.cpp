#include "formats/json/json_lines_parser.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/strings.hpp"
#include "data/batch/cells.hpp"
#include "data/values/guess.hpp"
#include "data/values/json.hpp"
#include "formats/json/json_scalars.hpp"
#include "formats/text/text_columns.hpp"

namespace headrace {
namespace {

namespace json = simdjson::ondemand;

constexpr std::size_t most_cells = std::size_t{1} << 20;
constexpr std::size_t most_keys = 10'000;

std::string_view token_of(json::value& value) {
    std::string_view token = value.raw_json_token();
    while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') {
        if (token.back() != ' ' && token.back() != '\t' && token.back() != '\r') break;
        token.remove_suffix(1);
    }
    return token;
}

void check_scalar(std::string_view token) {
    // Python writes these for floats, although JSON has no such values.
    if (token == "NaN" || token == "Infinity" || token == "-Infinity") return;
    if (skip_plain_value(token.data()) != token.data() + token.size())
        throw BadValue(in_quotes(token) + " is not a JSON value");
}

Kind kind_of_token(std::string_view token) {
    if (token.starts_with('"')) return Kind::text;
    if (token == "{" || token == "[") return Kind::json;
    return token == "true" || token == "false" ? Kind::boolean
                                               : (guess_kind(token) == Kind::int64 ? Kind::int64 : Kind::decimal);
}

/// Reads through a value, so that every part of it is checked.
void check_value(json::value value, std::size_t depth_left, std::size_t max_depth) {
    const std::string_view token = token_of(value);
    if (token.starts_with('"')) return (void)std::string_view(value.get_string());
    if (token != "{" && token != "[") return check_scalar(token);
    if (depth_left == 0)
        throw BadValue(fmt::format("the JSON is nested more than {} deep (see `max_json_depth`)", max_depth));
    if (token == "[") {
        for (auto element : value.get_array()) check_value(element.value(), depth_left - 1, max_depth);
        return;
    }
    for (auto member : value.get_object()) {
        (void)std::string_view(member.unescaped_key());
        check_value(member.value(), depth_left - 1, max_depth);
    }
}

}  // namespace

/// The parsing of one stretch of a range.
class JsonLinesParser::Pass {
public:
    Pass(const JsonLinesParser& parser, const Range& range)
        : parser_(&parser),
          setup_(&parser.setup_),
          range_(&range),
          text_(range.text->data()),
          cells_(parser.scratch_.take()),
          fields_(setup_->schema.fields()),
          last_set_(fields_.size()) {
        for (std::size_t i = 0; i < fields_.size(); ++i) by_name_.emplace(fields_[i].name, i);
    }

    Chunk run(RangeCursor& cursor) {
        const std::uint64_t first_line = cursor.line;
        const std::string_view text(text_, range_->size);
        const bool utf8 = is_utf8(text.substr(cursor.at));
        while (cursor.at < text.size() && rows_.size() * fields_.size() < most_cells &&
               fields_.size() - setup_->schema.size() < most_keys / 2) {
            if (utf8 && read_like_last(cursor, text.back())) continue;
            const std::size_t end = std::min(text.find(text.back(), cursor.at), text.size());
            const std::string_view line = trim(text.substr(cursor.at, end - cursor.at));
            if (!line.empty()) read_line(line, cursor.line);
            cursor = {.at = end + 1, .line = cursor.line + 1};
        }
        if (!rows_.empty()) chunk_.batches.push_back(build(first_line));
        return std::move(chunk_);
    }

private:
    struct Cell {
        std::uint32_t field, start, end, null;
    };
    /// What stood before one value in the last line that simdjson read.
    struct Lead {
        std::string_view text;
        std::uint32_t field;
        bool as_json;
    };
    struct RowSpan {
        std::size_t cells_end;
        std::string_view raw;
        std::uint64_t line;
    };
    struct Key {
        std::string_view spelling;
        std::size_t field = 0;
    };
    struct LastSet {
        std::uint64_t line = 0;
        std::string_view spelling;
    };

    /// Most lines differ from the one before only in plain values. Checking that is several times faster than parsing.
    bool read_like_last(RangeCursor& cursor, char newline) {
        if (leads_.empty()) return false;
        const char* const start = text_ + cursor.at;
        const char* const limit = text_ + range_->size;
        const char* at = start;
        const auto take = [&](std::string_view expected) {
            if (!std::string_view(at, limit).starts_with(expected)) return false;
            at += expected.size();
            return at < limit;
        };
        auto* cell = reinterpret_cast<Cell*>(cells_->room(leads_.size() * sizeof(Cell)));
        for (const Lead& lead : leads_) {
            const char* end = take(lead.text) ? skip_plain_value(at) : nullptr;
            if (end == nullptr) return false;
            const std::ptrdiff_t quote = *at == '"' && !lead.as_json ? 1 : 0;
            cell->field = lead.field;
            cell->start = static_cast<std::uint32_t>(at + quote - text_);
            cell->end = static_cast<std::uint32_t>(end - quote - text_);
            cell++->null = static_cast<std::uint32_t>(*at == 'n');
            at = end;
        }
        if (!take(closing_)) return false;
        const std::string_view raw(start, at);
        if (*at == '\r' && newline == '\n') ++at;
        if (*at != newline) return false;
        cells_->advance_to(reinterpret_cast<const char*>(cell));
        rows_.push_back({.cells_end = cells_->size() / sizeof(Cell), .raw = raw, .line = cursor.line});
        cursor = {.at = static_cast<std::size_t>(at + 1 - text_), .line = cursor.line + 1};
        return true;
    }

    void read_line(std::string_view line, std::uint64_t number) {
        const std::size_t cells_before = cells_->size();
        const auto reject = [&](std::string reason, std::string remedy = {}) {
            cells_->resize(cells_before);
            leads_.clear();
            chunk_.rejects.push_back({.input = setup_->input,
                                      .line = number,
                                      .column = current_ ? fields_[*current_].name : "",
                                      .error = std::move(reason),
                                      .remedy = std::move(remedy),
                                      .raw = std::string(line)});
        };
        current_.reset();
        if (line.front() != '{' || line.back() != '}') {
            return reject("the line is not a JSON object",
                          "JSON Lines has one whole object on each line, with no commas or brackets around them.");
        }
        try {
            read_object(line, number);
            rows_.push_back({.cells_end = cells_->size() / sizeof(Cell), .raw = line, .line = number});
        } catch (const simdjson::simdjson_error& error) {
            const std::string_view why = error.what();
            reject(fmt::format("the line is not valid JSON: {}",
                               why.substr(why.find(": ") == std::string_view::npos ? 0 : why.find(": ") + 2)),
                   error.error() == simdjson::UTF8_ERROR ? "If the file is not UTF-8, give its `encoding`." : "");
        } catch (const BadValue& bad) {
            reject(bad.what());
        }
    }

    void read_object(std::string_view line, std::uint64_t number) {
        json::document document = json_.iterate(line.data(), line.size(), line.size() + Buffer::padding);
        std::size_t position = 0;
        const char* value_end = line.data();
        bool flat = true;
        leads_.clear();
        for (auto result : document.get_object()) {
            json::field member = std::move(result).take_value();
            const std::string_view spelling = member.escaped_key();
            // Lines mostly repeat the keys of the one before, in its order.
            if (position == keys_.size()) keys_.push_back({.spelling = spelling, .field = field_of(spelling)});
            if (keys_[position].spelling != spelling)
                keys_[position] = {.spelling = spelling, .field = field_of(spelling)};
            const std::size_t field = keys_[position++].field;
            current_ = field;
            if (last_set_[field].line == number && last_set_[field].spelling != spelling) {
                throw BadValue(fmt::format("the keys {} and {} both mean this field",
                                           in_quotes(last_set_[field].spelling), in_quotes(spelling)));
            }
            last_set_[field] = {.line = number, .spelling = spelling};
            const std::string_view token = token_of(member.value());
            leads_.push_back({.text = {value_end, token.data()},
                              .field = static_cast<std::uint32_t>(field),
                              .as_json = fields_[field].type.kind == Kind::json});
            value_end = token.data() + token.size();
            flat = flat && token != "{" && token != "[";
            read_value(member.value(), token, field, line);
            current_.reset();
        }
        if (!document.at_end()) throw BadValue("there is more on the line than one JSON object");
        closing_ = {value_end, line.data() + line.size()};
        if (!flat) leads_.clear();
    }

    std::size_t field_of(std::string_view spelling) {
        if (const auto known = by_spelling_.find(spelling); known != by_spelling_.end()) return known->second;
        const std::string name = json_unquote('"' + std::string(spelling) + '"');
        if (const auto same = by_name_.find(name); same != by_name_.end()) return by_spelling_[spelling] = same->second;
        // All spellings that mean one of the sink's columns are one field.
        const std::optional<std::size_t> column = setup_->expected.find(name);
        const std::string& meant = column ? setup_->expected[*column].name : name;
        if (const auto same = by_name_.find(meant); same != by_name_.end())
            return by_spelling_[spelling] = same->second;
        if (fields_.size() >= most_keys)
            throw BadValue(fmt::format("there are more than {} different keys", most_keys));
        by_name_.emplace(meant, fields_.size());
        const Type wanted = column ? setup_->expected[*column].type : Type();
        fields_.push_back({.name = meant, .type = setup_->all_json ? Kind::json : type_for(wanted)});
        last_set_.emplace_back();
        return by_spelling_[spelling] = fields_.size() - 1;
    }

    /// A data frame writes a missing value of any type as NaN. Only a column of fractions has such a value of its own.
    [[nodiscard]] bool takes_nan(const Field& field) const {
        const std::optional<std::size_t> column = setup_->expected.find(field.name);
        const Type type = column ? setup_->expected[*column].type : field.looks_like.value_or(Type());
        return setup_->all_json || (!type.list && type.kind >= Kind::float32 && type.kind <= Kind::decimal);
    }

    void read_value(json::value value, std::string_view text, std::size_t field, std::string_view line) {
        const auto null = static_cast<std::uint32_t>(text == "null" || (text == "NaN" && !takes_nan(fields_[field])));
        if (setup_->guesses_types && !setup_->all_json && null == 0 && field >= setup_->schema.size() &&
            !fields_[field].looks_like)
            fields_[field].looks_like = kind_of_token(text);
        if (text.starts_with('"')) {
            const bool keep = fields_[field].type.kind == Kind::json;
            if (text.find('\\') != std::string_view::npos) {
                const std::string_view content = value.get_string();
                if (!keep) text = store(content);
            } else if (!keep) {
                text = text.substr(1, text.size() - 2);
            }
        } else if (text == "{" || text == "[") {
            check_value(value, setup_->max_depth - 1, setup_->max_depth);
            const char* next = nullptr;
            if (value.current_location().get(next) != simdjson::SUCCESS) next = line.data() + line.size();
            text = trim({text.data(), next});
        } else {
            check_scalar(text);
        }
        const auto start = static_cast<std::uint32_t>(text.data() - text_);
        cells_->push(Cell{.field = static_cast<std::uint32_t>(field),
                          .start = start,
                          .end = start + static_cast<std::uint32_t>(text.size()),
                          .null = null});
    }

    std::string_view store(std::string_view content) {
        Buffer& text = *range_->text;
        const char* start = text.data() + text.size();
        text.append(content);
        return {start, content.size()};
    }

    Batch build(std::uint64_t first_line) {
        // A batch needs a column to have rows, and {} is a row.
        if (fields_.empty())
            fields_.push_back(setup_->expected.empty() ? Field{.name = "c1"} : Field{.name = setup_->expected[0].name});
        const std::size_t width = fields_.size();
        TextColumns columns(*range_, parser_->indexes_, width, rows_.size());
        std::vector<std::size_t> next_row(width);
        const auto skip_to = [&](std::size_t field, std::size_t row) {
            for (std::size_t missed = next_row[field]; missed < row; ++missed) {
                columns.starts(field)[missed] = columns.ends(field)[missed] = 0;
                set_bit(columns.validity(field, true), missed, false);
                set_bit(columns.absent(field, false), missed, true);
            }
        };
        std::vector<std::int64_t> lines;
        const Cell* cell = cells_->as<Cell>();
        for (std::size_t row = 0; row < rows_.size(); ++row) {
            for (const Cell* end = cells_->as<Cell>() + rows_[row].cells_end; cell != end; ++cell) {
                skip_to(cell->field, row);
                // Of two equal keys the later wins, as in jsonb.
                if (cell->null != 0 || next_row[cell->field] > row)
                    set_bit(columns.validity(cell->field, true), row, cell->null == 0);
                next_row[cell->field] = row + 1;
                columns.starts(cell->field)[row] = cell->start;
                columns.ends(cell->field)[row] = cell->end;
            }
            columns.starts(width)[row] = static_cast<std::uint32_t>(rows_[row].raw.data() - text_);
            columns.ends(width)[row] = columns.starts(width)[row] + static_cast<std::uint32_t>(rows_[row].raw.size());
            lines.push_back(static_cast<std::int64_t>(rows_[row].line));
        }
        for (std::size_t field = 0; field < width; ++field) skip_to(field, rows_.size());
        if (rows_.back().line - first_line + 1 == rows_.size()) lines.clear();
        Schema schema = width == setup_->schema.size() ? setup_->schema : Schema(fields_, Match::by_name);
        return columns.finish(std::move(schema), setup_->input, first_line, std::move(lines));
    }

    const JsonLinesParser* parser_;
    const Setup* setup_;
    const Range* range_;
    const char* text_;
    json::parser json_;
    std::shared_ptr<Buffer> cells_;
    std::vector<RowSpan> rows_;
    std::vector<Field> fields_;
    std::vector<LastSet> last_set_;
    std::vector<Key> keys_;
    std::vector<Lead> leads_;
    std::string_view closing_;
    std::unordered_map<std::string_view, std::size_t> by_spelling_;
    std::unordered_map<std::string, std::size_t> by_name_;
    std::optional<std::size_t> current_;
    Chunk chunk_;
};

Chunk JsonLinesParser::parse(const Range& range, RangeCursor& cursor) const {
    return Pass(*this, range).run(cursor);
}

}  // namespace headrace
