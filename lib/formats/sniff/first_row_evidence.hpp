#pragma once

#include <cstddef>
#include <string_view>

#include "formats/csv/sample.hpp"

namespace headrace {

/// How the fields of one record compare with the values below them. Each count is of fields.
struct FirstRowEvidence {
    // For a header.
    std::size_t names_over_values = 0;  ///< Words over numbers, dates, addresses or codes.
    std::size_t usual_names = 0;        ///< Words that columns are often called, such as name or order_id.
    std::size_t years = 0;              ///< Years over numbers that are not.
    bool counts_up = false;             ///< Its numbers go 1, 2, 3, as the labels of columns may.

    // For a row.
    std::size_t values = 0;        ///< Numbers, dates and addresses over others of their kind.
    std::size_t lookalikes = 0;    ///< Words that come again below, and codes like those below.
    std::size_t other_values = 0;  ///< Numbers, dates and addresses over words.
    bool over_fractions = false;   ///< Each of its whole numbers stands over fractions.

    enum class Verdict { header, likely_header, doubtful, row };
    /// `likely_header` is a record of words about which nothing more can be said.
    [[nodiscard]] Verdict verdict() const;
};

[[nodiscard]] FirstRowEvidence weigh_first_row(const Sample& sample, std::size_t record);

/// Whether the text is a number, a date, a time, an address or the like, which a title or a name hardly is.
[[nodiscard]] bool is_value(std::string_view text);

}  // namespace headrace
