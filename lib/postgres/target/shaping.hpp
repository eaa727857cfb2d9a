#pragma once

// The fields that a target's options add to a batch: nested JSON keys, the file's name, and the values of `set`.

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

/// Whether a batch may have to be shaped before it is written.
[[nodiscard]] bool shapes(const Target& target);

/// The schema with those fields after its own, unless it has them already. `table` is null if it is yet to be made.
[[nodiscard]] Schema shaped_schema(const Schema& schema, const Target& target, const Table* table);

/// Where a name such as user.address.city has its value.
struct NestedKey {
    std::size_t field = 0;
    std::vector<std::string> steps{};
};
[[nodiscard]] std::optional<NestedKey> nested_key(const Schema& schema, const std::string& name);

/// The words of some SQL that could be names, as the server would read them.
[[nodiscard]] std::set<std::string> names_in_sql(const std::string& sql);
/// The same for all of a target's `set` and `where`.
[[nodiscard]] std::set<std::string> names_in_sql(const Target& target);
/// The names by which SQL may refer to a field besides its column's: as it is spelt, and as in first_name.
[[nodiscard]] std::vector<std::string> sql_names_of(const Field& field);

/// In parentheses. The line's end closes any comment in it.
[[nodiscard]] inline std::string enclosed(const std::string& sql) {
    return '(' + sql + "\n)";
}

}  // namespace headrace::pg
