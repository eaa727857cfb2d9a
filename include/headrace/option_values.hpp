#pragma once

// Reads the values of options as people type them, also for a program's own options. Each function throws a usage Error
// that begins with `name` and says what it takes.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/postgres.hpp"

namespace headrace::option_values {

[[noreturn]] HEADRACE_API void refuse_value(std::string_view name, std::string_view wanted, std::string_view given);

template <class T>
using Choices = std::vector<std::pair<std::string_view, T>>;

/// The index of the word, in any letter case, and with _ for -.
[[nodiscard]] HEADRACE_API std::size_t word_in(std::string_view name, std::string_view text,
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

[[nodiscard]] HEADRACE_API Choices<OnConflict> conflict_policies();
[[nodiscard]] HEADRACE_API Choices<TimeFormat> time_formats();

inline constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();
[[nodiscard]] HEADRACE_API std::int64_t number_in(std::string_view name, std::string_view text, std::int64_t least,
                                                  std::int64_t most = no_limit);
[[nodiscard]] HEADRACE_API bool boolean_in(std::string_view name, std::string_view text);
/// The items between commas, without their outer spaces, and without empty ones.
[[nodiscard]] HEADRACE_API std::vector<std::string> items_of(std::string_view list);
/// With `may_be_off`, the word off gives NUL.
[[nodiscard]] HEADRACE_API char delimiter_in(std::string_view name, std::string_view text, bool may_be_off);

}  // namespace headrace::option_values
