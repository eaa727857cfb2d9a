#pragma once

// How every program reads the values of its flags and settings. Each function throws a usage Error that begins with
// `name` and says what it takes.

#include <cstddef>
#include <cstdint>
#include <headrace/files.hpp>
#include <headrace/postgres.hpp>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cli {

[[noreturn]] void refuse_value(std::string_view name, std::string_view wanted, std::string_view given);

template <class T>
using Choices = std::vector<std::pair<std::string_view, T>>;

/// The index of the word, in any letter case.
[[nodiscard]] std::size_t word_in(std::string_view name, std::string_view text,
                                  const std::vector<std::string_view>& words);

template <class T>
[[nodiscard]] std::vector<std::string_view> words_of(const Choices<T>& choices) {
    std::vector<std::string_view> words;
    for (const auto& [word, meaning] : choices) words.push_back(word);
    return words;
}

template <class T>
[[nodiscard]] T choice_in(std::string_view name, std::string_view text, const Choices<T>& choices) {
    return choices[word_in(name, text, words_of(choices))].second;
}

template <class T>
[[nodiscard]] std::string word_for(T value, const Choices<T>& choices) {
    for (const auto& [word, meaning] : choices) {
        if (meaning == value) return std::string(word);
    }
    return {};
}

[[nodiscard]] Choices<headrace::DateOrder> date_orders();
[[nodiscard]] Choices<headrace::OnConflict> conflict_policies();
[[nodiscard]] Choices<headrace::Route> routes();
[[nodiscard]] Choices<headrace::TimeFormat> time_formats();
/// Without Parquet.
[[nodiscard]] Choices<std::string> text_formats();

inline constexpr std::int64_t no_most = std::numeric_limits<std::int64_t>::max();
[[nodiscard]] std::int64_t number_in(std::string_view name, std::string_view text, std::int64_t least,
                                     std::int64_t most = no_most);
[[nodiscard]] bool boolean_in(std::string_view name, std::string_view text);
/// At least one, with commas between.
[[nodiscard]] std::vector<std::string> names_in(std::string_view name, std::string_view text);
/// With `may_be_off`, the word off gives NUL.
[[nodiscard]] char delimiter_in(std::string_view name, std::string_view text, bool may_be_off);
/// The word none gives NUL.
[[nodiscard]] char quote_in(std::string_view name, std::string_view text);
[[nodiscard]] char escape_in(std::string_view name, std::string_view text);
/// Adds a value such as COL=FORMAT, whose name must be new. `form` is how the flag's help shows it.
void add_pair(std::string_view name, std::string_view form, const std::string& text,
              std::map<std::string, std::string>& into);
/// The library checks the numbers.
[[nodiscard]] headrace::PortRange port_range_in(std::string_view name, std::string_view text);

}  // namespace cli
