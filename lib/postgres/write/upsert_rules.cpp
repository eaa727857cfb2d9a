#include "postgres/write/upsert_rules.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "postgres/client/connection.hpp"
#include "postgres/target/key.hpp"

namespace headrace::pg {
namespace {

/// The value as the column would round it. Other modifiers are left out, since a cast cuts what assignment refuses.
std::string as_stored(const TableColumn& column, const std::string& value) {
    const Codec codec = column.type.codec;
    const bool rounds = codec == Codec::numeric || codec == Codec::time || codec == Codec::timestamp ||
                        codec == Codec::timestamptz || codec == Codec::interval || column.type.is_spatial();
    if (!rounds || column.type.modifier < 0) return value;
    // A domain may refuse NULL.
    return fmt::format("CASE WHEN {0} IS NOT NULL THEN ({0})::{1}::{2} END", value, column.type_name,
                       column.type.base_name);
}

}  // namespace

std::string combined(OnConflict policy, const std::string& fresh, const std::string& old) {
    if (policy == OnConflict::replace) return fresh;
    return policy == OnConflict::merge ? fmt::format("coalesce({}, {})", fresh, old)
                                       : fmt::format("coalesce({}, {})", old, fresh);
}

UpsertRules::Values UpsertRules::values_in(std::string alias) {
    return [alias = std::move(alias)](const TableColumn& column) { return alias + '.' + quote_name(column.name); };
}

UpsertRules::UpsertRules(const Table& table, const Target& target, const std::vector<const TableColumn*>& given)
    : table_(&table),
      policy_(target.on_conflict),
      version_(target.newest_by.empty() ? nullptr : table.find(target.newest_by)) {
    if (target.upsert_key.empty() || policy_ == OnConflict::skip) return;
    // A column that the index knows only through an expression may differ although the keys are equal.
    const ConflictIndex* index = index_on(table, target.upsert_key);
    const std::vector<std::string>& fixed = index != nullptr ? index->columns : target.upsert_key;
    for (const TableColumn* column : given) {
        const auto names_it = [&](const std::string& name) { return table.find(name) == column; };
        if (!column->always_identity && std::ranges::none_of(fixed, names_it)) assigned_.push_back(column);
    }
    if (std::ranges::find(given, version_) == given.end()) lacks_version_ = true;
}

bool UpsertRules::spares_identical_rows() const {
    return !table_->traits.has_triggers && !table_->traits.opaque;
}

std::string UpsertRules::assignments(const Values& fresh, const Values& old) const {
    std::vector<std::string> parts;
    for (const TableColumn* column : assigned_)
        parts.push_back(quote_name(column->name) + " = " + combined(policy_, fresh(*column), old(*column)));
    return fmt::format("{}", fmt::join(parts, ", "));
}

std::string UpsertRules::is_older(const Values& fresh, const Values& old) const {
    if (version_ == nullptr) return "false";
    if (lacks_version_) return fmt::format("({} IS NOT NULL)", old(*version_));
    return fmt::format("coalesce({0} < {1}, {1} IS NOT NULL)", as_stored(*version_, fresh(*version_)), old(*version_));
}

std::string UpsertRules::must_write(const Values& fresh, const Values& old) const {
    std::vector<std::string> same;
    for (const TableColumn* column : assigned_) {
        const std::string value = combined(policy_, as_stored(*column, fresh(*column)), old(*column));
        same.push_back(column->type.identical(value, old(*column)));
    }
    const std::string is_new = "NOT " + is_older(fresh, old);
    return spares_identical_rows() ? fmt::format("{} AND NOT ({})", is_new, fmt::join(same, " AND ")) : is_new;
}

std::string UpsertRules::is_repeat(const Values& fresh, const Values& old) const {
    if (!spares_identical_rows()) return "false";
    std::vector<std::string> same;
    for (const TableColumn* column : assigned_) {
        const OnConflict policy = policy_ == OnConflict::replace ? policy_ : OnConflict::merge;
        same.push_back(
            column->type.identical(combined(policy, as_stored(*column, fresh(*column)), old(*column)), old(*column)));
    }
    return fmt::format("({})", fmt::join(same, " AND "));
}

}  // namespace headrace::pg
