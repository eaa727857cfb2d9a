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
#include "formats/json/json_scan.hpp"
#include "formats/text/text_columns.hpp"

namespace headrace {
namespace {

namespace json = simdjson::ondemand;

constexpr std::size_t most_cells = std::size_t{1} << 20;
constexpr std::size_t most_keys = 10'000;
constexpr std::size_t most_moved_rows = 64;

/// Keys are short, so a call of memcmp would cost more than the comparison. 8 bytes past both may be read.
bool has_prefix(const char* text, std::string_view prefix) {
    std::uint64_t differences = 0;
    std::size_t at = 0;
    for (; at + 8 <= prefix.size(); at += 8)
        differences |= load<std::uint64_t>(text + at) ^ load<std::uint64_t>(prefix.data() + at);
    const std::uint64_t rest = (std::uint64_t{1} << (8 * (prefix.size() - at))) - 1;
    return (differences | ((load<std::uint64_t>(text + at) ^ load<std::uint64_t>(prefix.data() + at)) & rest)) == 0;
}

std::string_view token_of(json::value& value) {
    std::string_view token = value.raw_json_token();
    while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') {
        if (token.back() != ' ' && token.back() != '\t' && token.back() != '\r') break;
        token.remove_suffix(1);
    }
    return token;
}

std::string_view spelling_of(json::raw_json_string key) {
    const char* end = key.raw();
    while (*end != '"') end += *end == '\\' ? 2 : 1;
    return {key.raw(), end};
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
        bool is_like_last = false;  ///< Its cells have the same fields as those of the row before.
    };
    struct Key {
        std::string_view spelling;
        std::size_t field = 0;
    };
    struct LastSet {
        std::uint64_t line = 0;
        std::string_view spelling;
    };

    /// Most lines differ from the one before only in their values. Checking that is several times faster than parsing.
    bool read_like_last(RangeCursor& cursor, char newline) {
        if (leads_.empty()) return false;
        const char* const text = text_;
        const char* const start = text + cursor.at;
        const char* const limit = text + range_->size;
        const char* at = start;
        const auto take = [&](std::string_view expected) {
            if (std::ssize(expected) >= limit - at || !has_prefix(at, expected)) return false;
            at += expected.size();
            return true;
        };
        char* stored = range_->text->data() + range_->text->size();
        auto* cell = reinterpret_cast<Cell*>(cells_->room(leads_.size() * sizeof(Cell)));
        for (const Lead lead : leads_) {
            if (!take(lead.text)) return false;
            const bool is_null = *at == 'n';
            const char* first = at;
            const char* last = nullptr;
            if (*at == '"' && !lead.as_json) {
                last = skip_characters(++first);
                at = last + 1;
                if (*last != '"') [[unlikely]] {
                    const char* const content = std::exchange(first, stored);
                    stored = std::copy(content, last, stored);
                    at = take_escaped_string(last, stored);
                    last = stored;
                }
            } else {
                last = at = *at <= '9' && *at != '"' ? skip_number(at) : skip_value(at, setup_->max_depth - 1);
            }
            if (at == nullptr) return false;
            *cell++ = {.field = lead.field,
                       .start = static_cast<std::uint32_t>(first - text),
                       .end = static_cast<std::uint32_t>(last - text),
                       .null = is_null};
        }
        if (!take(closing_)) return false;
        const std::string_view raw(start, at);
        if (*at == '\r' && newline == '\n') ++at;
        if (*at != newline) return false;
        range_->text->advance_to(stored);
        cells_->advance_to(reinterpret_cast<const char*>(cell));
        rows_.push_back(
            {.cells_end = cells_->size() / sizeof(Cell), .raw = raw, .line = cursor.line, .is_like_last = true});
        cursor = {.at = static_cast<std::size_t>(at + 1 - text), .line = cursor.line + 1};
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
                                      .raw = std::string(line),
                                      .reading = setup_->reading});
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
        bool has_all_types = true;
        leads_.clear();
        for (auto result : document.get_object()) {
            json::field member = std::move(result).take_value();
            const std::string_view spelling = spelling_of(member.key());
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
            value_end = read_value(member.value(), token, field, line);
            has_all_types = has_all_types && !needs_guess(field);
            current_.reset();
        }
        if (document.current_location().error() != simdjson::OUT_OF_BOUNDS)
            throw BadValue("there is more on the line than one JSON object");
        closing_ = {value_end, line.data() + line.size()};
        if (!has_all_types) leads_.clear();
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

    [[nodiscard]] bool needs_guess(std::size_t field) const {
        return setup_->guesses_types && !setup_->all_json && field >= setup_->schema.size() &&
               !fields_[field].looks_like;
    }

    /// Returns the value's end in the line.
    const char* read_value(json::value value, std::string_view text, std::size_t field, std::string_view line) {
        const char* end = text.data() + text.size();
        const auto null = static_cast<std::uint32_t>(text == "null" || (text == "NaN" && !takes_nan(fields_[field])));
        if (null == 0 && needs_guess(field)) fields_[field].looks_like = kind_of_token(text);
        if (text.starts_with('"')) {
            const bool keep = fields_[field].type.kind == Kind::json;
            if (text.find('\\') != std::string_view::npos) {
                const std::string_view content = value.get_string();
                if (!keep) text = store(content);
            } else {
                // simdjson would take a string that is left unread for a key, if a colon follows it.
                (void)json::raw_json_string(value.get_raw_json_string());
                if (!keep) text = text.substr(1, text.size() - 2);
            }
        } else if (text == "{" || text == "[") {
            check_value(value, setup_->max_depth - 1, setup_->max_depth);
            const char* next = nullptr;
            if (value.current_location().get(next) != simdjson::SUCCESS) next = line.data() + line.size();
            text = trim({text.data(), next});
            end = text.data() + text.size();
        } else {
            check_scalar(text);
        }
        const auto start = static_cast<std::uint32_t>(text.data() - text_);
        cells_->push(Cell{.field = static_cast<std::uint32_t>(field),
                          .start = start,
                          .end = start + static_cast<std::uint32_t>(text.size()),
                          .null = null});
        return end;
    }

    std::string_view store(std::string_view content) {
        Buffer& text = *range_->text;
        const char* start = text.data() + text.size();
        text.append(content);
        return {start, content.size()};
    }

    /// Puts every `stride`th cell into the rows from `first` to `end` of its field.
    static void move_cells(const Cell* top, std::size_t stride, std::size_t first, std::size_t end, bool overwrites,
                           TextColumns& columns) {
        std::uint32_t* __restrict const starts = columns.starts(top->field);
        std::uint32_t* __restrict const ends = columns.ends(top->field);
        std::uint32_t nulls = 0;
        for (std::size_t row = first; row < end; ++row) {
            const Cell& cell = top[(row - first) * stride];
            starts[row] = cell.start;
            ends[row] = cell.end;
            nulls |= cell.null;
        }
        if (nulls == 0 && !overwrites) return;
        std::uint8_t* const validity = columns.validity(top->field, true);
        for (std::size_t row = first; row < end; ++row) set_bit(validity, row, top[(row - first) * stride].null == 0);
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
        // Rows of one shape are moved field by field, and so few at a time that their cells stay in the nearest cache.
        const Cell* cell = cells_->as<Cell>();
        for (std::size_t first = 0, end = 0; first < rows_.size(); first = end) {
            const auto count = static_cast<std::size_t>(cells_->as<Cell>() + rows_[first].cells_end - cell);
            for (end = first + 1; end < rows_.size() && rows_[end].is_like_last && end - first < most_moved_rows;)
                ++end;
            for (const Cell* top = cell; top != cell + count; ++top) {
                skip_to(top->field, first);
                // Of two equal keys the later wins, as in jsonb.
                const bool overwrites = std::exchange(next_row[top->field], end) > first;
                move_cells(top, count, first, end, overwrites, columns);
            }
            cell += count * (end - first);
        }
        for (std::size_t row = 0; row < rows_.size(); ++row) {
            columns.starts(width)[row] = static_cast<std::uint32_t>(rows_[row].raw.data() - text_);
            columns.ends(width)[row] = columns.starts(width)[row] + static_cast<std::uint32_t>(rows_[row].raw.size());
            lines.push_back(static_cast<std::int64_t>(rows_[row].line));
        }
        for (std::size_t field = 0; field < width; ++field) skip_to(field, rows_.size());
        if (rows_.back().line - first_line + 1 == rows_.size()) lines.clear();
        Schema schema = width == setup_->schema.size() ? setup_->schema : Schema(fields_, Match::by_name);
        return columns.finish(std::move(schema), setup_->input, first_line, std::move(lines), {}, setup_->reading);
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
