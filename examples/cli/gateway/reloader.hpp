#pragma once

#include <headrace/http.hpp>
#include <map>
#include <string>

#include "gateway/grpc_server.hpp"
#include "gateway/logger.hpp"
#include "gateway/plan.hpp"

namespace cli {

/// Brings a running gateway up to date with its token file, its TLS files and its configuration file's targets.
/// What cannot be used is logged, and stays as it was. One thread at a time may use it.
class Reloader {
public:
    /// All must outlive it. `http` may be null.
    Reloader(const Plan& plan, headrace::Gateway& gateway, headrace::HttpServer* http, GrpcServer& grpc, Logger& log);

    void reload();

private:
    /// The settings of the start, with those of `read` that can change.
    [[nodiscard]] Settings changeable_part_of(const Settings& read) const;
    /// Returns whether every change could be made.
    bool change_targets(const Plan& wanted, const std::map<std::string, Values>& after);

    const Plan* plan_;
    headrace::Gateway* gateway_;
    headrace::HttpServer* http_;
    GrpcServer* grpc_;
    Logger* log_;
    headrace::HttpOptions access_;
    std::map<std::string, Values> targets_;  ///< The own settings of each, by its name in the gateway.
};

}  // namespace cli
