#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/write/wire.hpp"

namespace headrace::pg {

struct RowRef {
    const Converted* rows = nullptr;
    std::size_t row = 0;

    [[nodiscard]] Cell cell(std::size_t binding) const { return {.rows = rows, .binding = binding, .row = row}; }
};

/// What became of the rows of some statements. Any other was inserted.
struct UpsertOutcome {
    RowCounts counts{};
    std::uint64_t skipped = 0;
};

/// Fails as ON CONFLICT does for keys that are equal but were spelt differently. The rows then go in smaller groups.
[[noreturn]] void refuse_twins();

/// Whether a UTF-8 server is bound to take this value for the column, constraints aside.
[[nodiscard]] bool is_certain_cell(const Cell& cell, const TableColumn& column);

/// The rows of one upsert statement, in which a key may stand only once.
///
/// Rows with one key are folded into one only where that cannot hide a refusal; otherwise the later row waits for
/// the next statement. Keys that are equal but spelt differently get past it, and then the server says so.
class UpsertBatch {
public:
    /// Without `keys`, every row is taken as it is.
    UpsertBatch(const Mapping& mapping, ColumnList columns, ColumnList keys, const Target& target, bool utf8_server);

    /// Returns false, and changes nothing, if the row must wait. `passes_checks` is what rows_that_pass() says of it.
    [[nodiscard]] bool add(RowRef row, bool passes_checks = false);
    /// Whether that answer could let it fold more rows.
    [[nodiscard]] bool minds_checks() const { return foldable_ && has_checks_; }
    void clear();

    [[nodiscard]] std::size_t size() const { return rows_.size(); }
    /// How many more rows were added, and folded into those.
    [[nodiscard]] std::size_t folded() const { return folded_; }
    /// Where the value comes from that row `index` has in the column at `position` in the list.
    [[nodiscard]] RowRef source(std::size_t index, std::size_t position) const;

private:
    [[nodiscard]] bool is_certain(RowRef row) const;
    [[nodiscard]] bool is_older(RowRef row, RowRef than) const;
    void fold(std::size_t index, RowRef later);

    const Mapping* mapping_;
    ColumnList columns_;
    ColumnList keys_;
    OnConflict policy_;
    std::optional<std::size_t> version_;  ///< The binding of `newest_by`.
    bool foldable_;
    bool has_checks_;
    std::size_t folded_ = 0;
    std::vector<RowRef> rows_;
    std::vector<bool> passes_checks_;
    std::unordered_map<std::uint64_t, std::size_t> by_key_;
    std::unordered_map<std::size_t, std::vector<RowRef>> mixed_;  ///< Rows whose values come from several.
};

}  // namespace headrace::pg
