#include "postgres/load/transaction_fate.hpp"

#include <fmt/format.h>

#include "postgres/load/table_writer.hpp"

namespace headrace::pg {
namespace {

constexpr int most_status_polls = 50;

/// Changes when the server recovers from a crash, after which it may hand out a transaction's number again.
constexpr std::string_view incarnation_sql =
    "(SELECT pg_catalog.date_part('epoch', stats_reset)::numeric || '/' || "
    "pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time())::numeric FROM pg_catalog.pg_stat_archiver)";

bool is_open(Connection& connection, const OrphanTransaction& transaction) {
    return !connection
                .query(fmt::format("SELECT {}", OrphanTransaction::from_sql), {transaction.pid, transaction.started})
                .empty();
}

/// A backend that is cancelled or ended stops waiting for its synchronous standbys. A later commit waits for both.
void wait_for_standbys(Connection& connection) {
    try {
        if (connection.is_mpp()) return;
        connection.execute(
            "SELECT pg_catalog.lo_unlink(pg_catalog.lo_create(0)) "
            "WHERE pg_catalog.current_setting('synchronous_standby_names') <> ''");
    } catch (const Error& error) {
        throw Error(error.code(), "the rows are on the primary, but not yet replicated");
    }
}

}  // namespace

std::string TransactionFate::transaction_sql() {
    return fmt::format("pg_catalog.txid_current(), {}", incarnation_sql);
}

std::string TransactionFate::session_sql() {
    return fmt::format("SELECT {}, pg_catalog.pg_backend_pid(), (pg_catalog.date_part('epoch', now()) * 1000)::bigint",
                       Session::columns);
}

void TransactionFate::note_session(Connection& connection, const Record& row) {
    witness_.reset();
    mark_.clear();
    connection.set_backend(row.number(2));
    self_ = {.host = connection.endpoint().host, .pid = row.text(2), .started = row.text(3)};
}

void TransactionFate::note_transaction(const Record& row, std::size_t first) {
    transaction_ = row.text(first);
    incarnation_ = row.text(first + 1);
}

void TransactionFate::mark(const CommitMarks& marks, Connection& connection, std::size_t slot) {
    mark_ = fmt::format("{}/{}", slot, Clock::now().time_since_epoch().count());
    marks.put(connection, slot, mark_);
}

Outcome TransactionFate::resolve(SinkState& sink) const {
    return with_errors([&] {
        Endpoint endpoint = sink.attempt().endpoint;
        endpoint.stop = {};
        endpoint.host = self_.host;
        Connection connection(endpoint, endpoint.timeout.count() > 0 ? endpoint.timeout : std::chrono::seconds(10));
        sink.end_orphans(connection);
        for (int poll = 0; poll < most_status_polls; ++poll) {
            const std::optional<Outcome> outcome = status(sink, connection);
            if (outcome == Outcome::committed) {
                sink.note_commit();
                wait_for_standbys(connection);
            }
            if (outcome) return *outcome;
            sleep_for(std::chrono::milliseconds(100), {});
        }
        throw Error(ErrorCode::transient, "the transaction has still not ended");
    });
}

/// Nothing while the transaction has not ended.
std::optional<Outcome> TransactionFate::status(const SinkState& sink, Connection& connection) const {
    // A coordinator's number for a transaction says nothing certain about the segments.
    if (connection.is_mpp())
        return is_open(connection, self_) ? std::nullopt : std::optional(by_witness(sink, connection));
    // With several hosts in `db`, this may be a standby that has not heard of the transaction yet.
    if (connection.query("SELECT pg_catalog.pg_is_in_recovery()").at(0).flag(0))
        throw Error(ErrorCode::transient, "only a standby answers");
    std::vector<Record> answer;
    try {
        answer =
            connection.query(fmt::format("SELECT pg_catalog.txid_status($1), {}", incarnation_sql), {transaction_});
    } catch (const ServerError& error) {
        if (error.sqlstate != "22023") throw;
        return Outcome::not_committed;  // The number is in the future: a crash lost every trace of it.
    }
    const std::string state = answer.at(0).text(0);
    if (state == "in progress") return std::nullopt;
    if (state == "aborted") return Outcome::not_committed;
    if (state == "committed" && answer[0].text(1) == incarnation_) return Outcome::committed;
    return by_witness(sink, connection);
}

Outcome TransactionFate::by_witness(const SinkState& sink, Connection& connection) const {
    if (const std::optional<CommitMarks>& marks = sink.commit_marks(); marks && !mark_.empty())
        return marks->has(connection, mark_) ? Outcome::committed : Outcome::not_committed;
    const std::optional<Label>& label = sink.attempt().label;
    if (!label || !witness_) return Outcome::unknown;
    return label->has(connection, *witness_) ? Outcome::committed : Outcome::not_committed;
}

}  // namespace headrace::pg
