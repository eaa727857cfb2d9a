#pragma once

// How a reject spells a row that had no text of its own, so that it can be loaded again.

#include <cstddef>
#include <map>
#include <string>

#include "headrace/batch.hpp"

namespace headrace {

/// Leaves out the fields that a sink has made, since loading the row again makes them anew.
/// `spelt` has the text of some values, by the indexes of their fields.
[[nodiscard]] std::string csv_record(const Batch& batch, std::size_t row,
                                     const std::map<std::size_t, std::string>& spelt = {});
/// Empty if the fields have no names.
[[nodiscard]] std::string csv_header(const Schema& schema);

}  // namespace headrace
