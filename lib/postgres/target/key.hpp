#pragma once

// The key by which the input's rows are matched with stored ones.

#include <string>
#include <vector>

#include "headrace/postgres.hpp"
#include "postgres/schema/table.hpp"

namespace headrace::pg {

[[nodiscard]] inline bool upserts(const Target& target) {
    return target.mode == LoadMode::append &&
           (!target.upsert_key.empty() || target.on_conflict != OnConflict::replace || !target.newest_by.empty());
}

/// Puts the primary key in place of a key that is needed and not given, and an indexed expression's columns in
/// place of that expression. Throws if there is no key.
void settle_key(const Table& table, Target& target);

/// The unique index on just these columns, or on expressions of them; the simplest if there are several. Null if none.
[[nodiscard]] const ConflictIndex* index_on(const Table& table, const std::vector<std::string>& key);

/// Whether keys are equal only if their binary forms are.
[[nodiscard]] bool is_bytewise(const Table& table, const std::vector<std::string>& key);

[[noreturn]] void refuse_unindexed_key(const std::vector<std::string>& key, std::string_view more = {});

}  // namespace headrace::pg
