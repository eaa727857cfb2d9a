#include "gateway/audit_entries.hpp"

#include <utility>

namespace headrace {

pg::AuditLog::Entry record_insert(pg::AuditLog& audit_log, pg::Connection& connection, pg::AuditLog::Entry entry,
                                  const std::vector<RequestResult>& requests) {
    std::vector<pg::AuditLog::BadRow> bad_rows;
    // A statement's text is copied several times, and its connection keeps a buffer of that size.
    constexpr std::size_t most_held_bytes = std::size_t{256} << 10;
    std::size_t held = 0;
    for (const RequestResult& request : requests) {
        if (request.settled) continue;
        const Pending& pending = *request.pending;
        ++entry.flows;
        entry.lines += request.rows;
        entry.bytes += pending.rows().size();
        entry.rejected += request.rejects.size();
        for (const Reject& reject : request.rejects) {
            bad_rows.push_back(pg::AuditLog::bad_row(reject, pending.lines_before + reject.line, pending.arrived));
            held += reject.raw.size() + reject.error.size();
            if (held < most_held_bytes) continue;
            audit_log.write_rejects(connection, entry, std::exchange(bad_rows, {}));
            held = 0;
        }
    }
    audit_log.write_rejects(connection, entry, bad_rows);
    return entry;
}

pg::AuditLog::Entry failed_entry(const pg::AuditLog::Entry& base, const Pending& pending, const Receipt& receipt) {
    return {.sequence = base.sequence,
            .slot = base.slot,
            .backend = base.backend,
            .flows = 1,
            .lines = pending.lines,
            .bytes = pending.rows().size(),
            .table = base.table,
            .job = base.job,
            .failure = receipt.message};
}

void record_failures(GatewayContext& context, std::vector<pg::AuditLog::Entry> entries) {
    if (entries.empty() || !context.audit_log || !context.audit_log->is_on()) return;
    try {
        context.audit_log->write_failures(*context.pool.take_briefly(), std::move(entries));
    } catch (const std::exception& error) {
        context.options.log(LogLevel::warning, std::string("a refused request could not be recorded: ") + error.what());
    }
}

}  // namespace headrace
