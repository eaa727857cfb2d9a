#include "postgres/refresh/reconcile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "base/strings.hpp"
#include "postgres/load/writer_lock.hpp"
#include "postgres/refresh/partition_scope.hpp"
#include "postgres/schema/system_catalog.hpp"
#include "postgres/target/key.hpp"

namespace headrace::pg {
namespace {

constexpr std::uint64_t first_search_step = 1024;
constexpr std::uint64_t longest_search_step = 32'768;

bool is_conflict(const ServerError& error) {
    return error.sqlstate == "23505" || error.sqlstate == "23P01";
}

/// Runs the statements of one reconciliation, and searches for the rows that the table refuses.
class Reconciler {
public:
    Reconciler(Connection& connection, const Reconciliation& task)
        : connection_(&connection),
          task_(&task),
          sql_(task.rows),
          traits_(&task.rows.table->traits),
          refers_to_itself_(!traits_->self_references.empty()),
          has_other_index_(traits_->conflict_indexes.size() > 1),
          all_(task.rows.is_numbered ? fmt::format("{} >= 0", row_number_column) : "true") {}

    Reconciled run() {
        const StagedRows& rows = task_->rows;
        const LoadMode mode = task_->target->mode;
        const std::string condition = sync_condition(*task_->target);
        if (!rows.key.empty() && connection_->is_mpp() &&
            !connection_->query(sql_.twins_in(rows.table->sql_name)).empty())
            throw Error(ErrorCode::destination, "several rows of the table have the same key",
                        "Load it once with `replace`, and no `upsert_key`.");
        if (rows.is_numbered && !rows.key.empty() && !rows.has_distinct_keys) reject_twins(condition);
        while (true) {
            const std::string scope = mode == LoadMode::replace_partitions
                                          ? partition_scope(*connection_, *rows.table, rows.stage)
                                          : condition;
            done_ = {};
            connection_->defer("SAVEPOINT headrace_round");
            apply(scope);
            // A rejected row must keep neither the stored row with its key, nor a claim on its partition.
            if (rejected_.empty() || mode == LoadMode::sync || (mode == LoadMode::replace && rows.key.empty())) break;
            connection_->defer("ROLLBACK TO headrace_round; RELEASE headrace_round");
            connection_->execute(
                fmt::format("DELETE FROM {} WHERE {}", rows.stage, among(std::exchange(rejected_, {}))));
        }
        connection_->defer("RELEASE headrace_round");
        return done_;
    }

private:
    [[nodiscard]] static std::string among(const std::vector<std::uint64_t>& numbers) {
        return fmt::format("{} IN (SELECT pg_catalog.unnest('{{{}}}'::bigint[]))", row_number_column,
                           fmt::join(numbers, ","));
    }
    [[nodiscard]] static std::string between(std::uint64_t first, std::uint64_t end) {
        return fmt::format("{0} >= {1} AND {0} < {2}", row_number_column, first, end);
    }

    std::uint64_t number(const std::string& sql) {
        return static_cast<std::uint64_t>(connection_->query(sql).at(0).number(0));
    }
    std::uint64_t affected(const std::string& sql) { return sql.empty() ? 0 : connection_->execute_binary(sql, {}); }

    void reject_twins(const std::string& scope) {
        ServerError twin;
        twin.sqlstate = "23505";
        twin.message = "duplicate key: an earlier row of the input has the same one";
        for (const TableColumn* column : task_->rows.key)
            twin.column += (twin.column.empty() ? "" : ", ") + column->name;
        const std::string twins = sql_.twins(scope);
        connection_->execute_binary(fmt::format("DECLARE headrace_twins CURSOR FOR {} ORDER BY 1", twins), {});
        bool has_twins = false;
        for (std::vector<Record> some; !(some = connection_->query("FETCH 10000 FROM headrace_twins")).empty();
             has_twins = true) {
            for (const Record& row : some) task_->reject(static_cast<std::uint64_t>(row.number(0)), twin);
        }
        connection_->defer("CLOSE headrace_twins");
        if (has_twins)
            affected(fmt::format("DELETE FROM {} WHERE {} IN ({})", task_->rows.stage, row_number_column, twins));
    }

    /// Returns the server's refusal, after which nothing of `work` is left.
    template <class Work>
    std::optional<ServerError> refusal_of(Work work) {
        connection_->defer("SAVEPOINT headrace");
        try {
            work();
        } catch (const ServerError& error) {
            if (!error.blames_row()) throw;
            connection_->defer("ROLLBACK TO headrace; RELEASE headrace");
            return error;
        }
        connection_->defer("RELEASE headrace");
        return std::nullopt;
    }

    /// Deletes come first, since new rows may take over unique values. Rows that refer to the deleted ones must be
    /// updated before that, though.
    void apply(const std::string& scope) {
        const auto remove = [&] { done_.counts.deleted = task_->deletes ? affected(sql_.remove(scope)) : 0; };
        const bool is_keyed = !task_->rows.key.empty();
        std::optional<ServerError> refusal;
        const bool must_wait = refers_to_itself_ && is_keyed;
        const bool tries_first = !must_wait || (has_other_index_ && !task_->effects.cascades_to_itself);
        if (tries_first) refusal = refusal_of(remove);
        if (refusal && !must_wait) refuse_delete(*refusal);
        write_all();
        if (tries_first && !refusal) return;

        const auto is_whole = [&] { return task_->effects.cascades_to_itself ? number(sql_.count_same(all_)) : 0; };
        const std::uint64_t before = is_whole();
        if (const std::optional<ServerError> late = refusal_of(remove)) refuse_delete(*late);
        if (is_whole() < before)
            throw Error(ErrorCode::input,
                        "some rows of the input refer to rows that it lacks, and deleting those would change them");
    }

    [[noreturn]] static void refuse_delete(const ServerError& error) {
        throw Error(
            Failure{.code = ErrorCode::destination,
                    .message = "the rows that the input lacks cannot be deleted: " + printable(error.reason(), 1000),
                    .sqlstate = error.sqlstate});
    }

    void write(const std::string& range, bool reinserts) {
        const std::uint64_t rows = number(fmt::format("SELECT count(*) FROM {} WHERE {}", task_->rows.stage, range));
        if (rows == 0) return;
        const bool may_drop = traits_->has_triggers || traits_->needs_insert || traits_->opaque;
        const std::uint64_t same = may_drop && !task_->rows.key.empty() ? number(sql_.count_same(range)) : 0;
        const std::string update = reinserts ? sql_.reinsert(range) : sql_.update(range);
        RowCounts counts;
        if (refers_to_itself_ && !update.empty() && !reinserts) {
            // Foreign keys are checked at the end of a statement, and either kind of row may refer to the other.
            const Record both =
                connection_
                    ->query(fmt::format(
                        "WITH headrace_updated AS ({} RETURNING 1), headrace_inserted AS ({} RETURNING 1) "
                        "SELECT (SELECT count(*) FROM headrace_updated), (SELECT count(*) FROM headrace_inserted)",
                        update, sql_.insert(range)))
                    .at(0);
            counts = {.inserted = static_cast<std::uint64_t>(both.number(1)),
                      .updated = static_cast<std::uint64_t>(both.number(0))};
        } else {
            counts.updated = std::min(rows, affected(update));
            if (counts.updated < rows) counts.inserted = affected(sql_.insert(range));
        }
        const std::uint64_t rest = rows - std::min(rows, counts.inserted + counts.updated);
        counts.unchanged = may_drop ? std::min(same, rest) : rest;
        done_.counts += counts;
        done_.skipped += rest - counts.unchanged;
    }

    /// An UPDATE checks a unique index row by row, so two rows cannot trade values in one.
    std::optional<ServerError> attempt(const std::string& range) {
        std::optional<ServerError> refusal = refusal_of([&] { write(range, false); });
        const bool may_reinsert = has_other_index_ && !task_->rows.key.empty() && !task_->effects.is_noticed &&
                                  !traits_->has_triggers && !traits_->needs_insert &&
                                  traits_->sharding == Sharding::none;
        if (refusal && is_conflict(*refusal) && may_reinsert && !refusal_of([&] { write(range, true); }))
            return std::nullopt;
        return refusal;
    }

    void reject(std::uint64_t row, const ServerError& error) {
        task_->reject(row, error);
        rejected_.push_back(row);
    }

    void write_all() {
        const std::optional<ServerError> refusal = attempt(all_);
        if (!refusal) return;
        if (!task_->rows.is_numbered) throw ServerError(*refusal);
        connection_->defer(
            fmt::format("CREATE INDEX ON {0} ({1}); ANALYZE {0} ({1})", task_->rows.stage, row_number_column));
        connection_->execute({});
        // These may yet pass, once later rows have made room for them or become their parents.
        std::vector<std::uint64_t> waiting;
        for (std::uint64_t first = 0, step = first_search_step; first < task_->numbers;) {
            const std::uint64_t end = std::min(first + step, task_->numbers);
            const std::optional<ServerError> error = attempt(between(first, end));
            if (error && end - first > 1) {
                step = (end - first) / 2;
                continue;
            }
            if (error && may_pass_later(*error)) {
                waiting.push_back(first);
            } else if (error) {
                reject(first, *error);
            }
            step = error ? 1 : std::min(2 * step, longest_search_step);
            first = end;
        }
        settle(std::move(waiting));
    }

    [[nodiscard]] bool may_pass_later(const ServerError& error) const {
        return (is_conflict(error) && has_other_index_ && !task_->rows.key.empty()) ||
               (error.sqlstate == "23503" && refers_to_itself_);
    }

    void settle(std::vector<std::uint64_t> waiting) {
        const auto passes = [&](std::uint64_t row) { return !attempt(between(row, row + 1)); };
        for (std::size_t before = 0; before != waiting.size(); std::ranges::reverse(waiting)) {
            if (waiting.empty() || !attempt(among(waiting))) return;
            before = waiting.size();
            std::erase_if(waiting, passes);
        }
        std::ranges::sort(waiting);
        for (const std::uint64_t row : waiting) {
            if (const std::optional<ServerError> error = attempt(between(row, row + 1))) reject(row, *error);
        }
    }

    Connection* connection_;
    const Reconciliation* task_;
    ReconcileSql sql_;
    const TableTraits* traits_;
    bool refers_to_itself_;
    bool has_other_index_;
    std::string all_;
    Reconciled done_;
    std::vector<std::uint64_t> rejected_;
};

}  // namespace

DeleteEffects delete_effects(Connection& connection, const Table& table) {
    const Record row = connection
                           .query(fmt::format(R"(
        WITH RECURSIVE tree (id) AS (
            SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = id),
        children AS (SELECT conrelid, confdeltype, conrelid IN (SELECT id FROM tree) is_own FROM pg_catalog.pg_constraint
                     WHERE contype = 'f' AND confrelid IN (SELECT id FROM tree))
        SELECT (SELECT min(conrelid::regclass::text) FROM children WHERE confdeltype IN ('c', 'n', 'd') AND NOT is_own),
            EXISTS (SELECT FROM children WHERE NOT is_own),
            EXISTS (SELECT FROM children WHERE confdeltype <> 'a')
            OR EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid IN (SELECT id FROM tree) AND {})
            OR (SELECT relhasrules FROM pg_catalog.pg_class WHERE oid = $1::regclass),
            EXISTS (SELECT FROM children WHERE confdeltype IN ('c', 'n', 'd') AND is_own),
            pg_catalog.has_any_column_privilege($1::regclass, 'UPDATE'))",
                                              is_users_trigger(connection)),
                                  {table.sql_name})
                           .at(0);
    return {.cascading_table = row.text(0),
            .is_referenced = row.flag(1),
            .is_noticed = row.flag(2),
            .cascades_to_itself = row.flag(3),
            .may_update = row.flag(4)};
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
    for (const bool primary : {true, false}) {
        for (const ConflictIndex& index : table.traits.conflict_indexes) {
            if (key.empty() && index.is_plain() && index.is_primary == primary) key = columns_of(index.columns);
        }
    }
    // An UPDATE would pass by what a trigger makes of each new row, and an heir may hold a key a second time.
    const bool is_better_without = table.traits.has_before_triggers || table.traits.has_heirs || !effects.may_update;
    if (is_better_without && !effects.is_referenced) key.clear();
    if (key.empty() && !given.empty() && !effects.cascading_table.empty()) {
        throw Error(
            ErrorCode::destination,
            fmt::format(
                "the input has no key of the table, so every row would be deleted, and with it the rows of {} would be "
                "deleted or changed",
                printable(effects.cascading_table, 300)),
            "Give the input the columns of a unique index.");
    }
    return key;
}

Reconciled reconcile(Connection& connection, const Reconciliation& task) {
    // For a few rows the index is faster, since the table has just been read. For many, the default work_mem is too
    // small.
    if (!connection.is_mpp()) {
        connection.defer(
            "SET LOCAL jit = off; SET LOCAL cursor_tuple_fraction = 1; SET LOCAL random_page_cost = 1.1; "
            "SELECT pg_catalog.set_config(name, '64MB', "
            "true) "
            "FROM pg_catalog.pg_settings WHERE name = 'work_mem' AND setting::bigint < 65536");
    }
    // A deferred refusal could not be traced to its row. A late trigger may mend it, and so may the INSERT after a
    // DELETE.
    const TableTraits& traits = task.rows.table->traits;
    if (!traits.has_after_triggers && !(task.rows.key.empty() && task.effects.is_referenced))
        connection.defer("SET CONSTRAINTS ALL IMMEDIATE");
    return Reconciler(connection, task).run();
}

}  // namespace headrace::pg
