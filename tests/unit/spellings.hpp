#pragma once

#include <functional>
#include <string>

#include "support.hpp"

namespace headrace::test {

/// Ways to write the values of one family of types.
struct Spellings {
    Strings edges;                              ///< Valid or not.
    std::function<std::string(Random&)> usual;  ///< As programs write them.
    std::string noise;                          ///< What a mutation puts in.

    /// The edges, then usual values, of which one in three is mutated.
    [[nodiscard]] Strings sample(Random& random, std::size_t count) const;
};

[[nodiscard]] Spellings booleans();
[[nodiscard]] Spellings integers(int bits);
[[nodiscard]] Spellings floats(int largest_exponent);
[[nodiscard]] Spellings decimals();
[[nodiscard]] Spellings texts();
[[nodiscard]] Spellings byte_strings();
[[nodiscard]] Spellings dates();
[[nodiscard]] Spellings times();
[[nodiscard]] Spellings timestamps();
[[nodiscard]] Spellings intervals();
[[nodiscard]] Spellings uuids();
[[nodiscard]] Spellings json_texts();
/// Of the enum ('sad', 'ok', 'très bien', '').
[[nodiscard]] Spellings moods();
[[nodiscard]] Spellings addresses();
[[nodiscard]] Spellings hardware_addresses(std::size_t bytes);
[[nodiscard]] Spellings ranges();
[[nodiscard]] Spellings ranges_of(const Spellings& bound);
[[nodiscard]] Spellings composites_of(const std::vector<Spellings>& attributes);
[[nodiscard]] Spellings hstores();
[[nodiscard]] Spellings arrays_of(const Spellings& element);

[[nodiscard]] std::string iso_date(Random& random);
[[nodiscard]] std::string iso_time(Random& random);
/// As an element of an array literal.
[[nodiscard]] std::string as_element(std::string_view text);

}  // namespace headrace::test
