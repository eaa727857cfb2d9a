#pragma once

// How the commands reach a running gateway: one message each way, on a Unix socket that only its owner can use.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "gateway/admin/lock_file.hpp"

namespace cli {

/// Listens on a thread of its own, and answers each caller on another. Nothing changes once it has been made.
class ControlSocket {
public:
    /// `answer` is called on threads of its own, several at once, and must not throw.
    explicit ControlSocket(std::function<std::string(const std::string&)> answer);
    ControlSocket(const ControlSocket&) = delete;
    ControlSocket& operator=(const ControlSocket&) = delete;
    ~ControlSocket();

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    /// For a process that is about to end without its destructors.
    void remove() const;

private:
    void accept_callers(const std::stop_token& stop);

    std::function<std::string(const std::string&)> answer_;
    std::filesystem::path path_;
    struct Listener;
    std::unique_ptr<Listener> listener_;
    std::jthread thread_;
};

/// Does nothing unless the process is a service of Type=notify.
void tell_systemd(std::string_view state);

[[nodiscard]] std::string call(const Process& process, const std::string& message);

}  // namespace cli
