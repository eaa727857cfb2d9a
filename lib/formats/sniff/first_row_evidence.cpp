#include "formats/sniff/first_row_evidence.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <vector>

#include "base/names.hpp"
#include "base/strings.hpp"
#include "data/values/guess.hpp"
#include "data/values/value_format.hpp"
#include "data/values/written_number.hpp"
#include "data/values/written_time.hpp"

namespace headrace {
namespace {

/// Roughly what a field holds. From `number` on, it is a value that no one would take for a name.
enum class Shape { empty, word, code, number, time, truth, email, link, identifier };
constexpr std::size_t shape_count = 9;
constexpr std::size_t rows_compared = 50;

Shape shape_of(std::string_view text) {
    text = trim(text);
    if (is_null_word(text)) return Shape::empty;
    const bool is_one_word = text.find(' ') == std::string_view::npos;
    if (is_one_word && text.find('@') > 0 && text.find('.', text.find('@')) != std::string_view::npos)
        return Shape::email;
    if (is_one_word && text.find("://") != std::string_view::npos) return Shape::link;
    if (equal_in_any_case(text, "true") || equal_in_any_case(text, "false")) return Shape::truth;
    if (std::ranges::none_of(text, is_digit)) return Shape::word;
    if (read_number(trim(text, "%"))) return Shape::number;
    if (read_time(text) || read_clock(text)) return Shape::time;
    const bool has_letters = std::ranges::any_of(text, [](char c) { return is_letter(c) || (c & 0x80) != 0; });
    return !has_letters || guess_kind(text) == Kind::uuid || plain_bytes(text) || text[0] == '{' || text[0] == '['
               ? Shape::identifier
               : Shape::code;
}

/// A code with each run of digits as 9 and each run of letters as a, so that A12 and BC7 are alike.
std::string mask_of_code(std::string_view text) {
    std::string mask;
    for (const char c : trim(text)) {
        const char kind = is_digit(c) ? '9' : (is_letter(c) ? 'a' : c);
        if (!mask.ends_with(kind)) mask += kind;
    }
    return mask;
}

std::optional<int> whole_number_in(std::string_view text) {
    text = trim(text);
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

bool is_year(std::string_view text) {
    const int number = whole_number_in(text).value_or(0);
    return number >= 1700 && number <= 2200;
}

bool is_usual_name(std::string_view text) {
    static constexpr auto names = std::to_array<std::string_view>(
        {"address",  "amount",      "category", "city",      "code",     "column", "comment", "company",  "country",
         "date",     "description", "email",    "firstname", "gender",   "id",     "key",     "label",    "lastname",
         "location", "name",        "notes",    "number",    "phone",    "price",  "product", "quantity", "region",
         "state",    "status",      "surname",  "time",      "title",    "total",  "town",    "type",     "url",
         "username", "value",       "year",     "vorname",   "nachname", "stadt",  "ort",     "land",     "nom",
         "ville",    "pays",        "nombre",   "apellido",  "ciudad",   "nome",   "naam",    "gene",     "symbol"});
    const std::vector<std::string> words = words_of_name(text.substr(0, 100));
    if (words.empty() || words.size() > 3) return false;
    // "Kansas City" is a place, but home_city is a name.
    const bool is_spaced = words.size() > 1 && trim(text).find(' ') != std::string_view::npos;
    const std::string& last = words.back();
    if (is_spaced && (last == "city" || last == "town" || last == "state" || last == "company" || last == "price"))
        return false;
    return std::ranges::find(names, last) != names.end();
}

void weigh_cell(std::string_view cell, const std::vector<std::string_view>& below, FirstRowEvidence& evidence) {
    const Shape shape = shape_of(cell);
    // No column is called NULL, but a region may be called NA.
    if (cell == "NULL" || cell == "\\N") ++evidence.values;
    if (shape == Shape::empty) {
        evidence.lookalikes += trim(cell).empty() ? 0U : 1U;
        return;
    }
    std::array<std::size_t, shape_count> counts{};
    for (const std::string_view value : below) ++counts.at(static_cast<std::size_t>(shape_of(value)));
    const std::size_t filled = below.size() - counts[0];
    const auto are_mostly = [&](std::size_t count) { return filled > 0 && 5 * count >= 4 * filled; };
    const auto count_of = [&](Shape each) { return counts.at(static_cast<std::size_t>(each)); };
    const auto count_where = [&](auto test) { return static_cast<std::size_t>(std::ranges::count_if(below, test)); };
    const bool over_values = are_mostly(filled - count_of(Shape::word) - count_of(Shape::code));

    if (shape == Shape::word || shape == Shape::code) {
        const bool over_codes = filled > 1 && count_of(Shape::word) == 0;
        const bool has_same_mask = shape == Shape::code && 2 * count_where([&](auto value) {
                                                               return mask_of_code(value) == mask_of_code(cell);
                                                           }) >=
                                                               std::max<std::size_t>(filled, 1);
        const bool comes_again = std::ranges::find(below, cell) != below.end();
        // As US is among DE and FR, or #ff0000 among other colours.
        const auto is_built_alike = [&](std::string_view value) {
            const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
            return value.size() == cell.size() &&
                   (cell[0] == '#' ? value[0] == '#'
                                   : cell.size() > 1 && std::ranges::all_of(cell, is_capital) &&
                                         std::ranges::all_of(value, is_capital));
        };
        const bool blends_in = comes_again || cell == "-" || (filled > 1 && count_where(is_built_alike) == filled);
        if (has_same_mask || (blends_in && !is_usual_name(cell))) {
            ++evidence.lookalikes;
        } else if (over_values || (over_codes && shape == Shape::word)) {
            ++evidence.names_over_values;
        } else if (is_usual_name(cell)) {
            ++evidence.usual_names;
        }
    } else if (is_year(cell) && 2 * count_where(is_year) < filled) {
        ++evidence.years;
    } else if (shape != Shape::number && are_mostly(count_of(Shape::number))) {
        ++evidence.names_over_values;  // A date, or a range such as 18-24.
    } else if (filled == 0 || 2 * count_of(shape) >= filled || over_values) {
        ++evidence.values;
        evidence.over_fractions &=
            2 * count_where([](auto value) { return whole_number_in(value).has_value(); }) < filled;
    } else {
        ++evidence.other_values;
    }
}

bool counts_up(const SampleRecord& record) {
    std::vector<int> numbers;
    for (const std::string& field : record.fields) {
        const std::optional<int> number = whole_number_in(field);
        if (number) numbers.push_back(*number);
        if (!number && shape_of(field) >= Shape::number) return false;
    }
    const auto skips = [](int a, int b) { return std::int64_t{b} != std::int64_t{a} + 1; };
    return numbers.size() >= 3 && std::ranges::adjacent_find(numbers, skips) == numbers.end();
}

}  // namespace

FirstRowEvidence::Verdict FirstRowEvidence::verdict() const {
    const std::size_t names = names_over_values + usual_names;
    if (counts_up && (names > 0 || over_fractions || values == 0)) return Verdict::header;
    if (values > 0) return names_over_values > 0 || usual_names + years > values ? Verdict::doubtful : Verdict::row;
    if (names_over_values > 0 || years > 1 || usual_names > lookalikes + other_values) return Verdict::header;
    if (other_values > 0) return usual_names + years > 0 ? Verdict::doubtful : Verdict::row;
    return years + lookalikes > 0 ? Verdict::doubtful : Verdict::likely_header;
}

FirstRowEvidence weigh_first_row(const Sample& sample, std::size_t record) {
    const SampleRecord& first = sample.records[record];
    FirstRowEvidence evidence{.counts_up = counts_up(first), .over_fractions = true};
    const auto rows = std::span(sample.records).subspan(record + 1);
    std::vector<std::string_view> below;
    for (std::size_t field = 0; field < first.fields.size(); ++field) {
        below.clear();
        for (const SampleRecord& row : rows.first(std::min(rows.size(), rows_compared))) {
            const bool is_as_wide = row.fields.size() + 1 >= first.fields.size() && field < row.fields.size();
            if (is_as_wide && row.raw != first.raw) below.push_back(row.fields[field]);
        }
        weigh_cell(first.fields[field], below, evidence);
    }
    return evidence;
}

bool is_value(std::string_view text) {
    return shape_of(text) >= Shape::number;
}

}  // namespace headrace
