#pragma once

// Finds the rows of totals that reports end with. Loaded as data, they would double every sum.

#include <cstdint>
#include <set>
#include <span>
#include <string_view>

#include "formats/dialect.hpp"
#include "headrace/batch.hpp"

namespace headrace {

/// The lines of the rows that hold the sums of the rows above them, given all the rows of an input. The last row that
/// has numbers must be one of them, and all are labelled as totals or not at all. `schema` has the fields' spellings.
[[nodiscard]] std::set<std::uint64_t> find_totals(std::span<const Batch> rows, const Schema& schema);

/// Whether some row is labelled as a total, which makes that label an ordinary value of the input.
[[nodiscard]] bool has_total_label(std::span<const Batch> rows);

/// Whether a line has the label Total and otherwise only numbers. For an input that is too long to add up beforehand.
[[nodiscard]] bool looks_like_totals(std::string_view line, const Dialect& dialect);

}  // namespace headrace
