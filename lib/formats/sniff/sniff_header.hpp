#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/csv/sample.hpp"
#include "formats/sniff/first_row_evidence.hpp"
#include "formats/sniff/sniff.hpp"

namespace headrace {

/// Compares the records of a sample with the columns that the sink expects.
class ColumnNames {
public:
    explicit ColumnNames(const Head& head);

    /// The column that a field of this name would go to.
    [[nodiscard]] const Field* find(std::string_view name) const;
    /// How many columns the record names.
    [[nodiscard]] std::size_t matches(const SampleRecord& record) const;
    /// How many a header of its size could name.
    [[nodiscard]] std::size_t possible(const SampleRecord& record) const;
    /// The earliest record with the most names, among those that are mostly names.
    [[nodiscard]] std::optional<std::size_t> clear_header(const Sample& sample) const;
    /// How many of the record's fields could not be values of the columns in their places.
    [[nodiscard]] std::size_t misfits(const SampleRecord& record) const;
    [[nodiscard]] bool fits(const Field& column, const std::string& text) const;

private:
    const FileOptions* options_;
    const Schema* columns_;
    std::map<std::string, const Field*> by_key_;
};

/// Where the rows of a sample begin. The records before that, and before the header, are titles.
struct Top {
    std::optional<std::size_t> header{};
    std::size_t first_row = 0;
    std::vector<std::string> names{};  ///< The header's, which may be joined from it and the record above it.
    std::string warning{};
};

/// Throws if a record could be a header or a row, or a row or a title. The sample has at least one record.
[[nodiscard]] Top sniff_header(const Head& head, const Sample& sample);

}  // namespace headrace
