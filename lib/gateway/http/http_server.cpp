#include <algorithm>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "gateway/http/http_session.hpp"
#include "headrace/http.hpp"

namespace headrace {
namespace {

net::ListenOptions listen_options(const HttpOptions& options) {
    return {.address = options.address, .port = options.port, .tls_cert = options.tls_cert, .tls_key = options.tls_key};
}

void check_tokens(const HttpOptions& options) {
    require(std::ranges::none_of(options.tokens, &std::string::empty, &AccessToken::secret), "a token cannot be empty");
}

}  // namespace

struct HttpServer::State {
    State(Gateway& gateway, HttpOptions options)
        : site(std::make_shared<net::HttpSite>(&gateway, std::move(options))),
          listener(listen_options(site->options), [shared = site](std::unique_ptr<net::Socket> socket) {
              return net::make_http_session(shared, std::move(socket));
          }) {}

    std::shared_ptr<net::HttpSite> site;
    net::Listener listener;
    std::mutex reloading;
};

void check_http_options(const HttpOptions& options) {
    require(
        net::is_loopback(options.address) || !options.tokens.empty() || options.no_auth,
        "others can reach " + in_quotes(options.address) + ", so give a `token`, or `no_auth` to let anyone load rows");
    check_tokens(options);
    require(options.max_connections > 0 && options.receive_timeout.count() > 0,
            "the HTTP server's connection limit and `receive_timeout` must be above 0");
}

void check_http_reload(const HttpOptions& present, const HttpOptions& next) {
    require(present.tokens.empty() || !next.tokens.empty(), "it takes a restart to do without tokens");
    require(present.tls_cert.empty() == next.tls_cert.empty(), "it takes a restart to turn TLS on or off");
    check_tokens(next);
    net::check_tls_files(listen_options(next));
}

HttpServer::HttpServer(Gateway& gateway, HttpOptions options) {
    check_http_options(options);
    state_ = std::make_unique<State>(gateway, std::move(options));
}

HttpServer::~HttpServer() = default;

std::uint16_t HttpServer::port() const {
    return state_->listener.port();
}

void HttpServer::reload(const HttpOptions& options) {
    const std::scoped_lock alone(state_->reloading);
    net::HttpSite& site = *state_->site;
    check_http_reload(site.options, options);
    state_->listener.reload_tls(listen_options(options));
    const std::scoped_lock lock(site.tokens_mutex);
    site.options.tokens = options.tokens;
}

}  // namespace headrace
