#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "postgres/load/table_writer.hpp"
#include "postgres/refresh/reconcile.hpp"
#include "postgres/refresh/row_origins.hpp"
#include "postgres/refresh/stored_rows.hpp"

namespace headrace::pg {

/// Replaces or syncs the first target within one slot's transaction. Rows come in input order, and go to a temporary
/// table unless they are known to be stored already. apply() then changes the target.
class InPlaceRefresh {
public:
    /// Waits for the table's writers, and holds further ones off.
    InPlaceRefresh(SinkState& sink, Connection& connection, const SlotContext& context, const Session& session);
    InPlaceRefresh(const InPlaceRefresh&) = delete;
    InPlaceRefresh& operator=(const InPlaceRefresh&) = delete;
    ~InPlaceRefresh() = default;

    /// What fills the temporary table.
    [[nodiscard]] TableWriter& writer() { return writer_; }

    void write(const Batch& batch);
    /// A row was rejected before it had fields, so its key is not known.
    void note_unread_row() { ++unread_rows_; }
    void apply();

private:
    void write_part(const Batch& batch);
    void begin(const Mapping& mapping);
    void note_columns(const Converted& rows);
    void give_default(const TableColumn& column);
    [[nodiscard]] Converted numbered(Converted rows, Column numbers);
    void flush();
    void keep_stored_versions();
    [[nodiscard]] StagedRows staged_rows();
    [[nodiscard]] std::vector<const TableColumn*> late_columns() const;
    [[nodiscard]] std::uint64_t reset_late_columns(const StagedRows& rows);
    void reject_staged(std::uint64_t number, const ServerError& error);

    SinkState* sink_;
    Connection* connection_;
    const SlotContext* context_;
    Session session_;
    TargetState target_;
    std::shared_ptr<const Table> table_;
    /// The table's columns under the name of the temporary one. Every column that is pointed to here is one of these.
    std::shared_ptr<const Table> stage_;
    DeleteEffects effects_;
    SlotContext stage_context_;
    TableWriter writer_;

    bool has_begun_ = false;
    std::vector<const TableColumn*> key_;
    std::set<const TableColumn*> with_default_;
    std::set<const TableColumn*> mentioned_;  ///< Some row has a value or a NULL for them.
    std::set<const TableColumn*> left_out_;   ///< Some row has neither.
    std::optional<StoredRows> stored_;
    RowOrigins origins_;
    std::pair<std::shared_ptr<const Mapping>, std::shared_ptr<const Mapping>> numbered_mapping_;  ///< From and to.

    // What the server has not yet given its verdict on.
    std::vector<Batch> unsettled_;
    std::size_t unsettled_bytes_ = 0;
    std::set<std::pair<std::string, std::uint64_t>> rejected_;  ///< Inputs and lines.
    std::uint64_t unread_rows_ = 0;
};

}  // namespace headrace::pg
