#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

#include "gateway/http/listener.hpp"
#include "headrace/http.hpp"

namespace headrace::net {

/// What a server's connections share.
struct HttpSite {
    Gateway* gateway = nullptr;
    HttpOptions options{};
    std::atomic<std::size_t> connections = 0;
    mutable std::mutex tokens_mutex{};  ///< For `options.tokens`, the only option that changes.
};

/// Takes one connection's requests, one at a time. Null if there are far too many connections.
[[nodiscard]] std::shared_ptr<Peer> make_http_session(std::shared_ptr<HttpSite> site, std::unique_ptr<Socket> socket);

}  // namespace headrace::net
