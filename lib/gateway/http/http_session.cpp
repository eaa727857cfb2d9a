#include "gateway/http/http_session.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/buffer.hpp"
#include "base/strings.hpp"
#include "gateway/core.hpp"
#include "gateway/http/http_api.hpp"
#include "gateway/http/influx_api.hpp"
#include "gateway/reading/body.hpp"

namespace headrace::net {
namespace {

using std::chrono::seconds;

constexpr std::size_t first_buffer = 4096;
/// A sender gets room for its body only once it has sent this much, so that one who trickles holds none.
constexpr std::size_t earnest_bytes = 4096;
constexpr std::size_t usual_expansion = 8;
constexpr std::size_t slowest_bytes_a_second = 8192;
/// While others wait for room, its holder must send this much in this time.
constexpr std::size_t pressed_bytes = std::size_t{128} << 10;
constexpr seconds pressed_time{2};
constexpr seconds idle_time{300};
/// Closing with unread input resets the connection, and the sender would not see the reply.
constexpr seconds linger_time{5};
/// So many connections past the limit are told why. The rest are just closed.
constexpr std::size_t most_turned_away = 128;

/// One connection, from a request's header through its body to the reply, and round again. Only its socket's loop
/// touches it; other threads post to that loop.
class HttpSession final : public Peer, public std::enable_shared_from_this<HttpSession> {
public:
    HttpSession(std::shared_ptr<HttpSite> site, std::unique_ptr<Socket> socket)
        : site_(std::move(site)),
          core_(&GatewayCore::of(*site_->gateway)),
          budget_(core_->context().budget),
          max_body_(core_->context().options.max_body_bytes),
          socket_(std::move(socket)),
          one_too_many_(++site_->connections > site_->options.max_connections) {}
    ~HttpSession() override { --site_->connections; }

    void start() override {
        if (one_too_many_) return refuse({503, "the gateway has too many connections"});
        await_request(site_->options.receive_timeout);
    }

    bool tick(Clock::time_point now, Listening listening) override {
        const bool owes_reply = phase_ == Phase::waiting || phase_ == Phase::replying;
        if (listening == Listening::over || (listening == Listening::ending && !owes_reply)) close();
        if (phase_ == Phase::waiting && socket_->has_hung_up()) sender_gone_.request_stop();
        if (phase_ == Phase::closed || phase_ == Phase::waiting) return phase_ != Phase::closed;
        bool late = now >= deadline_;
        if (phase_ == Phase::body && now - lap_start_ >= pressed_time) {
            late = late || (lap_bytes_ < pressed_bytes && request_.reservation->size() > MemoryBudget::small &&
                            budget_->contended());
            lap_start_ = now;
            lap_bytes_ = 0;
        }
        if (!late) return true;
        if (phase_ == Phase::header || phase_ == Phase::body) {
            too_slow();
        } else {
            close();
        }
        return phase_ != Phase::closed;
    }

private:
    enum class Phase { idle, header, body, waiting, replying, lingering, closed };
    using Step = void (HttpSession::*)();

    void enter(Phase phase, Clock::duration time) {
        phase_ = phase;
        deadline_ = Clock::now() + time;
    }

    void close() {
        phase_ = Phase::closed;
        socket_->close();
    }

    void attempt(Step step) {
        try {
            (this->*step)();
        } catch (const HttpError& error) {
            refuse(error);
        } catch (const std::exception& error) {
            refuse({500, error.what()});
        }
    }

    [[nodiscard]] std::string_view unread() const { return std::string_view(input_).substr(used_, filled_ - used_); }

    /// Calls `then` with the count, unless the connection or the wish for those bytes has ended.
    template <class Then>
    void receive(std::span<char> into, Then then) {
        socket_->read(into, [self = shared_from_this(), then](std::size_t count) {
            if (count == 0 && self->phase_ != Phase::replying) return self->close();
            if (self->phase_ > Phase::body) return;
            if (self->phase_ == Phase::idle) self->enter(Phase::header, self->site_->options.receive_timeout);
            if (self->phase_ == Phase::body) self->note_progress(count);
            then(count);
        });
    }

    void note_progress(std::size_t count) {
        lap_bytes_ += count;
        deadline_ = std::min(Clock::now() + site_->options.receive_timeout,
                             deadline_ + std::chrono::microseconds(count * 1'000'000 / slowest_bytes_a_second));
    }

    void fill_input(Step then) {
        std::memmove(input_.data(), input_.data() + used_, filled_ - used_);
        filled_ -= std::exchange(used_, 0);
        if (filled_ > longest_header) throw HttpError(431, "a line of the request is too long");
        const bool in_bulk = phase_ == Phase::body && request_.reservation->size() > MemoryBudget::small;
        if (filled_ == input_.size() || in_bulk) input_.resize(2 * longest_header);
        receive(std::span(input_).subspan(filled_), [this, then](std::size_t count) {
            filled_ += count;
            attempt(then);
        });
    }

    void await_request(Clock::duration patience) {
        parser_.restart();
        in_step_ = false;
        if (unread().empty() && input_.size() > first_buffer) {
            input_ = std::string(first_buffer, '\0');
            used_ = filled_ = 0;
        }
        unread().empty() ? enter(Phase::idle, patience) : enter(Phase::header, site_->options.receive_timeout);
        attempt(&HttpSession::read_header);
    }

    void read_header() {
        // Old clients put a line end after a body.
        if (parser_.header().method.empty()) used_ += std::min(unread().find_first_not_of("\r\n"), unread().size());
        used_ += parser_.read_header(unread());
        if (!parser_.has_header()) return fill_input(&HttpSession::read_header);

        const HttpHeader& header = parser_.header();
        // A POST that gives no length may have a body all the same.
        in_step_ = header.length == 0 && (header.method != "POST" || header.find("content-length") != nullptr);
        if (const std::optional<HttpReply> page = page_for(header, *site_)) return send(*page);
        std::vector<std::string> allowed = authorize(header, *site_);
        if (!site_->options.takes_rows) throw HttpError(404, "this process takes no rows over HTTP");
        request_ = request_of(header);
        request_.allowed_tables = std::move(allowed);
        request_.reservation = budget_->empty_reservation();
        received_ = 0;
        if (header.length > max_body_) return answer(too_large(max_body_).receipt);
        if (core_->is_closing()) return answer(closing_receipt());
        if (!header.length || unread().size() < *header.length) core_->context().note_slow_arrival();
        if (header.find("expect") == nullptr || header.is_1_0) return resume_body();
        if (ascii_lower(header["expect"]) != "100-continue")
            throw HttpError(417, "the Expect header can only be 100-continue");
        enter(Phase::replying, site_->options.receive_timeout);
        socket_->write("HTTP/1.1 100 Continue\r\n\r\n", [self = shared_from_this()](std::size_t count) {
            count == 0 || self->phase_ == Phase::closed ? self->close() : self->attempt(&HttpSession::resume_body);
        });
    }

    void resume_body() {
        enter(Phase::body, site_->options.receive_timeout);
        lap_start_ = deadline_ - site_->options.receive_timeout;
        lap_bytes_ = 0;
        parser_.header().length ? read_counted_body() : read_chunked_body();
    }

    /// If there is none yet, it waits for `worst` bytes, and then resumes the body.
    bool has_room(std::size_t bytes, std::size_t worst) {
        if (budget_->try_grow(*request_.reservation, bytes + MemoryBudget::overhead)) return true;
        phase_ = Phase::waiting;
        core_->context().note_slow_arrival();
        budget_->grow(request_.reservation, worst + MemoryBudget::overhead, [self = shared_from_this()](bool granted) {
            self->socket_->post([self, granted] {
                if (self->phase_ == Phase::closed) return;
                granted ? self->attempt(&HttpSession::resume_body)
                        : self->answer(self->core_->is_closing() ? closing_receipt() : full_receipt());
            });
        });
        return false;
    }

    void read_counted_body() {
        std::string& body = request_.body;
        const auto length = static_cast<std::size_t>(*parser_.header().length);
        if (request_.reservation->size() == 0 && unread().size() < std::min(length, earnest_bytes))
            return fill_input(&HttpSession::read_counted_body);
        if (body.empty()) {
            const std::size_t wanted = is_packed(request_) ? std::min(usual_expansion * length, max_body_) : length;
            if (!has_room(wanted, wanted)) return;
            body.reserve(length + Buffer::padding + 1);
            body = unread().substr(0, length);
            used_ += received_ = body.size();
            body.resize(length);
        }
        if (received_ == length) return submit();
        receive(std::span(body).subspan(received_), [this](std::size_t count) {
            received_ += count;
            attempt(&HttpSession::read_counted_body);
        });
    }

    void read_chunked_body() {
        std::string& body = request_.body;
        used_ += parser_.read_chunks(unread(), body);
        if (body.size() > max_body_) return answer(too_large(max_body_).receipt);
        if (parser_.has_last_chunk()) return has_room(body.size(), body.size()) ? submit() : void();
        const bool outgrown =
            body.size() >= earnest_bytes && body.size() + MemoryBudget::overhead > request_.reservation->size();
        if (outgrown && !has_room(std::min(2 * body.size(), max_body_), max_body_)) return;
        fill_input(&HttpSession::read_chunked_body);
    }

    void submit() {
        phase_ = Phase::waiting;
        in_step_ = true;
        if (const std::optional<HttpReply> reply = influx::reply_to_query(parser_.header(), request_.body)) {
            request_ = {};
            return send(*reply);
        }
        request_.abandoned = sender_gone_.get_token();
        core_->submit(std::exchange(request_, {}), [self = shared_from_this()](const Receipt& receipt) {
            if (receipt.status != Receipt::Status::committed) self->log_refusal(receipt.message);
            // A long list of rejects is memory too, for as long as the sender takes to read it.
            HttpReply reply = reply_to(self->parser_.header(), receipt);
            std::shared_ptr<Reservation> reservation;
            if (reply.body.size() > earnest_bytes)
                self->budget_->resize(*(reservation = self->budget_->empty_reservation()), reply.body.size());
            self->socket_->post([self, reply = std::move(reply), reservation]() mutable {
                self->request_.reservation = reservation;
                self->send(std::move(reply));
            });
        });
    }

    void log_refusal(std::string_view why) const { core_->context().refusals.add(socket_->sender(), why); }

    /// For a request that never gets to the gateway.
    void answer(const Receipt& receipt) {
        log_refusal(receipt.message);
        ++core_->context().answers.given.at(static_cast<std::size_t>(receipt.status));
        request_ = {};
        send(reply_to(parser_.header(), receipt));
    }

    void refuse(const HttpError& error) {
        log_refusal(error.what());
        request_ = {};
        send(reply_to(parser_.header(), error));
    }

    /// A read is under way, so its memory stays until the connection has closed.
    void too_slow() {
        const HttpError error(408, "the request came too slowly");
        log_refusal(error.what());
        enter(Phase::replying, seconds(1));
        output_ = serialize(reply_to(parser_.header(), error), parser_.header(), false);
        socket_->write(output_, [self = shared_from_this()](std::size_t) { self->close(); });
    }

    void send(HttpReply reply) {
        if (phase_ == Phase::closed) return;
        const HttpHeader& header = parser_.header();
        const bool again = in_step_ && header.keep_alive && site_->options.keep_alive && !core_->is_closing();
        output_ = serialize(std::move(reply), header, again);
        enter(Phase::replying, site_->options.receive_timeout + seconds(output_.size() / pressed_bytes));
        socket_->write(output_, [self = shared_from_this(), again](std::size_t count) {
            std::string().swap(self->output_);
            self->request_.reservation.reset();
            if (count == 0 || self->phase_ == Phase::closed) return self->close();
            if (again) return self->await_request(idle_time);
            self->socket_->end_output();
            self->enter(Phase::lingering, self->one_too_many_ ? seconds(1) : linger_time);
            self->linger();
        });
    }

    void linger() {
        socket_->read(input_, [self = shared_from_this()](std::size_t count) {
            count == 0 || self->phase_ == Phase::closed ? self->close() : self->linger();
        });
    }

    std::shared_ptr<HttpSite> site_;
    GatewayCore* core_;
    std::shared_ptr<MemoryBudget> budget_;
    std::size_t max_body_;
    std::unique_ptr<Socket> socket_;
    bool one_too_many_;

    Phase phase_ = Phase::idle;
    Clock::time_point deadline_;
    Clock::time_point lap_start_;
    std::size_t lap_bytes_ = 0;

    std::string input_ = std::string(first_buffer, '\0');
    std::size_t used_ = 0;
    std::size_t filled_ = 0;
    HttpParser parser_;
    Request request_;
    std::stop_source sender_gone_;
    std::size_t received_ = 0;
    bool in_step_ = false;  ///< The whole request has been read, so the next can be found.
    std::string output_;
};

}  // namespace

std::shared_ptr<Peer> make_http_session(std::shared_ptr<HttpSite> site, std::unique_ptr<Socket> socket) {
    if (site->connections >= site->options.max_connections + most_turned_away) return nullptr;
    return std::make_shared<HttpSession>(std::move(site), std::move(socket));
}

}  // namespace headrace::net
