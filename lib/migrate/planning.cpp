#include "migrate/planning.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/hash.hpp"
#include "base/strings.hpp"
#include "migrate/slot.hpp"

namespace headrace::migration {
namespace {

std::string first_few(std::vector<std::string> names) {
    constexpr std::size_t most = 5;
    const std::size_t count = names.size();
    names.resize(std::min(count, most));
    return printable(fmt::format("{}", fmt::join(names, ", ")), 600) +
           (count > most ? fmt::format(" and {} more", count - most) : "");
}

std::vector<std::string> first_column(const std::vector<Record>& rows) {
    std::vector<std::string> texts;
    texts.reserve(rows.size());
    for (const Record& row : rows) texts.push_back(row.text(0));
    return texts;
}

/// One planning of a copy.
class Planner {
public:
    Planner(const MigrateOptions& options, SourceView& view, Connection& target)
        : options_(&options), view_(&view), source_(&view.connection()), tables_(&view.tables()), target_(&target) {}

    PlannedCopy run(const std::optional<Plan>& earlier) && {
        Plan& plan = copy_.plan;
        check_source();
        plan = {.source = identity_of(*source_), .filter = options_->filter, .keep_owners = options_->keep_owners};
        plan.makes_tables = earlier ? earlier->makes_tables : !target_has_the_tables();
        if (!plan.makes_tables) plan.not_copied.emplace_back("the definitions: the target has the tables already");
        if (plan.makes_tables) target_->is_mpp() ? define_plain_tables() : define_all();
        if (!plan.makes_tables && !target_->is_mpp()) list_existing_views();
        list_tables();
        list_the_rest(!earlier);
        if (!earlier && !plan.makes_tables) check_target_tables();
        if (options_->follow) check_followable(*source_, *tables_, plan);
        check_replica_role();
        take_fingerprint();
        return std::move(copy_);
    }

private:
    void check_source() const {
        if (source_->server_version() < 130000 || source_->is_mpp())
            throw Error(ErrorCode::input, "the source must be PostgreSQL 13 or later",
                        "From other servers, copy single tables with headrace transfer.");
        const std::vector<std::string> special =
            first_column(source_->query("SELECT extname FROM pg_extension WHERE extname IN ('citus', 'timescaledb')"));
        if (!special.empty())
            throw Error(
                ErrorCode::input,
                fmt::format("the source has the extension {}, whose tables need its own way of restoring", special[0]));
    }

    [[nodiscard]] bool target_has_the_tables() const {
        std::vector<std::string> roots;
        for (const SourceTable* table : tables_->with_rows()) {
            if (!table->is_extensions) roots.push_back(tables_->root_of(*table).sql);
        }
        std::ranges::sort(roots);
        roots.erase(std::ranges::unique(roots).begin(), roots.end());
        const std::vector<std::string> present = existing(*target_, roots);
        if (present.empty()) return false;
        refuse_rows_in(present);
        std::erase_if(roots,
                      [&](const std::string& name) { return std::ranges::find(present, name) != present.end(); });
        if (roots.empty()) return true;
        throw Error(ErrorCode::destination,
                    fmt::format("the target has some of the tables ({}), but not others ({})", first_few(present),
                                first_few(roots)),
                    "Use a target that has none of the tables or, to copy only the rows, one that has all of them.");
    }

    void refuse_rows_in(const std::vector<std::string>& names) const {
        std::vector<std::string> filled;
        for (const std::string& name : names) {
            if (!target_->query(fmt::format("SELECT FROM {} LIMIT 1", name)).empty()) filled.push_back(name);
        }
        if (!filled.empty())
            throw Error(ErrorCode::destination, "the target already has rows in " + first_few(filled),
                        "Give an empty database, or empty those tables.");
    }

    void define_all() {
        Plan& plan = copy_.plan;
        std::vector<std::string> flags;
        if (!options_->keep_owners) {
            flags = {"--no-owner", "--no-privileges"};
            plan.not_copied.emplace_back("owners and privileges");
        }
        const std::vector<std::string> spaces = first_column(target_->query("SELECT spcname FROM pg_tablespace"));
        if (!source_
                 ->query("SELECT FROM pg_class JOIN pg_tablespace s ON s.oid = reltablespace WHERE spcname <> ALL "
                         "($1::name[]) LIMIT 1",
                         {pg::array_parameter(spaces)})
                 .empty()) {
            flags.emplace_back("--no-tablespaces");
            plan.not_copied.emplace_back("tablespaces: the target lacks some, so all goes into its default one");
        }
        const SchemaDump dump(SchemaDump::find_programs(options_->pg_bin, source_->server_version() / 10000,
                                                        target_->server_version() / 10000),
                              options_->from, view_->snapshot(), options_->stop);
        std::vector<Definition> definitions = read_definitions(dump, flags);
        std::erase_if(definitions, [](const Definition& each) {
            return each.type.starts_with("PUBLICATION") && each.name.starts_with(slot_prefix);
        });
        filter_definitions(definitions, *tables_, options_->filter, plan.not_copied);
        sort_out(std::move(definitions));
    }

    void sort_out(std::vector<Definition> definitions) {
        std::map<std::pair<Oid, Oid>, Oid> indexed;
        for (const Record& row : source_->query(R"(
            SELECT 'pg_class'::regclass::oid, indexrelid, indrelid FROM pg_index
            UNION ALL SELECT tableoid, oid, conrelid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))")) {
            indexed[{static_cast<Oid>(row.number(0)), static_cast<Oid>(row.number(1))}] =
                static_cast<Oid>(row.number(2));
        }
        const std::vector<std::string> filled =
            first_column(source_->query("SELECT oid::regclass FROM pg_class WHERE relkind = 'm' AND relispopulated"));
        std::set<std::string> extensions;
        for (Definition& entry : definitions) {
            if (entry.type == "EXTENSION") extensions.insert(entry.name);
            if (const SourceTable* view = entry.type == "MATERIALIZED VIEW" ? tables_->find(entry.oid) : nullptr;
                view != nullptr && std::ranges::find(filled, view->sql) != filled.end())
                copy_.plan.materialized_views.push_back(view->sql);
            if (!entry.is_late) {
                copy_.early.push_back(std::move(entry));
                continue;
            }
            const auto of_table = indexed.find({entry.catalog, entry.oid});
            const SourceTable* table = of_table != indexed.end() ? tables_->find(of_table->second) : nullptr;
            copy_.steps.push_back({.number = std::ssize(copy_.steps),
                                   .table = table != nullptr && table->has_rows() ? table->sql : "",
                                   .locks_table = entry.type != "INDEX",
                                   .title = entry.title(),
                                   .sql = std::move(entry.sql)});
        }
        for (const Record& row : source_->query("SELECT unnest(extconfig), extname FROM pg_extension")) {
            const auto table = std::ranges::find(tables_->all(), static_cast<Oid>(row.number(0)), &SourceTable::oid);
            if (table != tables_->all().end() && !extensions.contains(row.text(1))) table->is_selected = false;
        }
    }

    /// An MPP database reads little of what a new pg_dump writes, so it gets tables with the columns alone.
    void define_plain_tables() {
        std::set<Oid> made;
        std::set<std::string> schemas;
        for (const SourceTable* leaf : tables_->with_rows()) {
            const SourceTable& table = tables_->root_of(*leaf);
            if (!made.insert(table.oid).second) continue;
            if (schemas.insert(table.schema).second)
                copy_.early.push_back(
                    {.type = "SCHEMA", .name = table.schema, .sql = "CREATE SCHEMA " + pg::quote_name(table.schema)});
            std::vector<std::string> columns;
            std::vector<std::string> key;
            for (const SourceColumn& column : columns_of(*source_, table.sql)) {
                const bool is_known = column.is_built_in && column.type.find("multirange") == std::string::npos;
                columns.push_back(pg::quote_name(column.name) + ' ' + (is_known ? column.type : "text"));
                if (column.in_key) key.push_back(pg::quote_name(column.name));
                if (column.is_generated && options_->follow) {
                    throw Error(
                        ErrorCode::input,
                        fmt::format("the changes of {} lack its generated column {}, which this target cannot compute",
                                    printable(table.sql, 300), in_quotes(column.name)),
                        "Leave the table out with `exclude_table`, or make the target's tables first, without that "
                        "column.");
                }
            }
            copy_.early.push_back(
                {.type = "TABLE",
                 .schema = table.schema,
                 .name = table.name,
                 .sql = fmt::format("CREATE TABLE {} ({}) DISTRIBUTED {}", table.sql, fmt::join(columns, ", "),
                                    key.empty() ? "RANDOMLY" : fmt::format("BY ({})", fmt::join(key, ", ")))});
        }
        copy_.plan.not_copied.emplace_back(
            "definitions other than the tables' columns (columns of user-defined types become text), because "
            "the target is an MPP database");
    }

    /// A materialized view is younger than those that it reads.
    void list_existing_views() {
        std::vector<std::string> names;
        for (const Record& row :
             source_->query("SELECT oid FROM pg_class WHERE relkind = 'm' AND relispopulated ORDER BY oid")) {
            const SourceTable* view = tables_->find(static_cast<Oid>(row.number(0)));
            if (view != nullptr && view->is_selected) names.push_back(view->sql);
        }
        copy_.plan.materialized_views = existing(*target_, names);
    }

    void list_tables() {
        Plan& plan = copy_.plan;
        std::vector<std::string> names;
        for (const SourceTable* table : tables_->with_rows()) names.push_back(table->sql);
        const std::vector<std::string> found =
            plan.makes_tables ? std::vector<std::string>() : existing(*target_, names);
        const std::set<std::string> present(found.begin(), found.end());
        std::set<Oid> flattened;
        for (SourceTable& table : tables_->all()) {
            const bool is_there = plan.makes_tables ? !target_->is_mpp() : present.contains(table.sql);
            if (!table.is_selected || !table.has_rows() || is_there) continue;
            flattened.insert(tables_->root_of(table).oid);
            if (table.is_extensions && !plan.makes_tables) table.is_selected = false;
        }
        std::map<Oid, std::string> signatures = table_signatures(*source_);
        for (const SourceTable* table : tables_->with_rows()) {
            const SourceTable& root = tables_->root_of(*table);
            plan.tables.push_back({.oid = table->oid,
                                   .sql = table->sql,
                                   .destination = flattened.contains(root.oid) ? root.sql : table->sql,
                                   .file = table->file,
                                   .signature = signatures[table->oid]});
        }
        std::vector<std::string> left_out;
        for (const SourceTable& table : tables_->all()) {
            if (table.is_selected && table.kind == 'S') plan.sequences.push_back(table.sql);
            if (table.is_selected && table.kind == 'f')
                plan.not_copied.push_back(fmt::format("the rows of the foreign table {}: they lie on another server",
                                                      printable(table.sql, 300)));
            if (table.is_selected) continue;
            if (table.has_rows()) left_out.push_back(table.sql);
            plan.left_out.push_back(table.oid);
        }
        if (!left_out.empty()) plan.not_copied.push_back("tables that are not selected: " + first_few(left_out));
    }

    void list_the_rest(bool is_first_run) {
        Plan& plan = copy_.plan;
        const TableFilter& filter = options_->filter;
        constexpr const char* any_object = "SELECT FROM pg_largeobject_metadata LIMIT 1";
        plan.has_large_objects = filter.schemas.empty() && filter.tables.empty() && !target_->is_mpp();
        const bool source_has_some = !source_->query(any_object).empty();
        if (source_has_some && !plan.has_large_objects)
            plan.not_copied.emplace_back("large objects: they come only with a whole database, and to PostgreSQL");
        if (plan.has_large_objects && is_first_run && !target_->query(any_object).empty()) {
            if (source_has_some)
                throw Error(ErrorCode::destination, "the target already has large objects", "Give an empty database.");
            plan.has_large_objects = false;
        }
        for (const Record& row : source_->query(R"(
            WITH this AS (SELECT * FROM pg_database WHERE datname = current_database())
            SELECT format('the subscription %I: it would compete with the source for its changes', subname)
            FROM pg_subscription, this WHERE subdbid = this.oid
            UNION ALL SELECT format('the database''s setting %s', split_part(unnest(setconfig), '=', 1))
            FROM pg_db_role_setting, this WHERE setdatabase = this.oid
            UNION ALL SELECT 'the privileges on the database itself' FROM this WHERE datacl IS NOT NULL
            UNION ALL SELECT format('the index %s: it is not valid', indexrelid::regclass)
            FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE NOT indisvalid AND relkind = 'i')")) {
            plan.not_copied.push_back(printable(row.text(0), 300));
        }
        constexpr const char* locale =
            "SELECT datcollate || ' in ' || pg_encoding_to_char(encoding) FROM pg_database WHERE datname = "
            "current_database()";
        const std::string ours = source_->query(locale).at(0).text(0);
        if (const std::string theirs = target_->query(locale).at(0).text(0); ours != theirs)
            plan.not_copied.push_back(printable(
                fmt::format("the database's collation and encoding: {} at the source, {} at the target", ours, theirs),
                300));
    }

    void check_target_tables() const {
        for (const Plan::Table& table : copy_.plan.tables) {
            const std::vector<SourceColumn> stored = columns_of(*target_, table.destination);
            for (const SourceColumn& column : columns_of(*source_, table.sql)) {
                const auto twin = std::ranges::find(stored, column.name, &SourceColumn::name);
                if (twin == stored.end() ? column.is_generated : holds_all_of(*twin, column)) continue;
                throw Error(ErrorCode::destination,
                            fmt::format("the target's {} has no column {} that holds every value of {} unchanged",
                                        printable(table.destination, 300), in_quotes(column.name),
                                        printable(column.type, 200)));
            }
        }
    }

    /// Triggers have done their work at the source, and foreign keys would dictate an order.
    void check_replica_role() const {
        const Plan& plan = copy_.plan;
        if ((plan.makes_tables && !options_->follow) || target_->is_mpp() || act_as_replica(*target_)) return;
        std::vector<std::string> names;
        for (const Plan::Table& table : plan.tables) names.push_back(plan.makes_tables ? table.sql : table.destination);
        const std::vector<std::string> active =
            first_column((plan.makes_tables ? source_ : target_)
                             ->query("SELECT oid::regclass FROM pg_class WHERE oid = ANY ($1::regclass[]) AND "
                                     "(relhastriggers OR relhasrules)",
                                     {pg::array_parameter(names)}));
        if (!active.empty()) {
            throw Error(ErrorCode::destination,
                        fmt::format("the triggers and foreign keys of {} must not act on copied rows, but the target's "
                                    "role may not set "
                                    "session_replication_role",
                                    first_few(active)),
                        "Use a superuser or, from PostgreSQL 15 on, run GRANT SET ON PARAMETER "
                        "session_replication_role TO that role.");
        }
    }

    void take_fingerprint() {
        std::uint64_t hash = options_->follow ? 1 : 0;
        for (const Definition& entry : copy_.early)
            hash = hash_bytes(entry.type == "USER MAPPING" ? entry.name : entry.sql, hash);
        for (const Step& step : copy_.steps) hash = hash_bytes(step.sql, hash);
        // Their order follows their sizes, which change.
        for (const Plan::Table& table : copy_.plan.tables) hash += hash_bytes(table.sql + ' ' + table.destination);
        copy_.plan.fingerprint = fmt::format("{:016x}", hash);
    }

    const MigrateOptions* options_;
    SourceView* view_;
    Connection* source_;
    SourceTables* tables_;
    Connection* target_;
    PlannedCopy copy_;
};

}  // namespace

PlannedCopy plan_copy(const MigrateOptions& options, SourceView& source, Connection& target,
                      const std::optional<Plan>& earlier) {
    return Planner(options, source, target).run(earlier);
}

}  // namespace headrace::migration
