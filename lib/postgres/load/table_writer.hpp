#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "postgres/load/shaper.hpp"
#include "postgres/load/sink_state.hpp"
#include "postgres/send/sender.hpp"
#include "postgres/send/value_precheck.hpp"
#include "postgres/write/converter.hpp"

namespace headrace::pg {

/// What a transaction's session is like.
struct Session {
    std::string zone{};
    bool utf8 = true;

    /// The columns that read() takes, for a SELECT list.
    static constexpr const char* columns = "current_setting('TimeZone'), current_setting('server_encoding') = 'UTF8'";
    [[nodiscard]] static Session read(const Record& row) { return {.zone = row.text(0), .utf8 = row.flag(1)}; }
};

/// Gets batches into one table during one transaction, in the fastest way that gives the right result.
class TableWriter {
public:
    /// `table` must have been described under the transaction's lock.
    TableWriter(SinkState& sink, Connection& connection, const SlotContext& context, Session session,
                TargetState target, std::shared_ptr<const Table> table);
    TableWriter(const TableWriter&) = delete;
    TableWriter& operator=(const TableWriter&) = delete;
    ~TableWriter() = default;

    /// For new columns: the rows of the batch that its columns hold, or will once SinkState::widening() is applied.
    [[nodiscard]] Batch examine(const Batch& batch);
    [[nodiscard]] const Table& table() const { return *table_; }
    [[nodiscard]] const TargetState& target() const { return target_; }
    [[nodiscard]] bool has_guessed_types() const { return target_.guessed_types || !added_.empty(); }
    /// Whether the table must be altered for this batch, as SinkState::drift() then knows.
    [[nodiscard]] bool has_drifted(const Batch& batch);

    /// The batch as its target's options shape it. The rows that it lacks have been rejected or skipped.
    [[nodiscard]] Batch shaped(const Batch& batch, const std::function<void()>& on_reject = {});

    /// Takes a batch that has been shaped.
    void write(const Batch& batch);
    /// The same in two steps, for a caller that looks at the values, or adds some.
    [[nodiscard]] Converted convert(const Batch& batch);
    void write(Converted converted);
    /// Frees the connection for other statements.
    void pause();
    /// No rows are coming just now, so it is a good time to hear of a bad one.
    void rest() {
        if (!unbroken_) pause();
    }
    /// Gets the server's verdict on every row so far.
    void finish();

private:
    /// What is made once for the batches of one schema.
    struct Plan {
        Schema given;
        Converter converter;
        std::unique_ptr<Shaper> shaper{};
    };

    [[nodiscard]] std::unique_ptr<KeyPrecheck> key_precheck() const;
    Plan& plan_for(const Schema& schema);
    const Converter& converter_for(const Schema& schema) { return plan_for(schema).converter; }
    void write_part(const Batch& batch);
    void precheck_held();
    void prefer_fast_compression();
    void send(Converted converted);

    SinkState* sink_;
    Connection* connection_;
    const SlotContext* context_;
    Session session_;
    TargetState target_;
    std::shared_ptr<const Table> table_;
    std::set<std::string> added_;  ///< The columns that this run has added.
    bool is_shaped_;
    bool inserting_;
    bool unbroken_ = false;
    bool pulling_ = false;
    bool has_sent_ = false;
    bool has_long_rows_ = false;

    std::shared_ptr<const ZoneTable> zone_;
    Reading reading_;
    std::vector<Plan> plans_;
    std::unique_ptr<Statement> statement_;
    std::unique_ptr<RowSender> sender_;
    std::optional<ValuePrecheck> precheck_;
    std::vector<Converted> held_;  ///< For the precheck, whose every query ends a statement.
    std::size_t held_bytes_ = 0;
};

}  // namespace headrace::pg
