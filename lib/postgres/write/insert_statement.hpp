#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "postgres/client/connection.hpp"
#include "postgres/write/arrays.hpp"
#include "postgres/write/insert_sql.hpp"
#include "postgres/write/statement.hpp"
#include "postgres/write/upsert_batch.hpp"

namespace headrace::pg {

/// Inserts rows that mention no column, and returns how many the server dropped.
std::uint64_t insert_defaults(Connection& connection, const Piece& piece);

/// Inserts or upserts rows from one array a column, where COPY will not do.
class InsertStatement final : public Statement {
public:
    /// With a `carrier`, rows are upserted from a temporary table, which it fills.
    InsertStatement(Connection& connection, const Target& target, bool utf8_server,
                    std::unique_ptr<Statement> carrier = {})
        : connection_(&connection), target_(&target), utf8_server_(utf8_server), carrier_(std::move(carrier)) {}

    void add(const Piece& piece) override { pieces_.push_back(piece); }
    std::uint64_t finish() override;

private:
    std::uint64_t insert_runs(std::span<const ColumnRun> runs);
    std::uint64_t execute(const UpsertBatch& fold, const InsertSql& insert, const Mapping& mapping,
                          const ColumnList& columns, const std::vector<bool>& binary);

    Connection* connection_;
    const Target* target_;
    bool utf8_server_;
    std::unique_ptr<Statement> carrier_;
    std::vector<Piece> pieces_;
    Arrays arrays_;
};

}  // namespace headrace::pg
