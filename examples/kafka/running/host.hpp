#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <headrace/log.hpp>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "kafka/properties.hpp"

namespace kafka {

/// What a process brings to the consumers that it runs.
struct Host {
    std::string db{};
    LocalProperties properties{};
    headrace::Log log{};  ///< Called from any thread.
    bool until_idle = false;
    bool catalog = false;  ///< As PostgresOptions::catalog.
    /// Brokers that never answer, and a topic that does not exist, end the consumer.
    bool impatient = false;
};

/// How a running consumer is watched and steered, from any thread.
struct ConsumerStats {
    std::atomic<std::uint64_t> changes = 0;
    std::atomic<std::uint64_t> dead_letters = 0;
    std::atomic<std::size_t> streams = 0;
    std::atomic<bool> paused = false;

    struct View {
        struct Progress {
            Partition partition;
            std::int64_t next_offset = -1;  ///< As committed.
            std::int64_t lag = -1;          ///< Negative while it is not known.
        };

        std::string trouble = "it is starting";  ///< Empty while all is well.
        std::vector<Progress> partitions{};      ///< All of the consumer's, whoever loads them.
    };

    [[nodiscard]] View view() const {
        const std::scoped_lock lock(mutex_);
        return view_;
    }
    void change_view(const std::function<void(View&)>& change) {
        const std::scoped_lock lock(mutex_);
        change(view_);
    }

private:
    mutable std::mutex mutex_;
    View view_;
};

/// Lets one thread sleep until there is news.
class Notifier {
public:
    void notify() {
        const std::scoped_lock lock(mutex_);
        rung_ = true;
        changed_.notify_all();
    }
    void wait(std::chrono::milliseconds time, const std::stop_token& stop = {}) {
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, stop, time, [&] { return rung_; });
        rung_ = false;
    }

private:
    std::mutex mutex_;
    std::condition_variable_any changed_;
    bool rung_ = false;
};

}  // namespace kafka
