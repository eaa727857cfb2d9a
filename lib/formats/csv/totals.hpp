#pragma once

// Finds the rows of totals that reports end with. Loaded as data, they would double every sum.

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/dialect.hpp"
#include "headrace/batch.hpp"

namespace headrace {

/// The lines of the rows that hold the sums of the rows above them, given all the rows of an input. The last row that
/// has numbers must be one of them, and all are labelled as totals or not at all. `schema` has the fields' spellings.
[[nodiscard]] std::set<std::uint64_t> find_totals(std::span<const Batch> rows, const Schema& schema);

/// Recognises a last row of totals in an input that is too long to add up beforehand. That row has the label Total and
/// otherwise only numbers; or it has such a label or none, and a number far beyond those of the first rows.
class LastRowCheck {
public:
    LastRowCheck(std::span<const Batch> first_rows, const Schema& schema);

    /// Where the last row of a text starts, if it looks like totals. Notes and empty rows may follow it.
    [[nodiscard]] std::optional<std::size_t> totals_at_end(std::string_view text, const Dialect& dialect) const;
    [[nodiscard]] bool has_only_notes(std::string_view text, const Dialect& dialect) const;

private:
    [[nodiscard]] std::vector<std::string> fields_of_row(std::string_view line, const Dialect& dialect) const;
    [[nodiscard]] bool is_totals(const std::vector<std::string>& fields) const;

    Schema schema_;
    std::vector<double> largest_;  ///< By field. 0 for one that has no numbers, or only rising ones, as ids are.
    bool label_is_a_value_ = false;
    bool every_row_has_label_ = true;
};

}  // namespace headrace
