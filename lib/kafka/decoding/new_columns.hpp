#pragma once

// The tables and columns that the settings create and new_fields make. These functions throw BadMessage.

#include <stdexcept>
#include <string>
#include <vector>

#include "kafka/decoding/event.hpp"
#include "kafka/decoding/table.hpp"

namespace headrace::kafka {

/// A message has a field or a value for which its table must be altered.
struct TableTooNarrow : std::runtime_error {
    explicit TableTooNarrow(std::string widening = {})
        : std::runtime_error("a table must be altered"), statement(std::move(widening)) {}

    std::string statement;  ///< Empty if columns must be added.
};

/// Whether a field that has no column stands for no value of the row.
[[nodiscard]] inline bool is_metadata(std::string_view field, const Settings& settings) {
    return settings.format == Format::flattened && field.starts_with("__");
}

/// Whether such a field needs a column now. A null whose type is not known can wait for a value.
[[nodiscard]] bool needs_column(const Json& field, const Encodings* encodings, const Settings& settings);

/// Makes the table for an event that stores a row, unless another worker is quicker.
void create_table(Database& database, const SourceTable& source, const Event& event, const Image& message_key,
                  const Settings& settings);
/// The statements that give the table a column for each field of the row.
[[nodiscard]] std::vector<std::string> column_additions(Database& database, const Table& table, const Image& row,
                                                        const Settings& settings);
/// Throws TableTooNarrow if the column would refuse or round a value that is spelt so, and a wider type would not.
void check_width(const Table& table, const Column& column, const Encoding& encoding, std::string_view text);

}  // namespace headrace::kafka
