#pragma once

// What a sink tells of its table, so that a reject file can say which of its rows the table still lacks.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

/// A table at one moment.
struct TableStorage {
    std::uint64_t id = 0;                    ///< 0 if there is no such table.
    std::vector<std::uint64_t> files{};      ///< Of all that hold its rows, sorted. New ones have higher numbers.
    std::vector<std::uint64_t> types{};      ///< A hash for each column, in the order in which they were added.
    std::vector<std::string> partitions{};   ///< Itself and all below it, named as in RejectTarget::table.
    std::vector<std::string> overlapping{};  ///< Others that may share rows with it: parents, views and their tables.
    bool is_empty = false;                   ///< Known to be.
    bool hides_rows = false;                 ///< By row-level security, so the load cannot delete them all.
    bool has_uncommitted_changes = false;    ///< The load's init SQL has written to it.

    /// Always equally long.
    [[nodiscard]] std::string stamp() const;
    /// Whether the table, or a partition, has been truncated, dropped or swapped since it had that stamp. A rewrite
    /// looks the same, unless it came with a new type for a column.
    [[nodiscard]] bool was_reset_since(std::string_view stamp) const;
};

/// Starts the entry of RejectTarget::options that stands for a condition.
inline constexpr std::string_view condition_option = "where=";
/// Starts the entry that a load without `timezone` has in its place.
inline constexpr std::string_view session_zone_option = "session_timezone=";

struct RejectTarget {
    /// Which of the stored rows that the input lacks are deleted.
    enum class Deletes { none, some, all };

    std::string table{};         ///< With its database and schema.
    bool is_idempotent = false;  ///< Loading the same rows again would change nothing.
    Deletes deletes = Deletes::none;
    /// The options that make a row's values, as `name` or `name=value`. A repair must have them too.
    std::vector<std::string> options{};
    /// Asks the server. Call it only while the sink is open and has no slots.
    std::function<TableStorage()> look{};
};

}  // namespace headrace
