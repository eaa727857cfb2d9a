#pragma once

#include <optional>
#include <string>
#include <thread>

#include "postgres/audit/audit_log.hpp"

namespace headrace::pg {

/// A load's audit log, with a heartbeat on a connection of its own.
class LoadAudit {
public:
    LoadAudit(Endpoint endpoint, std::string source);

    [[nodiscard]] AuditLog& audit_log() { return audit_log_; }
    /// Records a failure, if there was one, and the exit. Throws if the server cannot be reached.
    void end(Connection& connection, const std::optional<AuditLog::Entry>& failure);

private:
    AuditLog audit_log_;
    std::jthread heart_;
};

}  // namespace headrace::pg
