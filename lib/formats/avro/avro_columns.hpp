#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/avro/avro_schema.hpp"

#include "headrace/batch.hpp"

namespace headrace::avro {

/// Turns Avro records into columns.
///
/// They go by way of Arrow's layout, as Parquet's do. A value, nested ones included, is therefore the same in a log
/// and in the base file that a compaction makes of it.
class AvroColumns {
public:
    /// Keeps those of the record's fields that are named. The type must outlive it.
    AvroColumns(const AvroType& record, const std::vector<std::string>& names);
    ~AvroColumns();

    /// Throws Damaged.
    void append(std::string_view bytes);
    /// The same for the first of several records.
    void append_next(Cursor& datum);
    [[nodiscard]] std::size_t size() const;
    /// Hands over the rows, and starts afresh.
    [[nodiscard]] Batch finish();

private:
    class Node;
    const AvroType* record_;
    std::vector<bool> kept_;
    std::unique_ptr<Node> root_;
};

/// So many rows of a field's default, or of NULL if it has none.
[[nodiscard]] Column defaults_of(const AvroType::Member& field, std::size_t rows);

}  // namespace headrace::avro
