#include "base/require.hpp"
#include "base/strings.hpp"
#include "gateway/http/http_session.hpp"
#include "headrace/http.hpp"

namespace headrace {

struct HttpServer::State : net::Listener {
    using Listener::Listener;
};

void check_http_options(const HttpOptions& options) {
    require(
        net::is_loopback(options.address) || !options.token.empty() || options.no_auth,
        "others can reach " + in_quotes(options.address) + ", so give a `token`, or `no_auth` to let anyone load rows");
    require(options.max_connections > 0 && options.receive_timeout.count() > 0,
            "a server needs at least one connection, and some time to receive");
}

HttpServer::HttpServer(Gateway& gateway, HttpOptions options) {
    check_http_options(options);
    const net::ListenOptions where{
        .address = options.address, .port = options.port, .tls_cert = options.tls_cert, .tls_key = options.tls_key};
    const auto site = std::make_shared<net::HttpSite>(&gateway, std::move(options));
    state_ = std::make_unique<State>(
        where, [site](std::unique_ptr<net::Socket> socket) { return net::make_http_session(site, std::move(socket)); });
}

HttpServer::~HttpServer() = default;

std::uint16_t HttpServer::port() const {
    return state_->port();
}

}  // namespace headrace
