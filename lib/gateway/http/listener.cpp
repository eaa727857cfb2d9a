#include "gateway/http/listener.hpp"

// ThreadSanitizer knows no fences, and each loop has only one thread.
#ifdef __SANITIZE_THREAD__
#define BOOST_ASIO_DISABLE_FENCED_BLOCK
#endif

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <optional>
#include <thread>
#include <vector>

#include "base/require.hpp"
#include "base/strings.hpp"

namespace headrace::net {
namespace {

namespace asio = boost::asio;
using Fault = boost::system::error_code;
using Tcp = asio::ip::tcp;
using TcpSocket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;

constexpr std::chrono::milliseconds tick_period{200};
constexpr std::chrono::milliseconds ending_tick_period{5};
constexpr std::chrono::seconds ending_time{2};
/// When the process is out of descriptors, the connection stays in the backlog, and accepting would spin.
constexpr std::chrono::milliseconds accept_rest{50};
constexpr unsigned cores_a_thread = 4;

asio::ip::address address_of(const std::string& text) {
    Fault fault;
    asio::ip::address address = asio::ip::make_address(text == "localhost" ? "127.0.0.1" : text, fault);
    require(!fault, in_quotes(text) + " is not an IP address");
    return address;
}

/// One thread's connections. Sockets keep it alive, since a peer may be let go of anywhere.
class Loop {
public:
    [[nodiscard]] asio::io_context& context() { return context_; }

    void run() {
        tick();
        context_.run();
    }

    void post(std::function<void()> task) {
        const std::scoped_lock lock(mutex_);
        if (!over_) asio::post(context_, std::move(task));
    }

    void add(const std::shared_ptr<Peer>& peer) {
        peers_.emplace_back(peer);
        peer->start();
    }

    void end() {
        post([this] {
            deadline_ = Clock::now() + ending_time;
            timer_.cancel();
        });
    }

private:
    void tick() {
        const Clock::time_point now = Clock::now();
        using Listening = Peer::Listening;
        const Listening listening =
            !deadline_ ? Listening::on : (now < *deadline_ ? Listening::ending : Listening::over);
        std::erase_if(peers_, [&](const std::weak_ptr<Peer>& known) {
            const std::shared_ptr<Peer> peer = known.lock();
            return !peer || !peer->tick(now, listening);
        });
        if (deadline_ && peers_.empty()) {
            const std::scoped_lock lock(mutex_);
            over_ = true;
            return;
        }
        timer_.expires_after(deadline_ ? ending_tick_period : tick_period);
        timer_.async_wait([this](Fault) { tick(); });
    }

    asio::io_context context_{1};
    asio::steady_timer timer_{context_};
    std::vector<std::weak_ptr<Peer>> peers_;
    std::optional<Clock::time_point> deadline_;
    std::mutex mutex_;
    bool over_ = false;
};

/// A connection, plain or with TLS. Its handlers all run on the one thread of its loop.
class AsioSocket final : public Socket {
public:
    AsioSocket(std::shared_ptr<Loop> loop, TcpSocket socket, asio::ssl::context* tls)
        : loop_(std::move(loop)), socket_(std::move(socket)) {
        Fault ignored;
        ignored = socket_.set_option(Tcp::no_delay(true), ignored);
        sender_ = socket_.remote_endpoint(ignored).address().to_string();
        if (tls != nullptr) tls_ = std::make_unique<asio::ssl::stream<TcpSocket&>>(socket_, *tls);
    }

    [[nodiscard]] const std::string& sender() const override { return sender_; }

    void read(std::span<char> into, Done done) override {
        if (!tls_) return socket_.async_read_some(asio::buffer(into.data(), into.size()), handler(std::move(done)));
        if (!greeted_) return greet([this, into, done] { read(into, done); }, done);
        tls_->async_read_some(asio::buffer(into.data(), into.size()), handler(std::move(done)));
    }

    void write(std::string_view bytes, Done done) override {
        if (!tls_) return asio::async_write(socket_, asio::buffer(bytes), handler(std::move(done)));
        if (!greeted_) return greet([this, bytes, done] { write(bytes, done); }, done);
        asio::async_write(*tls_, asio::buffer(bytes), handler(std::move(done)));
    }

    bool has_hung_up() override {
        pollfd closed{.fd = socket_.native_handle(), .events = POLLRDHUP, .revents = 0};
        return poll(&closed, 1, 0) > 0;
    }

    void end_output() override {
        Fault ignored;
        ignored = socket_.shutdown(TcpSocket::shutdown_send, ignored);
    }

    void close() override {
        Fault ignored;
        ignored = socket_.close(ignored);
    }

    void post(std::function<void()> task) override { loop_->post(std::move(task)); }

private:
    struct Handler {
        Done done;
        void operator()(Fault fault, std::size_t count) const { done(fault ? 0 : count); }
    };
    static Handler handler(Done done) { return {std::move(done)}; }

    void greet(std::function<void()> then, Done failed) {
        greeted_ = true;
        tls_->async_handshake(asio::ssl::stream_base::server, [then = std::move(then), failed = std::move(failed)](
                                                                  Fault fault) { fault ? failed(0) : then(); });
    }

    std::shared_ptr<Loop> loop_;
    TcpSocket socket_;
    std::string sender_;
    std::unique_ptr<asio::ssl::stream<TcpSocket&>> tls_;
    bool greeted_ = false;
};

std::unique_ptr<asio::ssl::context> tls_context(const ListenOptions& options) {
    require(options.tls_cert.empty() == options.tls_key.empty(), "`tls_cert` and `tls_key` go together");
    if (options.tls_cert.empty()) return nullptr;
    auto context = std::make_unique<asio::ssl::context>(asio::ssl::context::tls_server);
    SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
    // OpenSSL would ask the terminal for a key's passphrase.
    SSL_CTX_set_default_passwd_cb(context->native_handle(), [](char*, int, int, void*) { return 0; });
    const auto check = [](Fault fault, const std::filesystem::path& path) {
        if (fault)
            throw Error(ErrorCode::input, fmt::format("{} cannot be used for TLS: {}", path.string(), fault.message()));
    };
    Fault fault;
    check(context->use_certificate_chain_file(options.tls_cert, fault), options.tls_cert);
    check(context->use_private_key_file(options.tls_key, asio::ssl::context::pem, fault), options.tls_key);
    if (SSL_CTX_check_private_key(context->native_handle()) != 1)
        throw Error(ErrorCode::input,
                    options.tls_key.string() + " cannot be used for TLS: it is not the certificate's");
    return context;
}

}  // namespace

bool is_loopback(const std::string& address) {
    return address_of(address).is_loopback();
}

void check_tls_files(const ListenOptions& options) {
    tls_context(options);
}

/// Accepts connections, and deals them out to loops that have a thread each.
class Listener::Acceptor {
public:
    Acceptor(const ListenOptions& options, std::function<std::shared_ptr<Peer>(std::unique_ptr<Socket>)> make_peer)
        : make_peer_(std::move(make_peer)),
          tls_(tls_context(options)),
          loops_{std::make_shared<Loop>()},
          acceptor_(loops_.front()->context()),
          rest_(loops_.front()->context()) {
        try {
            acceptor_ = Tcp::acceptor(loops_.front()->context(), {address_of(options.address), options.port});
        } catch (const boost::system::system_error& error) {
            throw Error(ErrorCode::input, fmt::format("cannot listen on port {} of {}: {}", options.port,
                                                      options.address, error.code().message()));
        }
        port_ = acceptor_.local_endpoint().port();
        while (loops_.size() < std::min(std::thread::hardware_concurrency() / cores_a_thread, 8U))
            loops_.push_back(std::make_shared<Loop>());
        accept();
        for (const auto& loop : loops_) threads_.emplace_back([loop] { loop->run(); });
    }
    Acceptor(const Acceptor&) = delete;
    Acceptor& operator=(const Acceptor&) = delete;

    ~Acceptor() {  // NOLINT(bugprone-exception-escape): only out of memory
        loops_.front()->post([this] {
            Fault ignored;
            ignored = acceptor_.close(ignored);
            for (const auto& loop : loops_) loop->end();
        });
        threads_.clear();
    }

    [[nodiscard]] std::uint16_t port() const { return port_; }

    /// OpenSSL keeps the old context for as long as its connections last.
    void reload_tls(const ListenOptions& options) {
        auto fresh = tls_context(options);
        const std::scoped_lock lock(tls_mutex_);
        tls_ = std::move(fresh);
    }

private:
    void accept() {
        if (!acceptor_.is_open()) return;
        const std::shared_ptr<Loop>& loop = loops_[accepted_++ % loops_.size()];
        acceptor_.async_accept(loop->context(), [this, &loop](Fault fault, TcpSocket socket) {
            if (!acceptor_.is_open()) return;
            if (fault) {
                rest_.expires_after(accept_rest);
                return rest_.async_wait([this](Fault) { accept(); });
            }
            std::unique_lock lock(tls_mutex_);
            auto accepted = std::make_unique<AsioSocket>(loop, std::move(socket), tls_.get());
            lock.unlock();
            if (auto peer = make_peer_(std::move(accepted))) loop->post([loop = loop.get(), peer] { loop->add(peer); });
            accept();
        });
    }

    std::function<std::shared_ptr<Peer>(std::unique_ptr<Socket>)> make_peer_;
    std::mutex tls_mutex_;
    std::unique_ptr<asio::ssl::context> tls_;
    std::vector<std::shared_ptr<Loop>> loops_;
    Tcp::acceptor acceptor_;
    asio::steady_timer rest_;
    std::uint16_t port_ = 0;
    std::size_t accepted_ = 0;
    std::vector<std::jthread> threads_;
};

Listener::Listener(const ListenOptions& options,
                   std::function<std::shared_ptr<Peer>(std::unique_ptr<Socket>)> make_peer)
    : acceptor_(std::make_unique<Acceptor>(options, std::move(make_peer))) {}

Listener::~Listener() = default;

void Listener::reload_tls(const ListenOptions& options) {
    acceptor_->reload_tls(options);
}

std::uint16_t Listener::port() const {
    return acceptor_->port();
}

}  // namespace headrace::net
