#include "base/names.hpp"

#include <algorithm>

#include "base/strings.hpp"

namespace headrace {
namespace {

/// Comparing takes quadratic time, and no column has a longer name.
constexpr std::size_t longest_compared_name = 128;

std::size_t longest_common_subsequence(std::string_view a, std::string_view b) {
    std::vector<std::size_t> lengths(b.size() + 1);
    for (const char letter : a) {
        std::size_t diagonal = 0;
        for (std::size_t i = 0; i < b.size(); ++i) {
            const std::size_t above = lengths[i + 1];
            lengths[i + 1] = letter == b[i] ? diagonal + 1 : std::max(above, lengths[i]);
            diagonal = above;
        }
    }
    return lengths.back();
}

}  // namespace

bool is_clipped_from(std::string_view column, std::string_view name) {
    // The cut is at the end of a character, which has up to four bytes.
    return name.size() > std::max(longest_column_name, column.size()) && column.size() + 4 > longest_column_name &&
           name_key(name.substr(0, column.size())) == name_key(column);
}

std::string loose_name_key(std::string_view name) {
    const std::string_view whole = name = trim(name);
    if (name.size() > 1 && name[0] == '#') name.remove_prefix(1);
    const std::size_t underscores = std::min(name.find_first_not_of('_'), name.size());
    std::string joined(name.substr(0, underscores));
    bool after_gap = false;
    for (name.remove_prefix(underscores); !name.empty();) {
        const bool hard_space = name.starts_with("\u00A0");
        const char next = name[0];
        name.remove_prefix(hard_space ? 2 : 1);
        if (hard_space || std::string_view(" \t\r\n_-./:,'\"()[]?*").find(next) != std::string_view::npos) {
            after_gap = true;
            continue;
        }
        if (after_gap && is_digit(next) && !joined.empty() && is_digit(joined.back())) joined += '_';
        joined += next;
        after_gap = false;
    }
    // A name of signs alone is like no other.
    return joined.empty() ? std::string(whole) : name_key(joined);
}

std::vector<std::string> words_of_name(std::string_view name) {
    std::vector<std::string> words;
    char before = ' ';
    const auto in_word = [](char c) { return is_letter(c) || is_digit(c) || (c & 0x80) != 0; };
    for (const char c : name) {
        const bool hump = c >= 'A' && c <= 'Z' && before >= 'a' && before <= 'z';
        if (in_word(c) && (hump || !in_word(before))) words.emplace_back();
        if (in_word(c)) words.back() += is_letter(c) ? static_cast<char>(c | 0x20) : c;
        before = c;
    }
    return words;
}

bool one_name_contains_other(std::string_view a, std::string_view b) {
    std::vector<std::string> fewer = words_of_name(a.substr(0, longest_compared_name));
    std::vector<std::string> more = words_of_name(b.substr(0, longest_compared_name));
    if (fewer.size() > more.size()) fewer.swap(more);
    return !fewer.empty() && !std::ranges::search(more, fewer).empty();
}

double name_likeness(std::string_view a, std::string_view b) {
    const std::string first = loose_name_key(a.substr(0, longest_compared_name));
    const std::string second = loose_name_key(b.substr(0, longest_compared_name));
    if (first.empty() || second.empty()) return 0;
    const auto common = static_cast<double>(longest_common_subsequence(first, second));
    const double shared = 2 * common / static_cast<double>(first.size() + second.size());
    const bool abbreviates =
        first[0] == second[0] && common >= 3 && common == static_cast<double>(std::min(first.size(), second.size()));
    return abbreviates || one_name_contains_other(a, b) ? 0.8 + (shared / 5) : shared;
}

}  // namespace headrace
