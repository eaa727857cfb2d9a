#pragma once

#include <cstdint>
#include <vector>

#include "headrace/operator.hpp"

namespace headrace {

/// Calls `use` with each row's index. A BadValue rejects that row, under `field` unless it names another.
template <class Use>
void for_each_row(const Batch& batch, Output& out, Use use, const std::string& field = {}) {
    for (std::uint32_t row = 0; row < batch.size(); ++row) {
        try {
            use(row);
        } catch (const BadValue& bad) {
            out.reject(batch.reject(row, bad.what(), bad.column().empty() ? field : bad.column()));
        }
    }
}

/// Batch::take() for rows in rising order, which costs nothing if they are all there.
[[nodiscard]] inline Batch keep_rows(const Batch& batch, const std::vector<std::uint32_t>& rows) {
    return rows.size() == batch.size() ? batch : batch.take(rows);
}

}  // namespace headrace
