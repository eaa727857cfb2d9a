#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <headrace/http.hpp>
#include <headrace/postgres_source.hpp>
#include <optional>
#include <string>
#include <vector>

#include "gateway/logger.hpp"
#include "gateway/settings.hpp"
#include "kafka/running/consumer.hpp"

namespace cli {

/// What the settings come to.
struct Plan {
    enum class Source { http, grpc, standard_input, kafka, transfer };

    Source source = Source::http;
    headrace::GatewayOptions gateway;
    /// Its address, tokens, TLS files and limits hold for gRPC too.
    headrace::HttpOptions http;
    std::optional<std::uint16_t> grpc_port;
    std::vector<kafka::Request> topics;
    kafka::LocalProperties kafka_properties;
    headrace::PostgresSourceOptions transfer;
    bool records_transfer = false;
    std::size_t max_request_bytes = 0;
    std::chrono::milliseconds drain_timeout{};
    LogOptions log;
    bool timing = false;
    bool opens_http = true;
    bool auto_tune = false;
    double high_water_mark = 0;
    std::chrono::milliseconds pause_patience{};
    std::filesystem::path config_file;
    std::vector<std::string> notices;
    Settings settings;
    /// Gives the settings as the configuration file now has them.
    std::function<Settings()> read_settings;

    [[nodiscard]] bool takes_requests() const { return source == Source::http || source == Source::grpc; }
};

/// As libpq takes it.
[[nodiscard]] std::string database_of(const Settings& settings);

/// Throws ErrorCode::usage.
[[nodiscard]] Plan plan_from(const Settings& settings);

}  // namespace cli
