#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/schema.hpp"

namespace headrace {

/// Counts what the values of one field show about how it is written.
class SpellingEvidence {
public:
    void add(std::string_view text);
    /// Notes a number that is known to have a decimal point if it has any mark, as JSON's own numbers do.
    void add_plain_number() { ++points_; }

    /// Notes that the field goes to a text column, so that what looks like a number in it says nothing of the others.
    void take_as_text() { words_ = values_; }

    /// Whether more values would add nothing, because this is a field of words.
    [[nodiscard]] bool is_words() const;
    /// Whether some value has two readings that no other value has decided between yet.
    [[nodiscard]] bool is_open(Kind wanted) const;

    /// One spelling for each field of an input. A field whose own numbers show no decimal mark takes that of the
    /// others. `semicolons` says that they separate the fields, as they do where the comma marks decimals.
    [[nodiscard]] static std::vector<Spelling> weigh(std::span<const SpellingEvidence> fields, bool semicolons);

private:
    bool add_number(std::string_view text);
    bool add_date(std::string_view text);
    [[nodiscard]] Spelling own_spelling() const;

    std::size_t values_ = 0;
    std::size_t words_ = 0;

    std::size_t points_ = 0;  ///< Numbers that only a decimal point explains, such as 1.5 and 1,234,567.
    std::size_t commas_ = 0;
    std::size_t bare_integers_ = 0;
    std::size_t hundreds_ = 0;           ///< Those of them that have three digits.
    std::size_t either_with_point_ = 0;  ///< Numbers such as 1.200.
    std::size_t either_with_comma_ = 0;
    bool has_padded_point_ = false;   ///< One of the former ends in 0.
    bool has_padded_comma_ = false;   ///< One of the latter does.
    bool has_true_fraction_ = false;  ///< One of the latter does not end in ,000.
    std::map<std::string, std::size_t, std::less<>> currencies_;

    std::size_t ordered_dates_ = 0;
    std::size_t ambiguous_dates_ = 0;
    bool has_leading_year_ = false;
    std::array<std::size_t, 4> misfits_{};  ///< By DateOrder, how many dates it cannot read.
};

}  // namespace headrace
