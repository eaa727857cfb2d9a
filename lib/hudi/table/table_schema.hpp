#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/avro/avro_schema.hpp"
#include "hudi/table/config.hpp"

#include "headrace/schema.hpp"
#include "hudi/faults.hpp"

namespace headrace::hudi {

namespace meta {
inline constexpr const char* commit_time = "_hoodie_commit_time";
inline constexpr const char* record_key = "_hoodie_record_key";
inline constexpr const char* partition_path = "_hoodie_partition_path";
inline constexpr const char* operation = "_hoodie_operation";
inline constexpr const char* is_deleted = "_hoodie_is_deleted";
}  // namespace meta

/// The columns of a table, Hudi's own first.
class TableSchema {
public:
    TableSchema(const AvroType& record, const Config& config);

    [[nodiscard]] const Schema& columns() const { return columns_; }
    [[nodiscard]] bool has(std::string_view name) const { return record_.field(name) != nullptr; }
    /// By its exact name. Refuses one that the table lacks.
    [[nodiscard]] const AvroType::Member& field(std::string_view name) const;
    [[nodiscard]] Type type_of(std::string_view name) const;
    /// The PostgreSQL type that holds all of its values.
    [[nodiscard]] std::string sql_type(std::string_view name) const;

    /// A key or ordering field may lie inside a record, as in a.b. This is the column that holds it.
    [[nodiscard]] std::string column_of(const std::string& path) const;
    /// Null if the path leads nowhere.
    [[nodiscard]] const AvroType::Member* field_at(const std::string& path) const;

private:
    AvroType record_;
    Schema columns_;
};

/// "millis", "micros" or "nanos" of a timestamp. Otherwise empty.
[[nodiscard]] std::string time_unit_of(const AvroType& type);
[[nodiscard]] bool is_meta_field(std::string_view name);

}  // namespace headrace::hudi
