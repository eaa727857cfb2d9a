#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hudi/table/table_schema.hpp"

#include "headrace/batch.hpp"

namespace headrace::hudi {

/// Some of a table's columns, to which the rows of any of its files can be brought.
class Projection {
public:
    /// A name may stand more than once, and then counts once. The other two must outlive it.
    Projection(const Config& config, const TableSchema& table, const std::vector<std::string>& names);

    [[nodiscard]] const Config& config() const { return *config_; }
    [[nodiscard]] const TableSchema& table() const { return *table_; }
    [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
    /// With the columns that hold these fields as well, after its own.
    [[nodiscard]] Projection with(const std::vector<std::string>& paths) const;

    /// Fills in what the file lacks, and widens what it has in an older type.
    [[nodiscard]] Batch conform(const Batch& stored, const std::string& partition) const;
    /// Refuses a file whose timestamps claim another unit than the table's.
    void check_units(const std::string& file, const std::function<std::string(const std::string&)>& unit_of) const;

    /// Of conformed rows. It may be a field inside a record.
    [[nodiscard]] Column values_at(const Batch& rows, const std::string& path) const;
    /// Of conformed rows, as in ordering.hpp.
    [[nodiscard]] std::vector<std::string> orderings(const Batch& rows) const;

private:
    [[nodiscard]] Column from_folders(const std::string& name, const std::string& partition) const;

    const Config* config_;
    const TableSchema* table_;
    std::vector<std::string> names_;
    Schema schema_;
};

/// By its exact name, or null.
[[nodiscard]] const Column* column_named(const Batch& batch, std::string_view name);

}  // namespace headrace::hudi
