#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "kafka/library.hpp"
#include "kafka/running/host.hpp"
#include "kafka/subscription.hpp"

namespace kafka {

/// Runs a stored task on a thread of its own, through changes of its settings, until it is no longer started.
class Consumer {
public:
    struct Ending {
        enum class Kind { asked, idle, stopped, asleep, failed };
        Kind kind = Kind::asked;
        std::string reason{};
    };

    /// The host outlives it.
    Consumer(const Host& host, std::string name, bool foreground);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] ConsumerStats& stats() { return *stats_; }
    [[nodiscard]] const std::shared_ptr<ConsumerStats>& shared_stats() const { return stats_; }
    /// Null while it runs.
    [[nodiscard]] const Ending* ending() const { return ended_ ? &ending_ : nullptr; }
    /// Returns at once. What has been read is committed, if that is quick.
    void ask_to_end() { thread_.request_stop(); }
    const Ending& wait();

private:
    [[nodiscard]] Ending run(const std::stop_token& stop);

    const Host* host_;
    std::string name_;
    bool foreground_;
    std::shared_ptr<ConsumerStats> stats_ = std::make_shared<ConsumerStats>();
    Ending ending_;
    std::atomic<bool> ended_ = false;
    std::jthread thread_;
};

/// A consumer that one process asks for, and runs itself.
struct Request {
    std::string name{};  ///< Without one, it is named after its topics, target and partitions.
    Subscription topics{};
    std::string brokers{};
    Given given{};
};

/// Stores and starts it, and returns its name.
[[nodiscard]] std::string enter_foreground(const Host& host, const Request& request);

/// How a process's consumers stand.
struct Overview {
    std::map<std::string, std::shared_ptr<ConsumerStats>> running{};
    std::vector<std::string> sleeping{};
    std::string trouble{};  ///< Why it cannot tell.
};

/// Runs every started task, until stopped. Throws only if the database cannot be used at first.
void work(const Host& host, const std::stop_token& stop, const std::function<void(Overview)>& report);

}  // namespace kafka
