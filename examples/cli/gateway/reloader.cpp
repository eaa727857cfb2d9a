#include "gateway/reloader.hpp"

#include <fmt/format.h>

#include <ranges>

#include "common/text.hpp"
#include "common/wording.hpp"

namespace cli {
namespace {

std::map<std::string, Values> targets_of(const Plan& plan) {
    std::map<std::string, Values> targets;
    for (std::size_t i = 0; plan.takes_requests() && i < plan.gateway.tables.size(); ++i) {
        const std::string& name = plan.gateway.tables[i].target.table;
        if (!targets.try_emplace(name, plan.settings.tables[i].own).second)
            wrong(fmt::format("{:?} is a target twice", name));
    }
    return targets;
}

}  // namespace

Reloader::Reloader(const Plan& plan, headrace::Gateway& gateway, headrace::HttpServer* http, GrpcServer& grpc,
                   Logger& log)
    : plan_(&plan),
      gateway_(&gateway),
      http_(http),
      grpc_(&grpc),
      log_(&log),
      access_(plan.http),
      targets_(targets_of(plan)) {}

Settings Reloader::changeable_part_of(const Settings& read) const {
    Settings settings = plan_->settings;
    for (const char* name : {"token", "token-file", "tls-cert", "tls-key"}) settings.values.copy(name, read.values);
    if (plan_->takes_requests()) settings.tables = read.tables;
    return settings;
}

void Reloader::reload() {
    try {
        const Settings read = plan_->read_settings();
        const Settings settings = changeable_part_of(read);
        const Plan wanted = plan_from(settings);
        const std::map<std::string, Values> targets = targets_of(wanted);
        headrace::check_http_reload(access_, wanted.http);
        if (http_ != nullptr) http_->reload(wanted.http);
        grpc_->reload(wanted.http);
        access_ = wanted.http;
        const bool is_whole = change_targets(wanted, targets);
        if (settings.values != read.values || settings.tables != read.tables || settings.topics != read.topics)
            log_->warn("other settings have changed too, and take a restart");
        log_->info(is_whole ? "reloaded" : "reloaded, except for the targets named above");
    } catch (const std::exception& error) {
        log_->error("nothing was reloaded: " + with_flags(error.what()));
    }
}

bool Reloader::change_targets(const Plan& wanted, const std::map<std::string, Values>& after) {
    bool is_whole = true;
    const auto attempt = [&](const std::string& table, const char* done, const auto& change) {
        try {
            change();
            log_->info(fmt::format("the target {:?} was {}", table, done));
        } catch (const headrace::Error& error) {
            log_->error(fmt::format("the target {:?} was not {}: {}", table, done, with_flags(error.what())));
            is_whole = false;
        }
    };
    const std::map<std::string, Values> before = targets_;
    for (const std::string& name : std::views::keys(before)) {
        if (after.contains(name)) continue;
        attempt(name, "removed", [&] {
            gateway_->remove_table(name);
            targets_.erase(name);
        });
    }
    for (const headrace::GatewayTable& table : wanted.gateway.tables) {
        const std::string& name = table.target.table;
        if (!after.contains(name) || (targets_.contains(name) && targets_.at(name) == after.at(name))) continue;
        attempt(name, targets_.contains(name) ? "changed" : "added", [&] {
            gateway_->add_table(table);
            targets_[name] = after.at(name);
        });
    }
    return is_whole;
}

}  // namespace cli
