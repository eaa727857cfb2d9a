#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

struct Binding {
    std::size_t field = 0;
    const TableColumn* column = nullptr;
};

/// Which field goes to which column.
struct Mapping {
    std::shared_ptr<const Table> table{};
    Schema schema{};
    std::vector<Binding> bindings{};
    std::vector<std::size_t> ignored{};  ///< The fields that have no column, apart from those that the target skips.
    std::vector<std::size_t> skipped{};
    bool by_position = false;
    std::vector<std::string> warnings{};
    std::vector<Binding> replaced{};   ///< Fields whose columns take a computed value in their place.
    std::vector<std::size_t> added{};  ///< Fields whose columns are yet to be added, under NewFields::add.

    /// The index of the column's binding.
    [[nodiscard]] std::optional<std::size_t> binding_of(std::string_view column) const;
};

/// What becomes of fields that may be meant for other columns than they would go to: one that is left over while a
/// column gets nothing, or too few that have no names.
enum class Doubts { refused, accepted };

struct MappingRules {
    /// The columns that positions refer to, which DDL during the run must not shift.
    std::vector<std::string> order{};
    Doubts doubts = Doubts::refused;
    /// What the target's NewFields::automatic does with a field that has no column.
    enum class LeftOver { ignored, refused, refused_after_create } left_over = LeftOver::ignored;
    /// Under NewFields::add, no field need have a column yet. For a header, that would rather show that it is none.
    bool takes_only_new_fields = false;
    /// A field goes only to the column of exactly its name.
    bool wants_exact_names = false;
};

/// Throws if the rows could not load, or not without a loss that nobody asked for.
[[nodiscard]] Mapping map_fields(const Schema& schema, std::shared_ptr<const Table> table, const Target& target,
                                 const MappingRules& rules);

/// What a field's column is called.
struct FieldName {
    std::string name;      ///< Its own, or the one that `rename` gives it.
    std::string distinct;  ///< The same, with a number after it if an earlier field has that name.
    bool is_renamed = false;
    bool is_skipped = false;
};
[[nodiscard]] std::vector<FieldName> names_for_columns(const Schema& schema, const Target& target);

/// For each field of a typed input, whether the mapping could have a use for its values.
[[nodiscard]] std::vector<bool> fields_in_use(const Schema& schema, const Table& table, const Target& target);

/// The names of the columns that take values, in the table's order.
[[nodiscard]] std::vector<std::string> column_order(const Table& table);

/// The name that the input has for a column.
[[nodiscard]] std::string field_for(const Table& table, const TableColumn& column, const Target& target);

/// The table's columns under the names that the input has for them.
[[nodiscard]] Schema expected_fields(const Table& table, const Target& target);

}  // namespace headrace::pg
