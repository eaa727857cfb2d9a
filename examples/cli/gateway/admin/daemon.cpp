#include "gateway/admin/daemon.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): kill is POSIX
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <deque>
#include <fstream>
#include <ranges>
#include <thread>

#include "gateway/serve.hpp"

namespace cli {
namespace {

using std::chrono::steady_clock;

constexpr std::chrono::seconds forced_stop_limit{8};

[[noreturn]] void fail_command(const std::string& message) {
    throw headrace::Error(headrace::ErrorCode::input, message);
}

[[noreturn]] void fail_by_errno(const std::string& what) {
    fail_command(what + ": " + std::generic_category().message(errno));
}

std::vector<Process> matching_gateways(const Values& values) {
    std::vector<Process> processes = running_gateways();
    const auto pid = static_cast<pid_t>(values.number("pid", 0, 1));
    std::erase_if(processes, [&](const Process& process) {
        std::error_code ignored;
        return (pid != 0 && process.pid != pid) ||
               (values.has("config") &&
                !std::filesystem::equivalent(values.text("config"), process.config_file, ignored));
    });
    if (processes.empty())
        fail_command(pid != 0 ? fmt::format("no gateway is running as process {}", pid) : "no gateway is running");
    return processes;
}

void show(const Process& process) {
    fmt::print("PID          {} alive\nLaunched At  {}\nUp For       {} seconds\n", process.pid,
               local_time(process.started), std::time(nullptr) - process.started);
    if (process.http_port != 0) fmt::print("HTTP Port    {}\n", process.http_port);
    fmt::print("gRPC Port    {}\n", process.grpc_port);
    if (!process.log_file.empty()) fmt::print("Log          {}\n", process.log_file);
    if (!process.config_file.empty()) fmt::print("Config       {}\n", process.config_file);
}

/// It keeps standard error until it is ready, so that whoever started it sees why it is not.
ExitStatus run_detached(const Plan& plan, int ready) {
    setsid();
    (void)signal(SIGHUP, SIG_IGN);
    const int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nowhere, STDIN_FILENO);
    dup2(nowhere, STDOUT_FILENO);
    return serve(plan, [&](const Process&) {
        dup2(nowhere, STDERR_FILENO);
        if (write(ready, "+", 1) == 1) close(ready);
    });
}

}  // namespace

Process chosen_gateway(const Values& values) {
    const std::vector<Process> processes = matching_gateways(values);
    if (processes.size() > 1) {
        wrong(fmt::format("several gateways are running; choose one with -p: {}",
                          fmt::join(processes | std::views::transform(&Process::pid), ", ")));
    }
    return processes.front();
}

ExitStatus start(const Plan& plan) {
    if (plan.source == Plan::Source::standard_input) wrong("--source stdin runs in the foreground, without start");
    std::array<int, 2> ready{};
    if (pipe2(ready.data(), O_CLOEXEC) != 0) fail_by_errno("cannot start");
    const pid_t child = fork();
    if (child < 0) fail_by_errno("cannot start");
    close(ready[child == 0 ? 0 : 1]);
    if (child == 0) return run_detached(plan, ready[1]);

    for (const std::string& notice : plan.notices) fmt::print("notice: {}\n", notice);
    if (char sign = 0; read(ready[0], &sign, 1) != 1) {
        int ending = 0;
        waitpid(child, &ending, 0);
        return WIFEXITED(ending) && WEXITSTATUS(ending) == wrong_usage ? wrong_usage : failed;
    }
    Values started;
    started.set("pid", {std::to_string(child)});
    show(chosen_gateway(started));
    return all_loaded;
}

ExitStatus stop(const Values& values) {
    const Process process = chosen_gateway(values);
    const bool force = values.boolean("force");
    if (kill(process.pid, force ? SIGUSR1 : SIGTERM) != 0)
        fail_by_errno(fmt::format("cannot stop process {}", process.pid));
    for (const auto asked = steady_clock::now(); is_running(process);) {
        if (force && steady_clock::now() - asked > forced_stop_limit) kill(process.pid, SIGKILL);
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    fmt::print("PID {} stopped\n", process.pid);
    return all_loaded;
}

ExitStatus status(const Values& values) {
    const char* gap = "";
    for (const Process& process : matching_gateways(values)) {
        fmt::print("{}", std::exchange(gap, "\n"));
        show(process);
    }
    return all_loaded;
}

ExitStatus show_log(const Values& values) {
    const std::uint64_t count = values.number("lines", 10);
    const Process process = chosen_gateway(values);
    if (process.log_file.empty())
        fail_command(
            fmt::format("process {} logs to its standard output alone; --log-dir gives it a file", process.pid));
    std::ifstream file(process.log_file);
    if (!file) fail_by_errno(process.log_file + " cannot be read");
    std::deque<std::string> last;
    for (std::string line; std::getline(file, line);) {
        last.push_back(line);
        if (last.size() > count) last.pop_front();
    }
    for (const std::string& line : last) fmt::print("{}\n", line);
    return all_loaded;
}

}  // namespace cli
