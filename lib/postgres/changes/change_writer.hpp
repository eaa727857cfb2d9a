#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "postgres/changes/change_attempt.hpp"
#include "postgres/load/table_writer.hpp"

namespace headrace::pg {

/// Applies changes to any number of tables during one transaction.
///
/// It gathers some, and tries them all at once. If the server refuses, it tries them in halves, down to one change
/// at a time: so the change that is rejected in the end is one that fails in its own place.
class ChangeWriter {
public:
    ChangeWriter(SinkState& sink, Connection& connection, const SlotContext& context, const Session& session,
                 ChangeAttempt::ConflictHistory& conflicts);
    ChangeWriter(const ChangeWriter&) = delete;
    ChangeWriter& operator=(const ChangeWriter&) = delete;
    ~ChangeWriter() = default;

    void write(const Batch& batch);
    /// Applies what it holds, and leaves the session as it was.
    void finish();

private:
    ChangeTable& table_for(const Batch& batch);
    void rank_tables();
    [[nodiscard]] TableRows convert(std::vector<Converter>& converters, const ChangeTable& table, const Batch& batch);
    void hold(const ChangeBatch& batch, const Changes& changes);
    void flush();
    void apply_in_stretches(std::span<const Change> changes);
    /// Returns whether they passed at the first try.
    bool settle(std::span<const Change> changes);
    [[nodiscard]] std::optional<Refusal> attempt(std::span<const Change> changes);

    SinkState* sink_;
    Connection* connection_;
    const SlotContext* context_;
    Session session_;
    ChangeAttempt::ConflictHistory* conflicts_;
    std::shared_ptr<const ZoneTable> zone_;
    Reading reading_;
    Arrays arrays_;
    std::map<std::string, ChangeTable> tables_;  ///< By the name that the server has for them.
    std::map<std::string, ChangeTable*> by_target_;

    std::deque<ChangeBatch> batches_;
    std::vector<Change> held_;
    std::size_t held_bytes_ = 0;
    std::uint64_t next_order_ = 0;  ///< Above all that are held.
    bool numbered_ = false;         ///< Those that are held came with an order.
    bool session_changed_ = false;
    std::size_t stretch_ = ~std::size_t{0};  ///< How many changes have lately passed together.
};

}  // namespace headrace::pg
