#include "headrace/gateway.hpp"

#include "base/strings.hpp"
#include "gateway/core.hpp"
#include "gateway/stream_load.hpp"

namespace headrace {
namespace {

TableJob& resolved(GatewayCore& core, const std::string& table, const Directory::Allowed& allowed = {}) {
    try {
        if (!is_storable(table))
            throw Refused(Receipt::Status::no_table, in_quotes(table) + " cannot be the name of a table");
        return core.directory().resolve(table, allowed);
    } catch (const Refused& refused) {
        throw Error(refused.receipt.status == Receipt::Status::busy ? ErrorCode::transient : ErrorCode::input,
                    refused.what());
    }
}

}  // namespace

Gateway::Gateway(GatewayOptions options) : core_(std::make_unique<GatewayCore>(std::move(options))) {}

Gateway::~Gateway() = default;

bool Gateway::connect() {
    if (core_->directory().is_open()) return true;
    if (core_->directory().open()) return false;
    // It enters the process in the catalog.
    core_->heartbeat().beat(false);
    core_->context().options.log(LogLevel::info, "the database has answered");
    return true;
}

void Gateway::add_table(const GatewayTable& table) {
    core_->directory().add_target(table);
}

void Gateway::remove_table(const std::string& table) {
    core_->directory().remove_target(table);
}

void Gateway::log_refusal(std::string_view sender, std::string_view why) {
    core_->context().refusals.add(sender, why);
}

void Gateway::submit(Request request, std::function<void(Receipt)> done) {
    core_->submit(std::move(request), std::move(done));
}

void Gateway::reserve(std::size_t bytes, std::function<void(std::shared_ptr<Reservation>)> then) {
    MemoryBudget& budget = *core_->context().budget;
    const std::shared_ptr<Reservation> reservation = budget.empty_reservation();
    core_->context().slow_arrival = reservation->since();
    budget.grow(reservation, std::min(bytes, core_->context().options.max_body_bytes) + MemoryBudget::overhead,
                [reservation, then = std::move(then)](bool granted) { then(granted ? reservation : nullptr); });
}

Report Gateway::load(const GatewayInput& input) {
    return load_stream(core_->context(), resolved(*core_, input.table), input.path, input.on_reject, input.stop);
}

TableInfo Gateway::describe(const std::string& table, const std::vector<std::string>& allowed_tables) {
    try {
        return resolved(*core_, table, allowed_tables).describe();
    } catch (const pg::ServerError& error) {
        if (error.sqlstate.starts_with("42") || error.sqlstate == "3F000")
            throw Error(ErrorCode::input, printable(error.message, 1000));
        throw error.to_error();
    }
}

std::vector<std::string> Gateway::tables() const {
    std::vector<std::string> names;
    for (const TableJob* table : core_->directory().listed()) names.push_back(table->label());
    return names;
}

Job Gateway::job(const std::string& table) const {
    const TableJob* found = core_->directory().find_running(table);
    if (found == nullptr) throw Error(ErrorCode::input, "there is no job for " + in_quotes(table));
    return found->job();
}

void Gateway::update_catalog(std::uint16_t port) {
    if (!core_->context().audit_log) return;
    core_->context().audit_log->set_port(port);
    core_->heartbeat().beat(true);
}

bool Gateway::close(std::chrono::milliseconds patience) {
    return core_->close(patience);
}

}  // namespace headrace
