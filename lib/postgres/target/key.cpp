#include "postgres/target/key.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/strings.hpp"

namespace headrace::pg {
namespace {

/// The server prints lower(email) as lower((email)::text).
std::string without_decoration(const std::string& expression) {
    std::string bare = ascii_lower(expression);
    for (std::size_t at = 0; (at = bare.find("::")) != std::string::npos;)
        bare.erase(at, bare.find_first_of("),", at) - at);
    std::erase_if(bare, [](char c) { return c == '(' || c == ')' || c == ' ' || c == '"'; });
    return bare;
}

std::vector<std::string> columns_meant_by(const Table& table, const std::string& name) {
    if (name.find('(') == std::string::npos) return {name};
    for (const ConflictIndex& index : table.traits.conflict_indexes) {
        const auto is_meant = [&](const std::string& each) {
            return without_decoration(each) == without_decoration(name);
        };
        if (std::ranges::any_of(index.expressions, is_meant)) return index.expression_columns;
    }
    return {name};
}

}  // namespace

void settle_key(const Table& table, Target& target) {
    std::vector<std::string> key;
    std::string name;
    for (const std::string& part : target.upsert_key) {
        // An option's list is cut at every comma, also within an expression.
        name += (name.empty() ? "" : ",") + part;
        const bool is_open =
            std::ranges::count(name, '(') > std::ranges::count(name, ')') && &part != &target.upsert_key.back();
        if (!is_open) std::ranges::copy(columns_meant_by(table, std::exchange(name, {})), std::back_inserter(key));
    }
    for (const ConflictIndex& index : table.traits.conflict_indexes) {
        if (key.empty() && index.is_primary && (upserts(target) || target.mode == LoadMode::sync)) key = index.columns;
    }
    target.upsert_key = std::move(key);
    if (target.upsert_key.empty() && (upserts(target) || target.mode == LoadMode::sync)) {
        throw Error(ErrorCode::destination, "the table has no primary key, by which its rows could be matched",
                    target.mode == LoadMode::sync
                        ? "Name the columns of a unique index with `upsert_key`, or use `replace`."
                        : "Name the columns of a unique index with `upsert_key`.");
    }
    if (!target.newest_by.empty() && table.find(target.newest_by) == nullptr)
        throw Error(ErrorCode::destination, fmt::format("`newest_by` names {}, which is not a column of the table",
                                                        in_quotes(target.newest_by)));
}

const ConflictIndex* index_on(const Table& table, const std::vector<std::string>& key) {
    const auto columns_of = [&](const std::vector<std::string>& names, const std::vector<std::string>& more) {
        std::set<const TableColumn*> columns;
        for (const std::string& name : names) columns.insert(table.find(name));
        for (const std::string& name : more) columns.insert(table.find(name));
        return columns;
    };
    // ON CONFLICT fails if any index on the columns is deferrable, so such a one goes first.
    const auto rank = [](const ConflictIndex* index) {
        return std::tuple(!index->predicate.empty(), !index->expressions.empty(), !index->is_deferrable);
    };
    const ConflictIndex* best = nullptr;
    for (const ConflictIndex& index : table.traits.conflict_indexes) {
        if (!index.is_unique || columns_of(index.columns, index.expression_columns) != columns_of(key, {})) continue;
        if (best == nullptr || rank(&index) < rank(best)) best = &index;
    }
    return best;
}

bool is_bytewise(const Table& table, const std::vector<std::string>& key) {
    const ConflictIndex* index = index_on(table, key);
    const auto has_one_spelling = [&](const std::string& name) { return table.find(name)->type.has_one_spelling(); };
    return std::ranges::all_of(key, has_one_spelling) &&
           (index == nullptr || (index->expressions.empty() && index->equal_columns == index->columns));
}

void refuse_unindexed_key(const std::vector<std::string>& key, std::string_view more) {
    throw Error(
        Failure{.code = ErrorCode::destination,
                .message = fmt::format("the key ({}) needs a primary key or unique index on just those columns{}",
                                       printable(fmt::format("{}", fmt::join(key, ", ")), 300), more),
                .sqlstate = "42P10"});
}

}  // namespace headrace::pg
