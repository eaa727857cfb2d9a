#include "postgres/write/insert_statement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "postgres/write/staged_upsert.hpp"

namespace headrace::pg {

std::uint64_t insert_defaults(Connection& connection, const Piece& piece) {
    const std::string sql = fmt::format("INSERT INTO {} SELECT FROM pg_catalog.generate_series(1, {})",
                                        piece.rows->mapping->table->sql_name, piece.size());
    return piece.size() - std::min<std::uint64_t>(piece.size(), connection.execute_binary(sql, {}));
}

std::uint64_t InsertStatement::finish() {
    std::vector<ColumnRun> runs;
    for (const Piece& piece : std::exchange(pieces_, {}))
        std::ranges::move(column_runs(piece, !target_->upsert_key.empty()), std::back_inserter(runs));
    std::uint64_t dropped = 0;
    for (auto first = runs.begin(); first != runs.end();) {
        const auto differs = [&](const ColumnRun& run) {
            return run.columns != first->columns || run.piece.rows->mapping != first->piece.rows->mapping;
        };
        const auto last = std::find_if(first, runs.end(), differs);
        try {
            dropped += insert_runs({first, last});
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
    return dropped;
}

std::uint64_t InsertStatement::insert_runs(std::span<const ColumnRun> runs) {
    const Mapping& mapping = *runs.front().piece.rows->mapping;
    const ColumnList& columns = runs.front().columns;
    std::uint64_t dropped = 0;
    if (columns.empty()) {
        for (const ColumnRun& run : runs) dropped += insert_defaults(*connection_, run.piece);
        return dropped;
    }
    std::vector<bool> binary;
    for (const std::size_t i : columns) {
        const auto sure = [&](const ColumnRun& run) { return run.piece.is_sure(i); };
        binary.push_back(fits_binary_array(mapping.bindings[i].column->type) && std::ranges::all_of(runs, sure));
    }
    const InsertSql insert = insert_sql(mapping, columns, binary, *target_);
    ColumnList keys;
    for (const std::string& key : target_->upsert_key)
        keys.push_back(mapping.binding_of(key).value_or(mapping.bindings.size()));
    if ((!insert.updates && !carrier_) ||
        !std::ranges::all_of(keys, [&](std::size_t key) { return std::ranges::binary_search(columns, key); }))
        keys.clear();

    UpsertBatch fold(mapping, columns, keys, target_->on_conflict, utf8_server_);
    for (const ColumnRun& run : runs) {
        for (std::size_t row = run.piece.begin; row < run.piece.end; ++row) {
            while (!fold.add({.rows = run.piece.rows.get(), .row = row})) {
                dropped += execute(fold, insert, mapping, columns, binary);
                fold.clear();
            }
        }
    }
    return dropped + execute(fold, insert, mapping, columns, binary);
}

std::uint64_t InsertStatement::execute(const UpsertBatch& fold, const InsertSql& insert, const Mapping& mapping,
                                       const ColumnList& columns, const std::vector<bool>& binary) {
    if (carrier_) return staged_upsert(*connection_, *carrier_, fold, mapping, columns, *target_);
    arrays_.clear();
    for (std::size_t position = 0; position < columns.size(); ++position) {
        const std::size_t binding = columns[position];
        arrays_.add(mapping.bindings[binding].column->type, binary[position], fold.size(),
                    [&](std::size_t index) { return fold.source(index, position).cell(binding); });
    }
    // The table may have looked tiny to the planner, and be growing under a scan for each row.
    if (insert.reads_table) connection_->defer("SET LOCAL enable_seqscan = off; SET LOCAL jit = off");
    return fold.size() -
           std::min<std::uint64_t>(fold.size(), connection_->execute_binary(insert.sql, arrays_.parameters()));
}

}  // namespace headrace::pg
