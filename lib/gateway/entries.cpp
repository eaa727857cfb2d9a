#include "gateway/entries.hpp"

#include <utility>

#include <utility>

namespace headrace {

pg::Journal::Entry record_insert(pg::Journal& journal, pg::Connection& connection, pg::Journal::Entry entry,
                                 const std::vector<Passenger>& passengers) {
    std::vector<pg::Journal::BadRow> bad_rows;
    // A statement's text is copied several times, and its connection keeps a buffer of that size.
    constexpr std::size_t most_held_bytes = std::size_t{256} << 10;
    std::size_t held = 0;
    for (const Passenger& passenger : passengers) {
        if (passenger.settled) continue;
        const Pending& pending = *passenger.pending;
        ++entry.flows;
        entry.lines += passenger.rows;
        entry.bytes += pending.rows().size();
        entry.rejected += passenger.rejects.size();
        for (const Reject& reject : passenger.rejects) {
            bad_rows.push_back(pg::Journal::bad_row(reject, pending.lines_before + reject.line, pending.arrived));
            held += reject.raw.size() + reject.error.size();
            if (held < most_held_bytes) continue;
            journal.write_rejects(connection, entry, std::exchange(bad_rows, {}));
            held = 0;
        }
    }
    journal.write_rejects(connection, entry, bad_rows);
    return entry;
}

pg::Journal::Entry failed_entry(const pg::Journal::Entry& base, const Pending& pending, const Receipt& receipt) {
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

void record_failures(Commons& commons, std::vector<pg::Journal::Entry> entries) {
    if (entries.empty() || !commons.journal || !commons.journal->is_on()) return;
    try {
        commons.journal->write_failures(*commons.pool.take_briefly(), std::move(entries));
    } catch (const std::exception& error) {
        commons.options.log(LogLevel::warning, std::string("a refused request could not be recorded: ") + error.what());
    }
}

}  // namespace headrace
