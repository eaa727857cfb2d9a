#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "headrace/sink.hpp"
#include "postgres/load/sink_state.hpp"

namespace headrace::pg {

/// What one slot of a load has for the catalog: an entry for each target, in each transaction.
class SlotRecord {
public:
    /// It listens in on the context's rejects and skips.
    SlotRecord(SinkState& sink, SlotContext& context);
    SlotRecord(const SlotRecord&) = delete;
    SlotRecord& operator=(const SlotRecord&) = delete;
    ~SlotRecord() = default;

    /// Rejects and skips are the latest batch's target's. Its writer finishes before another's begins.
    void add_rows(const Batch& batch);
    void add_left_out(const Reject& reject);

    /// Whether it holds so many rejects that they should be written now.
    [[nodiscard]] bool is_heavy() const;
    // These two need the connection free.
    void write_rejects(Connection& connection);
    void write(Connection& connection, const std::string& backend);
    void clear();

private:
    struct Part {
        AuditLog::Entry entry;
        std::vector<AuditLog::BadRow> rejects;
    };
    [[nodiscard]] Part& current() { return parts_[target_]; }
    void add_reject(const Reject& reject);

    SinkState* sink_;
    AuditLog* audit_log_;
    std::size_t slot_;
    std::uint64_t sequence_ = 0;
    std::map<std::string, Part> parts_;
    std::string target_;
    std::size_t held_bytes_ = 0;
};

}  // namespace headrace::pg
