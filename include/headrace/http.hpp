#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/api.hpp"
#include "headrace/gateway.hpp"

namespace headrace {

struct AccessToken {
    std::string secret{};
    std::vector<std::string> tables{};  ///< As Request::allowed_tables. With any, it cannot read /metrics.
};

/// Each line is a token and then its tables, or is blank, or a comment that starts with #. Throws Error.
[[nodiscard]] HEADRACE_API std::vector<AccessToken> read_tokens(const std::filesystem::path& file);

/// The one that the value of an Authorization header carries, or null.
[[nodiscard]] HEADRACE_API const AccessToken* find_token(std::span<const AccessToken> tokens,
                                                         std::string_view authorization);

struct HttpOptions {
    /// An IP address. One that is not loopback needs `tokens`, or `no_auth`.
    std::string address = "127.0.0.1";
    std::uint16_t port = 8086;  ///< 0 is any free one.
    /// Requests must then carry one, as "Authorization: Bearer".
    std::vector<AccessToken> tokens{};
    bool no_auth = false;
    /// PEM files. With them, it speaks only TLS.
    std::filesystem::path tls_cert{};
    std::filesystem::path tls_key{};

    std::size_t max_connections = 10'000;
    /// For a request's header. Its body may take a second longer for each 8 KiB, but never rest so long.
    std::chrono::milliseconds receive_timeout = std::chrono::seconds(15);
    bool keep_alive = true;
    bool takes_rows = true;  ///< Otherwise it serves only the three pages below.
};

/// Throws what HttpServer's constructor would for these options, without listening.
HEADRACE_API void check_http_options(const HttpOptions& options);
/// Throws what HttpServer::reload() would: if the TLS files cannot be used, TLS would go on or off, or the last token
/// would go.
HEADRACE_API void check_http_reload(const HttpOptions& present, const HttpOptions& next);

/// Feeds a Gateway from HTTP: mxgate's API on any path, and POST /v1/tables/{table}.
/// GET has /metrics for Prometheus and, with no token needed, /healthz and /readyz.
class HEADRACE_API HttpServer {
public:
    /// Listens at once, on threads of its own. The gateway must outlive it. Throws Error.
    explicit HttpServer(Gateway& gateway, HttpOptions options = {});
    HttpServer(const HttpServer&) = delete;
    HttpServer& operator=(const HttpServer&) = delete;
    /// Gives replies two seconds to go out. Call Gateway::close() first, so that every request has one.
    ~HttpServer();

    [[nodiscard]] std::uint16_t port() const;

    /// Takes the tokens for later requests, and reads the TLS files for later connections. The other options stay.
    /// If it throws, nothing has changed.
    void reload(const HttpOptions& options);

private:
    struct HEADRACE_HIDDEN State;
    std::unique_ptr<State> state_;
};

struct MonitorOptions {
    std::string address = "127.0.0.1";  ///< An IP address. Whoever can reach it can read the pages.
    std::uint16_t port = 0;             ///< 0 is any free one.
    // These are called from the server's threads, and must not block.
    std::function<std::string()> metrics{};        ///< In Prometheus's text format.
    std::function<std::string()> why_not_ready{};  ///< Empty if it is ready.
};

/// Serves /metrics, /healthz and /readyz for a program that has no Gateway.
class HEADRACE_API MonitorServer {
public:
    /// Listens at once, on threads of its own. Throws Error.
    explicit MonitorServer(MonitorOptions options);
    MonitorServer(const MonitorServer&) = delete;
    MonitorServer& operator=(const MonitorServer&) = delete;
    ~MonitorServer();

    [[nodiscard]] std::uint16_t port() const;

private:
    struct HEADRACE_HIDDEN State;
    std::unique_ptr<State> state_;
};

}  // namespace headrace
