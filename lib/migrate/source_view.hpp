#pragma once

#include <optional>

#include "migrate/source_tables.hpp"

namespace headrace::migration {

/// The source as of one moment: a transaction whose snapshot other sessions can share.
class SourceView {
public:
    /// `snapshot` names an exported one, or is empty for the present moment.
    SourceView(const MigrateOptions& options, const TableFilter& filter, const std::string& snapshot = {});

    [[nodiscard]] Connection& connection() const { return *connection_; }
    [[nodiscard]] const std::string& snapshot() const { return snapshot_; }
    [[nodiscard]] SourceTables& tables() { return tables_; }

    /// Keeps DDL from these tables. A snapshot does not hide a TRUNCATE, so it throws if one has come in between.
    void lock(const std::vector<const SourceTable*>& tables) const;

private:
    [[nodiscard]] std::string begin(const std::string& snapshot) const;

    ConnectionPtr connection_;
    std::string snapshot_;
    SourceTables tables_;
};

}  // namespace headrace::migration
