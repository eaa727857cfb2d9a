#include "postgres/write/insert_statement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/strings.hpp"
#include "postgres/write/fold_checks.hpp"
#include "postgres/write/staged_upsert.hpp"

namespace headrace::pg {
namespace {

/// A few repeated keys do not pay for a query about all rows.
constexpr std::size_t statements_before_checks = 2;

}  // namespace

std::uint64_t insert_defaults(Connection& connection, const Piece& piece) {
    const std::string sql = fmt::format("INSERT INTO {} SELECT FROM pg_catalog.generate_series(1, {})",
                                        piece.rows->mapping->table->sql_name, piece.size());
    return piece.size() - std::min<std::uint64_t>(piece.size(), connection.execute_binary(sql, {}));
}

std::uint64_t InsertStatement::finish() {
    std::vector<ColumnRun> runs;
    for (const Piece& piece : std::exchange(pieces_, {}))
        std::ranges::move(column_runs(piece, !setup_.target->upsert_key.empty()), std::back_inserter(runs));
    outcome_ = {};
    for (auto first = runs.begin(); first != runs.end();) {
        const auto differs = [&](const ColumnRun& run) {
            return run.columns != first->columns || run.piece.rows->mapping != first->piece.rows->mapping;
        };
        const auto last = std::find_if(first, runs.end(), differs);
        try {
            insert_runs({first, last});
        } catch (const ServerError& error) {
            Refusal refusal(error);
            if (const auto* staged = dynamic_cast<const Refusal*>(&error); staged != nullptr && staged->binding)
                refusal.binding = first->columns[*staged->binding];
            if (const auto parameter = error.parameter(); parameter && *parameter < first->columns.size())
                refusal.binding = first->columns[*parameter];
            throw std::move(refusal);
        }
        first = last;
    }
    setup_.context->count(outcome_.counts);
    return outcome_.skipped;
}

void InsertStatement::insert_runs(std::span<const ColumnRun> runs) {
    const Mapping& mapping = *runs.front().piece.rows->mapping;
    const ColumnList& columns = runs.front().columns;
    const Target& target = *setup_.target;
    if (columns.empty()) {
        for (const ColumnRun& run : runs) outcome_.skipped += insert_defaults(*connection_, run.piece);
        return;
    }
    std::vector<bool> binary;
    for (const std::size_t i : columns) {
        const auto sure = [&](const ColumnRun& run) { return run.piece.is_sure(i); };
        binary.push_back(fits_binary_array(mapping.bindings[i].column->type) && std::ranges::all_of(runs, sure));
    }
    const Form form{.mapping = &mapping,
                    .columns = &columns,
                    .binary = binary,
                    .insert = insert_sql(mapping, columns, binary, target)};
    ColumnList keys;
    for (const std::string& key : target.upsert_key)
        keys.push_back(mapping.binding_of(key).value_or(mapping.bindings.size()));
    if (form.insert.takes_twins && !carrier_) keys.clear();
    if (!std::ranges::all_of(keys, [&](std::size_t key) { return std::ranges::binary_search(columns, key); }))
        keys.clear();

    UpsertBatch fold(mapping, columns, keys, target, setup_.utf8_server);
    std::vector<bool> passes;
    std::size_t statements = 0;
    for (std::size_t index = 0; const ColumnRun& run : runs) {
        for (std::size_t row = run.piece.begin; row < run.piece.end; ++row, ++index) {
            while (!fold.add({.rows = run.piece.rows.get(), .row = row}, !passes.empty() && passes[index])) {
                execute(fold, form);
                fold.clear();
                // Each update of a row makes the next slower, since the server walks past all of its versions.
                if (++statements != statements_before_checks || !fold.minds_checks() ||
                    !stores_rows_as_sent(*connection_, *mapping.table))
                    continue;
                if (!constraints_) constraints_ = read_row_constraints(*connection_, *mapping.table);
                passes = rows_that_pass(*connection_, *constraints_, runs, target.on_conflict);
            }
        }
    }
    execute(fold, form);
}

void InsertStatement::fill_arrays(const UpsertBatch& fold, const Form& form, const std::vector<std::size_t>& rows) {
    arrays_.clear();
    for (std::size_t position = 0; position < form.columns->size(); ++position) {
        const std::size_t binding = (*form.columns)[position];
        arrays_.add(form.mapping->bindings[binding].column->type, form.binary[position], rows.size(),
                    [&](std::size_t index) { return fold.source(rows[index], position).cell(binding); });
    }
}

std::uint64_t InsertStatement::look_up(const Form& form, std::vector<std::size_t>& rows) {
    const Record answer = connection_->query_binary(form.insert.look_up_sql, arrays_.parameters()).at(0);
    if (!answer.flag(1)) refuse_twins();
    std::vector<bool> is_settled(rows.size());
    std::uint64_t stored = 0;
    std::size_t number = 0;
    for (const char c : answer.text(0)) {
        if (is_digit(c)) {
            number = (10 * number) + static_cast<std::size_t>(c - '0');
            continue;
        }
        ++(c == 'u' ? stored : (c == 'o' ? outcome_.skipped : outcome_.counts.unchanged));
        is_settled.at(std::exchange(number, 0) - 1) = c != 'u';
    }
    std::erase_if(rows, [&](std::size_t row) { return is_settled[row]; });
    return stored;
}

void InsertStatement::execute(const UpsertBatch& fold, const Form& form) {
    const Target& target = *setup_.target;
    const bool folds_by_dropping = target.on_conflict == OnConflict::skip || !target.newest_by.empty();
    (folds_by_dropping ? outcome_.skipped : outcome_.counts.updated) += fold.folded();
    if (carrier_) return staged_upsert(*connection_, *carrier_, fold, *form.mapping, *form.columns, target, outcome_);

    std::vector<std::size_t> rows(fold.size());
    std::iota(rows.begin(), rows.end(), std::size_t{0});
    fill_arrays(fold, form, rows);
    const InsertSql& insert = form.insert;
    const bool looks_up = !insert.look_up_sql.empty() && (setup_.looks_up || insert.needs_look_up);
    // The table may have looked tiny to the planner, and be growing under a scan for each row.
    if (insert.reads_table || looks_up) connection_->defer("SET LOCAL enable_seqscan = off; SET LOCAL jit = off");
    const std::uint64_t stored = looks_up ? look_up(form, rows) : 0;
    if (rows.empty()) return;
    if (rows.size() < fold.size()) fill_arrays(fold, form, rows);
    const std::uint64_t written =
        std::min<std::uint64_t>(rows.size(), connection_->execute_binary(insert.sql, arrays_.parameters()));
    const std::uint64_t left = rows.size() - written;
    (insert.updates && insert.spares_identical_rows ? outcome_.counts.unchanged : outcome_.skipped) += left;
    outcome_.counts.updated += stored - std::min(stored, left);
}

}  // namespace headrace::pg
