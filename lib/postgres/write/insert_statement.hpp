#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "headrace/sink.hpp"
#include "postgres/client/connection.hpp"
#include "postgres/schema/constraints.hpp"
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
    struct Setup {
        const Target* target = nullptr;
        const SlotContext* context = nullptr;  ///< Is told what the rows did.
        bool utf8_server = true;
        /// Each key is looked up first. That costs a round trip, but tells inserts from updates, and spares
        /// unchanged rows their lock.
        bool looks_up = true;
    };

    /// With a `carrier`, rows are upserted from a temporary table, which it fills.
    InsertStatement(Connection& connection, Setup setup, std::unique_ptr<Statement> carrier = {})
        : connection_(&connection), setup_(setup), carrier_(std::move(carrier)) {}

    void add(const Piece& piece) override { pieces_.push_back(piece); }
    std::uint64_t finish() override;

private:
    /// Rows with one list of columns, and the statement for them.
    struct Form {
        const Mapping* mapping;
        const ColumnList* columns;
        std::vector<bool> binary;
        InsertSql insert;
    };

    void insert_runs(std::span<const ColumnRun> runs);
    void execute(const UpsertBatch& fold, const Form& form);
    void fill_arrays(const UpsertBatch& fold, const Form& form, const std::vector<std::size_t>& rows);
    /// Takes the rows that need no writing out of `rows`, and returns how many of the others have a stored key.
    std::uint64_t look_up(const Form& form, std::vector<std::size_t>& rows);

    Connection* connection_;
    Setup setup_;
    std::unique_ptr<Statement> carrier_;
    std::vector<Piece> pieces_;
    Arrays arrays_;
    std::optional<Constraints> constraints_;  ///< Read once keys repeat.
    UpsertOutcome outcome_;                   ///< Since finish() began.
};

}  // namespace headrace::pg
