#include "postgres/refresh/delete_effects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "postgres/schema/system_catalog.hpp"

namespace headrace::pg {

DeleteEffects delete_effects(Connection& connection, const Table& table) {
    constexpr std::string_view tree = R"(
        WITH RECURSIVE tree (id) AS (
            SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = id))";
    const Record row = connection
                           .query(fmt::format(R"({}
        SELECT count(*) > 0 OR (SELECT relhasrules FROM pg_catalog.pg_class WHERE oid = $1::regclass),
            pg_catalog.bool_or(tgtype & 11 = 11)
            OR EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = $1::regclass AND ev_type = '4' AND is_instead),
            pg_catalog.has_any_column_privilege($1::regclass, 'UPDATE')
        FROM pg_catalog.pg_trigger WHERE tgrelid IN (SELECT id FROM tree) AND {})",
                                              tree, is_users_trigger(connection)),
                                  {table.sql_name})
                           .at(0);
    DeleteEffects effects{.is_noticed = row.flag(0), .may_be_ignored = row.flag(1), .may_update = row.flag(2)};
    std::string last;
    for (const Record& key : connection.query(fmt::format(R"({}
        SELECT c.oid, conrelid::regclass, conrelid IN (SELECT id FROM tree), confdeltype, attname
        FROM pg_catalog.pg_constraint c JOIN pg_catalog.pg_attribute ON attrelid = confrelid AND attnum = ANY(confkey)
        WHERE contype = 'f' AND confrelid IN (SELECT id FROM tree) ORDER BY c.oid)",
                                                          tree),
                                              {table.sql_name})) {
        const bool is_own = key.flag(2);
        const bool cascades = key.text(3) != "a" && key.text(3) != "r";
        effects.is_referenced |= !is_own;
        effects.is_noticed |= key.text(3) != "a";
        effects.cascades_to_itself |= cascades && is_own;
        if (!cascades || is_own) continue;
        if (std::exchange(last, key.text(0)) != key.text(0))
            effects.cascades.push_back({.table = key.text(1), .columns = {}});
        effects.cascades.back().columns.push_back(key.text(4));
    }
    return effects;
}

std::vector<const TableColumn*> choose_key(const Table& table, const Target& target,
                                           const std::vector<const TableColumn*>& given, const DeleteEffects& effects) {
    const auto columns_of = [&](const std::vector<std::string>& names) {
        std::vector<const TableColumn*> columns;
        for (const std::string& name : names) {
            columns.push_back(table.find(name));
            if (std::ranges::find(given, columns.back()) == given.end()) return std::vector<const TableColumn*>();
        }
        return columns;
    };
    std::vector<const TableColumn*> key = columns_of(target.upsert_key);
    if (target.mode == LoadMode::sync) {
        if (key.empty() && !given.empty())
            throw Error(ErrorCode::input,
                        "a sync needs every column of the key in its input, and cannot use a generated one");
        return key;
    }
    for (const DeleteEffects::Cascade& cascade : effects.cascades) {
        if (key.empty()) key = columns_of(cascade.columns);
    }
    for (const bool primary : {true, false}) {
        for (const ConflictIndex& index : table.traits.conflict_indexes) {
            if (key.empty() && index.is_plain() && index.is_primary == primary) key = columns_of(index.columns);
        }
    }
    // An UPDATE would pass by what a trigger makes of each new row, and an heir may hold a key a second time.
    const bool is_better_without = table.traits.has_before_triggers || table.traits.has_heirs || !effects.may_update;
    if (is_better_without && !effects.is_referenced) key.clear();
    if (key.empty() && !given.empty() && !effects.cascades.empty()) {
        throw Error(ErrorCode::destination,
                    fmt::format("the input lacks the columns of a unique key, so every stored row would be deleted, "
                                "and the rows of {} that refer to them would be "
                                "deleted or changed",
                                printable(effects.cascades[0].table, 300)),
                    "Give the input the columns of a unique index.");
    }
    if (!key.empty() && !effects.may_update) {
        throw Error(Failure{
            .code = ErrorCode::destination,
            .message = "permission denied: other tables refer to the rows, so this role needs UPDATE to replace them",
            .sqlstate = "42501"});
    }
    return key;
}

}  // namespace headrace::pg
