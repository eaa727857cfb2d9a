#pragma once

// Compares the names of fields with those of columns, where name_key() has found no match.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

/// In bytes of its own encoding, the longest name that PostgreSQL keeps.
inline constexpr std::size_t longest_column_name = 63;

/// Whether `column` could be what a server left of `name`. Where it cuts depends on its encoding.
[[nodiscard]] bool is_clipped_from(std::string_view column, std::string_view name);

/// Equal for names that differ only in how their words are joined: firstName, First.Name and #first_name.
/// Signs that change a name's meaning still count, as in price%, _id and q1.1.
[[nodiscard]] std::string loose_name_key(std::string_view name);

/// The words of a name, in lower case: customerName and "Customer Name" both have customer and name.
[[nodiscard]] std::vector<std::string> words_of_name(std::string_view name);

/// Whether the words of one name all stand in the other, as those of email do in "Email Address".
[[nodiscard]] bool one_name_contains_other(std::string_view a, std::string_view b);

/// From 0 to 1, how likely it is that one name is meant for the other, as qty is for quantity.
[[nodiscard]] double name_likeness(std::string_view a, std::string_view b);

}  // namespace headrace
