#include "postgres/load/slot_record.hpp"

#include <algorithm>
#include <utility>

#include "data/batch/cells.hpp"

namespace headrace::pg {
namespace {

constexpr std::size_t most_held_bytes = std::size_t{4} << 20;

/// As it was read, where it was text.
std::uint64_t bytes_of(const Batch& batch) {
    const std::optional<Column>& raw = batch.provenance().raw;
    if (!raw) return approximate_bytes(batch);
    std::uint64_t bytes = 0;
    for (std::size_t row = 0; row < batch.size(); ++row) bytes += raw->text(row).size() + 1;
    return bytes;
}

}  // namespace

SlotRecord::SlotRecord(SinkState& sink, SlotContext& context)
    : sink_(&sink), audit_log_(sink.attempt().audit_log), slot_(context.index) {
    context.reject = [this, reject = std::move(context.reject)](Reject row) {
        add_reject(row);
        reject(std::move(row));
    };
    context.skip = [this, skip = std::move(context.skip)](std::uint64_t rows) {
        if (rows > 0) current().entry.skipped += rows;
        skip(rows);
    };
}

void SlotRecord::add_rows(const Batch& batch) {
    target_ = batch.target() == sink_->options().target.table ? "" : batch.target();
    current().entry.lines += batch.size();
    current().entry.bytes += bytes_of(batch);
}

void SlotRecord::add_left_out(const Reject& reject) {
    ++current().entry.lines;
    current().entry.bytes += reject.raw.size() + 1;
    add_reject(reject);
}

void SlotRecord::add_reject(const Reject& reject) {
    ++current().entry.rejected;
    const AuditLog::BadRow& row = current().rejects.emplace_back(AuditLog::bad_row(reject, reject.line, Clock::now()));
    held_bytes_ += sizeof row + row.reason.size() + row.raw.size();
}

bool SlotRecord::is_heavy() const {
    return held_bytes_ > most_held_bytes;
}

void SlotRecord::write_rejects(Connection& connection) {
    for (auto& [target, part] : parts_)
        audit_log_->write_rejects(connection, part.entry, std::exchange(part.rejects, {}));
    held_bytes_ = 0;
}

void SlotRecord::write(Connection& connection, const std::string& backend) {
    write_rejects(connection);
    const std::vector<std::string> names = sink_->target_names();
    for (auto& [target, part] : std::exchange(parts_, {})) {
        AuditLog::Entry& entry = part.entry;
        entry.sequence = ++sequence_;
        entry.slot = slot_;
        entry.backend = std::stoll(backend);
        entry.flows = 1;
        entry.table = sink_->target(target).sql_name;
        entry.job = target.empty() ? 1 : static_cast<std::size_t>(std::ranges::find(names, target) - names.begin()) + 1;
        audit_log_->write(connection, entry);
    }
}

void SlotRecord::clear() {
    parts_.clear();
    held_bytes_ = 0;
}

}  // namespace headrace::pg
