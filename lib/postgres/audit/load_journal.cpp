#include "postgres/audit/load_journal.hpp"

#include <memory>
#include <utility>

namespace headrace::pg {
namespace {

void keep_beating(Journal& journal, Endpoint endpoint, const std::stop_token& stop) {
    endpoint.stop = stop;
    std::unique_ptr<Connection> connection;
    while (sleep_for(heartbeat_period, stop)) {
        try {
            if (!connection) connection = std::make_unique<Connection>(endpoint, heartbeat_period);
            journal.beat(*connection);
        } catch (const std::exception&) {
            connection.reset();  // The slots report an outage.
        }
    }
}

}  // namespace

// How long entries are kept is for a gateway's operator to say.
LoadJournal::LoadJournal(Endpoint endpoint, std::string source)
    : journal_({.source = std::move(source), .retention = {}, .sample_interval = {}}, "{}", endpoint.log),
      heart_([this, endpoint = std::move(endpoint)](const std::stop_token& stop) {
          keep_beating(journal_, endpoint, stop);
      }) {}

void LoadJournal::end(Connection& connection, const std::optional<Journal::Entry>& failure) {
    heart_ = {};
    if (failure) journal_.write_failures(connection, {*failure});
    journal_.end(connection);
}

}  // namespace headrace::pg
