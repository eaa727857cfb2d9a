#include "postgres/audit/load_audit.hpp"

#include <memory>
#include <utility>

namespace headrace::pg {
namespace {

void keep_beating(AuditLog& audit_log, Endpoint endpoint, const std::stop_token& stop) {
    endpoint.stop = stop;
    std::unique_ptr<Connection> connection;
    while (sleep_for(heartbeat_period, stop)) {
        try {
            if (!connection) connection = std::make_unique<Connection>(endpoint, heartbeat_period);
            audit_log.beat(*connection);
        } catch (const std::exception&) {
            connection.reset();  // The slots report an outage.
        }
    }
}

}  // namespace

// How long entries are kept is for a gateway's operator to say.
LoadAudit::LoadAudit(Endpoint endpoint, std::string source)
    : audit_log_({.source = std::move(source), .retention = {}, .sample_interval = {}}, "{}", endpoint.log),
      heart_([this, endpoint = std::move(endpoint)](const std::stop_token& stop) {
          keep_beating(audit_log_, endpoint, stop);
      }) {}

void LoadAudit::end(Connection& connection, const std::optional<AuditLog::Entry>& failure) {
    heart_ = {};
    if (failure) audit_log_.write_failures(connection, {*failure});
    audit_log_.end(connection);
}

}  // namespace headrace::pg
