#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "kafka/library.hpp"

namespace kafka {

/// Looks at a topic each second, and mirrors offsets to its group, so that no one else waits for a broker.
/// Any thread may use it.
class TopicWatch {
public:
    struct Snapshot {
        std::optional<TopicFacts> facts;  ///< As last seen.
        Offsets oldest;
        Offsets ends;
        std::optional<Offsets> of_group;  ///< As they were at first, if they were asked for.
        std::string trouble;              ///< Why the last look failed.
        std::string mirror_trouble;
    };

    TopicWatch(const Address& address, bool wants_group_offsets, std::function<void()> on_look);

    [[nodiscard]] Snapshot snapshot() const;
    /// The topic as it was at that time or later. Throws ErrorCode::transient.
    [[nodiscard]] TopicFacts facts_since(std::chrono::steady_clock::time_point time);
    [[nodiscard]] const Client& client() const { return client_; }

    void mirror(Offsets offsets);
    /// Stops looking, and mirrors what is left.
    void finish();

private:
    TopicFacts describe();
    void look();
    void send_offsets();

    Client client_;
    bool wants_group_offsets_;
    mutable std::mutex mutex_;
    std::condition_variable_any never_;
    Snapshot snapshot_;
    std::chrono::steady_clock::time_point described_;
    Offsets to_mirror_;
    Offsets mirrored_;
    std::chrono::steady_clock::time_point mirrored_at_;
    std::jthread thread_;
};

}  // namespace kafka
