#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/batch.hpp"
#include "postgres/encode/cells.hpp"
#include "postgres/encode/column_rewrite.hpp"
#include "postgres/target/mapping.hpp"

namespace headrace::pg {

/// A batch that is ready to be sent in either format. `columns` and `cells` follow the mapping's bindings.
struct Converted {
    std::shared_ptr<const Mapping> mapping;
    Batch batch;
    std::vector<Column> columns;
    std::vector<std::optional<Cells>> cells;  ///< Nothing for a column that only goes as text.
    std::map<std::uint32_t, Reject> refused;  ///< By row.
    std::size_t bytes = 0;

    /// A Reject for one row, which names the column of `binding` and quotes its value.
    [[nodiscard]] Reject reject(std::size_t row, std::string reason, std::optional<std::size_t> binding) const;
};

/// One value of a converted batch or, without one, NULL.
struct Cell {
    const Converted* rows = nullptr;
    std::size_t binding = 0;
    std::size_t row = 0;

    [[nodiscard]] const Column& column() const { return rows->columns[binding]; }
    [[nodiscard]] bool is_null() const { return rows == nullptr || column().is_null(row); }
    /// A value that is not NULL, as the input function of its column's type takes it.
    [[nodiscard]] std::string text() const;
    /// Nothing for NULL, and for a value that must go as text.
    [[nodiscard]] std::optional<std::string_view> binary() const {
        if (is_null()) return std::nullopt;
        const std::optional<Cells>& cells = rows->cells[binding];
        if (!cells || std::ranges::binary_search(cells->unsure, row)) return std::nullopt;
        return cells->at(row);
    }
};

/// Some consecutive rows of a converted batch.
struct Piece {
    std::shared_ptr<const Converted> rows;
    std::size_t begin = 0;
    std::size_t end = 0;

    [[nodiscard]] std::size_t size() const { return end - begin; }
    [[nodiscard]] std::size_t bytes() const { return rows->bytes * size() / rows->batch.size(); }
    [[nodiscard]] Piece part(std::size_t from, std::size_t to) const {
        return {.rows = rows, .begin = begin + from, .end = begin + to};
    }
    /// Whether all of one column's values here have a binary form.
    [[nodiscard]] bool is_sure(std::size_t binding) const;
};

/// What restates the values of one bound field.
[[nodiscard]] ColumnRewrite rewrite_for(const Mapping& mapping, const Binding& binding, const Target& target,
                                        const PostgresOptions& options);

/// Converts batches of one schema for one table.
class Converter {
public:
    /// Without `binary`, nothing is encoded.
    Converter(Mapping mapping, const Target& target, const PostgresOptions& options, bool binary);

    [[nodiscard]] const Mapping& mapping() const { return *mapping_; }
    [[nodiscard]] bool encodes_all() const;
    /// Whether values come in their binary form, and so have no other.
    [[nodiscard]] bool passes_through() const;
    /// With `all_or_none`, one column that has no encoder spares the others the work.
    [[nodiscard]] Converted convert(const Batch& batch, const Reading& reading, bool all_or_none) const;

private:
    void refuse_null_keys(Converted& converted, std::size_t key) const;

    std::vector<std::size_t> nullable_keys_;
    std::shared_ptr<const Mapping> mapping_;
    std::vector<ColumnRewrite> rewrites_;
    std::vector<Encoder> encoders_;
};

}  // namespace headrace::pg
