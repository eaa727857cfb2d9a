#include "gateway/admin/control_socket.hpp"

// ThreadSanitizer knows no fences, and no handler runs here.
#ifdef __SANITIZE_THREAD__
#define BOOST_ASIO_DISABLE_FENCED_BLOCK
#endif

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/datagram_protocol.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <cstdlib>
#include <future>
#include <headrace/error.hpp>
#include <list>
#include <optional>

namespace cli {
namespace {

namespace asio = boost::asio;
using Local = asio::local::stream_protocol;
using Fault = boost::system::error_code;

constexpr std::size_t longest_request = std::size_t{64} << 10;
constexpr std::size_t longest_answer = std::size_t{256} << 20;
constexpr std::size_t most_callers = 64;
constexpr std::chrono::seconds server_patience{2};
constexpr std::chrono::seconds caller_patience{60};

[[noreturn]] void fail_socket(const std::string& why) {
    throw headrace::Error(headrace::ErrorCode::input, why);
}

ucred peer_of(Local::iostream& stream) {
    ucred who{.pid = 0, .uid = ~uid_t{0}, .gid = 0};
    socklen_t size = sizeof who;
    getsockopt(stream.socket().native_handle(), SOL_SOCKET, SO_PEERCRED, &who, &size);
    return who;
}

void send_message(Local::iostream& stream, std::string_view message, std::chrono::seconds patience) {
    stream.clear();
    stream.expires_after(patience);
    stream << message << std::flush;
    Fault fault;
    fault = stream.socket().shutdown(Local::socket::shutdown_send, fault);
}

/// A message ends where its sender stops sending.
std::optional<std::string> receive_message(Local::iostream& stream, std::size_t longest,
                                           std::chrono::seconds patience) {
    stream.expires_after(patience);
    std::string message;
    for (std::array<char, 16384> block{}; stream && message.size() <= longest;) {
        stream.read(block.data(), block.size());
        message.append(block.data(), static_cast<std::size_t>(stream.gcount()));
    }
    return stream.error() == asio::error::eof ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace

struct ControlSocket::Listener {
    explicit Listener(const std::filesystem::path& path) : acceptor(context, Local::endpoint(path.native()), false) {}

    asio::io_context context;
    Local::acceptor acceptor;
};

ControlSocket::ControlSocket(std::function<std::string(const std::string&)> answer) : answer_(std::move(answer)) {
    std::string folder = std::filesystem::absolute(run_folder()) / (std::string(socket_folder_prefix) + "XXXXXX");
    if (mkdtemp(folder.data()) == nullptr) {
        fail_socket(fmt::format("nothing can be made in {} (HEADRACE_RUN_DIR names another folder): {}",
                                run_folder().string(), std::generic_category().message(errno)));
    }
    path_ = std::filesystem::path(folder) / socket_name;
    try {
        listener_ = std::make_unique<Listener>(path_);
    } catch (const boost::system::system_error& error) {
        remove();
        fail_socket(error.code() == asio::error::name_too_long
                        ? "HEADRACE_RUN_DIR is too long to hold a socket; choose a shorter one"
                        : "the control socket cannot be made: " + error.code().message());
    }
    std::filesystem::permissions(path_, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
    thread_ = std::jthread([this](const std::stop_token& stop) { accept_callers(stop); });
}

ControlSocket::~ControlSocket() {
    remove();
    thread_.request_stop();
    // That is what wakes a thread which is blocked in accept().
    shutdown(listener_->acceptor.native_handle(), SHUT_RDWR);
    thread_ = {};
}

void ControlSocket::remove() const {
    unlink(path_.c_str());
    rmdir(path_.parent_path().c_str());
}

void ControlSocket::accept_callers(const std::stop_token& stop) {
    std::list<std::future<void>> calls;
    while (!stop.stop_requested()) {
        Fault fault;
        Local::socket socket = listener_->acceptor.accept(fault);
        if (fault) {
            if (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
            continue;
        }
        calls.remove_if(
            [](const auto& each) { return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
        if (calls.size() >= most_callers) calls.pop_front();
        calls.push_back(std::async(std::launch::async, [this, socket = std::move(socket)]() mutable {
            Local::iostream caller(std::move(socket));
            if (const uid_t user = peer_of(caller).uid; user != geteuid() && user != 0) return;
            if (const std::optional<std::string> request = receive_message(caller, longest_request, server_patience))
                send_message(caller, answer_(*request), server_patience);
        }));
    }
}

void tell_systemd(std::string_view state) {
    const char* given = std::getenv("NOTIFY_SOCKET");
    if (given == nullptr) return;
    std::string path = given;
    if (path.starts_with('@')) path[0] = '\0';
    using Datagrams = asio::local::datagram_protocol;
    asio::io_context context;
    Fault fault;
    Datagrams::socket(context, Datagrams()).send_to(asio::buffer(state), Datagrams::endpoint(path), 0, fault);
}

std::string call(const Process& process, const std::string& message) {
    Local::iostream gateway;
    const std::string who = fmt::format("process {}", process.pid);
    gateway.expires_after(caller_patience);
    gateway.connect(Local::endpoint(std::filesystem::path(process.socket).native()));
    if (!gateway) fail_socket(who + " cannot be reached: " + gateway.error().message());
    if (peer_of(gateway).pid != process.pid) fail_socket(who + " does not answer");
    send_message(gateway, message, caller_patience);
    const std::string answer = receive_message(gateway, longest_answer, caller_patience).value_or("");
    if (answer.empty()) fail_socket(who + " does not answer");
    return answer;
}

}  // namespace cli
