#include "gateway/admin/control_socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <future>
#include <headrace/error.hpp>
#include <list>
#include <optional>

namespace cli {
namespace {

constexpr std::size_t longest_request = std::size_t{64} << 10;
constexpr std::size_t longest_answer = std::size_t{256} << 20;
constexpr std::size_t most_callers = 64;
constexpr timeval server_patience{.tv_sec = 2, .tv_usec = 0};
constexpr timeval caller_patience{.tv_sec = 60, .tv_usec = 0};

[[noreturn]] void fail_socket(const std::string& what) {
    throw headrace::Error(headrace::ErrorCode::input, what + ": " + std::generic_category().message(errno));
}

sockaddr_un address_of(const std::filesystem::path& path) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    if (path.native().size() >= sizeof address.sun_path)
        throw headrace::Error(headrace::ErrorCode::input,
                              "HEADRACE_RUN_DIR is too long to hold a socket; choose a shorter one");
    path.native().copy(address.sun_path, sizeof address.sun_path);
    return address;
}

class Channel {
public:
    Channel(int descriptor, timeval patience) : descriptor_(descriptor) {
        for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
            setsockopt(descriptor, SOL_SOCKET, option, &patience, sizeof patience);
    }
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    ~Channel() { close(descriptor_); }

    [[nodiscard]] int descriptor() const { return descriptor_; }

    [[nodiscard]] ucred peer() const {
        ucred who{.pid = 0, .uid = ~uid_t{0}, .gid = 0};
        socklen_t size = sizeof who;
        getsockopt(descriptor_, SOL_SOCKET, SO_PEERCRED, &who, &size);
        return who;
    }

    void say(std::string_view message) const {
        for (ssize_t sent = 0;
             !message.empty() && (sent = send(descriptor_, message.data(), message.size(), MSG_NOSIGNAL)) > 0;)
            message.remove_prefix(static_cast<std::size_t>(sent));
        shutdown(descriptor_, SHUT_WR);
    }

    [[nodiscard]] std::optional<std::string> hear(std::size_t longest) const {
        std::string message;
        std::array<char, 16384> block{};
        while (message.size() <= longest) {
            const ssize_t count = read(descriptor_, block.data(), block.size());
            if (count == 0) return message;
            if (count < 0 && errno != EINTR) break;
            message.append(block.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
        }
        return std::nullopt;
    }

private:
    int descriptor_;
};

}  // namespace

ControlSocket::ControlSocket(std::function<std::string(const std::string&)> answer) : answer_(std::move(answer)) {
    std::string folder = std::filesystem::absolute(run_folder()) / (std::string(socket_folder_prefix) + "XXXXXX");
    (void)address_of(std::filesystem::path(folder) / socket_name);
    if (mkdtemp(folder.data()) == nullptr)
        fail_socket(
            fmt::format("nothing can be made in {} (HEADRACE_RUN_DIR names another folder)", run_folder().string()));
    path_ = std::filesystem::path(folder) / socket_name;
    const sockaddr_un address = address_of(path_);
    descriptor_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        chmod(path_.c_str(), 0600) != 0 || listen(descriptor_, SOMAXCONN) != 0) {
        fail_socket("the control socket cannot be made");
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { accept_callers(stop); });
}

ControlSocket::~ControlSocket() {
    remove();
    thread_.request_stop();
    shutdown(descriptor_, SHUT_RDWR);
    thread_ = {};
    close(descriptor_);
}

void ControlSocket::remove() const {
    unlink(path_.c_str());
    rmdir(path_.parent_path().c_str());
}

void ControlSocket::accept_callers(const std::stop_token& stop) {
    std::list<std::future<void>> calls;
    while (!stop.stop_requested()) {
        const int descriptor = accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC);
        if (descriptor < 0) {
            if (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
            continue;
        }
        calls.remove_if(
            [](const auto& each) { return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
        if (calls.size() >= most_callers) calls.pop_front();
        calls.push_back(std::async(std::launch::async, [this, descriptor] {
            const Channel caller(descriptor, server_patience);
            if (caller.peer().uid != geteuid() && caller.peer().uid != 0) return;
            if (const std::optional<std::string> request = caller.hear(longest_request)) caller.say(answer_(*request));
        }));
    }
}

void tell_systemd(std::string_view state) {
    const char* path = std::getenv("NOTIFY_SOCKET");
    if (path == nullptr) return;
    sockaddr_un address = address_of(path);
    if (path[0] == '@') address.sun_path[0] = '\0';
    const Channel manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), server_patience);
    sendto(manager.descriptor(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + std::string_view(path).size()));
}

std::string call(const Process& process, const std::string& message) {
    const Channel gateway(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), caller_patience);
    const sockaddr_un address = address_of(process.socket);
    const std::string who = fmt::format("process {}", process.pid);
    if (connect(gateway.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
        fail_socket(who + " cannot be reached");
    if (gateway.peer().pid == process.pid) gateway.say(message);
    const std::optional<std::string> answer =
        gateway.peer().pid == process.pid ? gateway.hear(longest_answer) : std::nullopt;
    if (!answer || answer->empty()) throw headrace::Error(headrace::ErrorCode::input, who + " does not answer");
    return *answer;
}

}  // namespace cli
