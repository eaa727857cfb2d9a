#pragma once

#include <cstdint>
#include <memory>

#include "gateway/logger.hpp"
#include "gateway/plan.hpp"

namespace cli {

/// mxgate's gRPC service. It is open whatever the source is, since the Java SDK asks it about the table first.
class GrpcServer {
public:
    /// All three must outlive it.
    GrpcServer(headrace::Gateway& gateway, const Plan& plan, Logger& log);
    GrpcServer(const GrpcServer&) = delete;
    GrpcServer& operator=(const GrpcServer&) = delete;
    /// Close the gateway first, so that every call has its answer.
    ~GrpcServer();

    [[nodiscard]] std::uint16_t port() const;
    /// As HttpServer::reload(), for options that check_http_reload() has passed.
    void reload(const headrace::HttpOptions& options);

private:
    class Service;
    std::unique_ptr<Service> service_;
};

}  // namespace cli
