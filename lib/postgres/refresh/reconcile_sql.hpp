#pragma once

#include <set>
#include <string>
#include <vector>

#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// The column that numbers the staged rows in input order, from 0. Rows with -1 have only a key, and keep the
/// stored row with that key from being deleted.
inline constexpr const char* row_number_column = "headrace_row";

/// A table, and the rows that it is to have.
struct StagedRows {
    const Table* table = nullptr;
    std::string stage{};  ///< The SQL name of a table that has all of the target's columns.
    bool is_numbered = false;
    bool has_distinct_keys = false;  ///< It is known that no two rows of the input have the same.
    /// Without one, every stored row is deleted and every staged one inserted.
    std::vector<const TableColumn*> key{};
    std::vector<const TableColumn*> columns{};  ///< Those that are written.
    /// Columns with a sequence, where NULL stands for a value that the input left out.
    std::set<const TableColumn*> left_to_sequence{};
    /// If rows that are stored as they should be were not staged: a table with the keys of the other stored rows.
    /// With distinct keys, it need have only those that may be deleted.
    std::string unmatched{};
};

/// The statements that make a table's rows those of its stage. `range` is a condition on the staged row, and `scope`
/// one on the stored row.
class ReconcileSql {
public:
    /// UPDATE cannot change an identity that is GENERATED ALWAYS. With `renews_identities`, a row that has another
    /// value in one does not match the stored row.
    explicit ReconcileSql(const StagedRows& rows, bool renews_identities = false);

    /// Selects the numbers of the staged rows whose key an earlier row has.
    [[nodiscard]] std::string twins(const std::string& scope) const;
    /// The same for rows with a NULL that makes their key unlike any other. Empty if there can be none.
    [[nodiscard]] std::string null_keys() const;
    /// And for rows that differ from the stored ones in one of the identities().
    [[nodiscard]] std::string other_identities() const;
    [[nodiscard]] const std::vector<const TableColumn*>& identities() const { return identities_; }

    [[nodiscard]] std::string remove(const std::string& scope) const;
    /// Counts the rows that remove() is for.
    [[nodiscard]] std::string count_missing(const std::string& scope) const;
    /// Selects one of them if a staged row has the same values in these columns. Empty if that cannot be.
    [[nodiscard]] std::string goes_though_given(const std::string& scope,
                                                const std::vector<std::string>& columns) const;
    /// Empty if there is nothing that could be updated.
    [[nodiscard]] std::string update(const std::string& range) const;
    /// Does what update() does by deleting the rows and then inserting them, so that they can trade unique values.
    [[nodiscard]] std::string reinsert(const std::string& range) const;
    [[nodiscard]] std::string insert(const std::string& range) const;
    /// Deletes the stored rows that have the keys of those.
    [[nodiscard]] std::string remove_matched(const std::string& range) const;
    /// Gives these columns their defaults in the rows that were not staged because they are stored.
    [[nodiscard]] std::string reset_unstaged(const std::vector<const TableColumn*>& columns,
                                             const std::string& scope) const;
    /// Counts the staged rows that are stored as they are.
    [[nodiscard]] std::string count_same(const std::string& range) const;
    [[nodiscard]] std::string count_matched(const std::string& range) const;
    /// Selects a row if several rows of the target, or of its stage, have one key.
    [[nodiscard]] std::string twins_in(const std::string& table) const;

private:
    [[nodiscard]] std::string in_stored(const TableColumn& column) const;
    [[nodiscard]] std::string new_value(const TableColumn& column) const;
    [[nodiscard]] std::string same_key(const std::string& one, const std::string& other) const;
    [[nodiscard]] std::string key_list() const;
    [[nodiscard]] std::string has_key() const;
    [[nodiscard]] std::string missing(const std::string& scope) const;

    const StagedRows* rows_;
    std::string alias_;      ///< The table's own name, which a user's condition may use.
    std::string stored_;     ///< For FROM, like `fresh_`.
    std::string looked_up_;  ///< The table again, for a subquery that looks for a fresh row.
    std::string fresh_;
    const ConflictIndex* index_ = nullptr;
    std::vector<const TableColumn*> assigned_;
    std::vector<const TableColumn*> identities_;
    std::string same_identities_ = "true";
    std::string match_;
    std::string same_;
};

}  // namespace headrace::pg
