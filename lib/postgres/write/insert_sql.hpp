#pragma once

#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/write/wire.hpp"

namespace headrace::pg {

/// How rows are inserted or upserted from one array a column.
struct InsertSql {
    std::string sql;
    bool updates = false;  ///< A key may be in one statement only once.
    bool reads_table = false;
};

/// What an upsert makes of a new value and an old one.
[[nodiscard]] std::string combined(OnConflict policy, const std::string& fresh, const std::string& old);

/// The clause by which an INSERT, like a COPY, may give values to identity columns; or nothing, if none needs it.
[[nodiscard]] std::string_view overriding(const Table& table);

/// `binary` says, for each of the `columns`, whether its parameter is an array of its own type or one of text.
[[nodiscard]] InsertSql insert_sql(const Mapping& mapping, const ColumnList& columns, const std::vector<bool>& binary,
                                   const Target& target);

}  // namespace headrace::pg
