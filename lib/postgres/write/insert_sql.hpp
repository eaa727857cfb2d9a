#pragma once

#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/write/wire.hpp"

namespace headrace::pg {

/// How rows are inserted or upserted from one array a column.
struct InsertSql {
    std::string sql;
    bool updates = false;
    bool takes_twins = true;  ///< A key may be in one statement more than once.
    bool reads_table = false;
    bool spares_identical_rows = false;
    /// Takes the same parameters, and is empty where rows cannot be looked up. Its first column has the number of each
    /// row whose key is stored, followed by a letter: o if it is older than the stored row, r if it repeats that, and
    /// otherwise u. Its second is false if two rows may have found the same stored one.
    std::string look_up_sql{};
    bool needs_look_up = false;  ///< Without it, older rows or twins would go unnoticed.
};

/// The clause by which an INSERT, like a COPY, may give values to identity columns; or nothing, if none needs it.
[[nodiscard]] std::string_view overriding(const Table& table);

/// `binary` says, for each of the `columns`, whether its parameter is an array of its own type or one of text.
[[nodiscard]] InsertSql insert_sql(const Mapping& mapping, const ColumnList& columns, const std::vector<bool>& binary,
                                   const Target& target);

}  // namespace headrace::pg
