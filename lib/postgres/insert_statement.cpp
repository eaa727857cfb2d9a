#include "postgres/insert_statement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "batch/cells.hpp"

namespace headrace::pg {
namespace {

constexpr std::uint32_t text_oid = 25;

void append_element(Buffer& out, std::string_view value, bool versioned = false) {
    out.push(big_endian(static_cast<std::uint32_t>(value.size() + (versioned ? 1 : 0))));
    if (versioned) out.push(char{1});
    out.append(value);
}

void append_array(Buffer& out, const Fold& fold, std::size_t position, std::size_t binding, std::uint32_t binary_oid) {
    for (const std::uint32_t field :
         {1U, 0U, binary_oid != 0 ? binary_oid : text_oid, static_cast<std::uint32_t>(fold.size()), 1U}) {
        out.push(big_endian(field));
    }
    for (std::size_t index = 0; index < fold.size(); ++index) {
        const auto [rows, row] = fold.source(index, position);
        const Column& column = rows->columns[binding];
        const std::optional<Cells>& cells = rows->cells[binding];
        if (column.is_null(row)) {
            out.push(std::int32_t{-1});
        } else if (binary_oid != 0 && cells) {
            append_element(out, cells->at(row), cells->versioned);
        } else {
            append_element(out, cell_text(column, row));
        }
    }
}

/// An error in an array of the column's own type names the parameter, and one in a cast does not.
std::optional<std::size_t> binding_in(const ServerError& error, const ColumnList& columns) {
    const std::size_t dollar = error.context.rfind(" $");
    if (dollar == std::string::npos) return std::nullopt;
    const auto parameter = static_cast<std::size_t>(std::strtoul(error.context.c_str() + dollar + 2, nullptr, 10));
    return parameter >= 1 && parameter <= columns.size() ? std::optional(columns[parameter - 1]) : std::nullopt;
}

}  // namespace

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
            refusal.binding = binding_in(error, first->columns);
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
    if (!insert.updates ||
        !std::ranges::all_of(keys, [&](std::size_t key) { return std::ranges::binary_search(columns, key); }))
        keys.clear();

    Fold fold(mapping, columns, keys, target_->on_conflict, utf8_server_);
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

std::uint64_t InsertStatement::execute(const Fold& fold, const InsertSql& insert, const Mapping& mapping,
                                       const ColumnList& columns, const std::vector<bool>& binary) {
    arrays_.resize(0);
    std::vector<std::size_t> ends;
    for (std::size_t position = 0; position < columns.size(); ++position) {
        append_array(arrays_, fold, position, columns[position],
                     binary[position] ? mapping.bindings[columns[position]].column->type.oid : 0);
        ends.push_back(arrays_.size());
    }
    std::vector<std::string_view> parameters;
    std::size_t start = 0;
    for (const std::size_t end : ends) {
        parameters.push_back(arrays_.view().substr(start, end - start));
        start = end;
    }
    // The table may have looked tiny to the planner, and be growing under a scan for each row.
    if (insert.reads_table) connection_->defer("SET LOCAL enable_seqscan = off; SET LOCAL jit = off");
    return fold.size() - std::min<std::uint64_t>(fold.size(), connection_->execute_binary(insert.sql, parameters));
}

}  // namespace headrace::pg
