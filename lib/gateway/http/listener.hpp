#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/waiting.hpp"

namespace headrace::net {

/// One accepted connection, with or without TLS. It belongs to one thread, on which all callbacks run.
class Socket {
public:
    /// Hears how many bytes moved: 0 if the connection has ended.
    using Done = std::function<void(std::size_t)>;

    Socket() = default;
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    virtual ~Socket() = default;

    /// The other end's IP address. Any thread may call this.
    [[nodiscard]] virtual const std::string& sender() const = 0;
    /// Reads at least one byte.
    virtual void read(std::span<char> into, Done done) = 0;
    /// Writes all.
    virtual void write(std::string_view bytes, Done done) = 0;
    /// Whether the other end has closed the connection, or its own half of it.
    [[nodiscard]] virtual bool has_hung_up() = 0;
    virtual void end_output() = 0;
    /// Ends what is under way.
    virtual void close() = 0;
    /// Any thread may call this. Once the listener is gone, the task is dropped.
    virtual void post(std::function<void()> task) = 0;
};

/// What talks over a socket. It lives while it has something under way.
class Peer {
public:
    enum class Listening { on, ending, over };

    Peer() = default;
    Peer(const Peer&) = delete;
    Peer& operator=(const Peer&) = delete;
    virtual ~Peer() = default;

    virtual void start() = 0;
    /// Called a few times a second. Returns whether it is still connected; once all is `over`, it must not be.
    virtual bool tick(Clock::time_point now, Listening listening) = 0;
};

struct ListenOptions {
    std::string address{};
    std::uint16_t port = 0;
    std::filesystem::path tls_cert{};
    std::filesystem::path tls_key{};
};

/// Throws unless it is an IP address or "localhost".
[[nodiscard]] bool is_loopback(const std::string& address);

/// Throws unless its TLS files, if any, can be used.
void check_tls_files(const ListenOptions& options);

/// Accepts connections, and runs them on threads of its own.
class Listener {
public:
    /// `make_peer` may return null to hang up. Throws Error.
    Listener(const ListenOptions& options, std::function<std::shared_ptr<Peer>(std::unique_ptr<Socket>)> make_peer);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    /// Gives the peers two seconds to finish.
    ~Listener();

    [[nodiscard]] std::uint16_t port() const;
    /// Reads these TLS files for the connections that are accepted from now on.
    void reload_tls(const ListenOptions& options);

private:
    class Acceptor;
    std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace headrace::net
