#pragma once

// What an upsert makes of a stored row and a new one, as SQL. Each statement that upserts is built from these.

#include <functional>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// What an upsert makes of a new value and an old one.
[[nodiscard]] std::string combined(OnConflict policy, const std::string& fresh, const std::string& old);

class UpsertRules {
public:
    /// Gives a column's value in one of the two rows.
    using Values = std::function<std::string(const TableColumn&)>;
    [[nodiscard]] static Values values_in(std::string alias);

    UpsertRules(const Table& table, const Target& target, const std::vector<const TableColumn*>& given);

    /// Empty if a stored row is never changed.
    [[nodiscard]] const std::vector<const TableColumn*>& assigned() const { return assigned_; }
    /// Whether a row that would stay as it is need not be written.
    [[nodiscard]] bool spares_identical_rows() const;

    /// For SET.
    [[nodiscard]] std::string assignments(const Values& fresh, const Values& old) const;
    /// Whether the new row loses by `newest_by`.
    [[nodiscard]] std::string is_older(const Values& fresh, const Values& old) const;
    /// Whether the stored row is to be written.
    [[nodiscard]] std::string must_write(const Values& fresh, const Values& old) const;
    /// Whether the new row says nothing that the stored one does not, so that it could not be refused either.
    [[nodiscard]] std::string is_repeat(const Values& fresh, const Values& old) const;

private:
    const Table* table_;
    OnConflict policy_;
    const TableColumn* version_;
    bool lacks_version_ = false;
    std::vector<const TableColumn*> assigned_;
};

}  // namespace headrace::pg
