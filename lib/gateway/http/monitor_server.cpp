#include <array>

#include "gateway/http/http_api.hpp"
#include "gateway/http/listener.hpp"
#include "headrace/http.hpp"

namespace headrace {
namespace {

constexpr std::chrono::seconds monitor_patience{10};

/// Answers one request, and hangs up.
class MonitorSession final : public net::Peer, public std::enable_shared_from_this<MonitorSession> {
public:
    MonitorSession(const MonitorOptions& options, std::unique_ptr<net::Socket> socket)
        : options_(&options), socket_(std::move(socket)) {}

    void start() override {
        socket_->read(buffer_, [self = shared_from_this()](std::size_t count) {
            if (count == 0) return self->socket_->close();
            try {
                self->take({self->buffer_.data(), count});
            } catch (const net::HttpError& error) {
                self->send(net::reply_to(self->parser_.header(), error));
            }
        });
    }

    bool tick(Clock::time_point now, Listening listening) override {
        const bool stays = listening == Listening::on && now < deadline_;
        if (!stays) socket_->close();
        return stays;
    }

private:
    void take(std::string_view bytes) {
        unread_.append(bytes);
        unread_.erase(0, parser_.read_header(unread_));
        if (!parser_.has_header()) return start();
        const std::string path = parser_.header().target.substr(0, parser_.header().target.find('?'));
        if (path == "/metrics") return send({.status = 200, .body = options_->metrics(), .type = net::metrics_type});
        if (path == "/healthz") return send({.status = 200, .body = "ok\n"});
        if (path != "/readyz") throw net::HttpError(404, "the pages are /metrics, /healthz and /readyz");
        if (const std::string why = options_->why_not_ready(); !why.empty())
            throw net::HttpError(503, "not ready: " + why);
        send({.status = 200, .body = "ready\n"});
    }

    void send(net::HttpReply reply) {
        output_ = net::serialize(std::move(reply), parser_.header(), false);
        socket_->write(output_, [self = shared_from_this()](std::size_t) { self->socket_->close(); });
    }

    const MonitorOptions* options_;
    std::unique_ptr<net::Socket> socket_;
    Clock::time_point deadline_ = Clock::now() + monitor_patience;
    std::array<char, 2048> buffer_{};
    std::string unread_;
    net::HttpParser parser_;
    std::string output_;
};

}  // namespace

struct MonitorServer::State {
    explicit State(MonitorOptions given)
        : options(std::move(given)),
          listener({.address = options.address, .port = options.port}, [this](std::unique_ptr<net::Socket> socket) {
              return std::make_shared<MonitorSession>(options, std::move(socket));
          }) {}

    MonitorOptions options;
    net::Listener listener;
};

MonitorServer::MonitorServer(MonitorOptions options) : state_(std::make_unique<State>(std::move(options))) {}

MonitorServer::~MonitorServer() = default;

std::uint16_t MonitorServer::port() const {
    return state_->listener.port();
}

}  // namespace headrace
