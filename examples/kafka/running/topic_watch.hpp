#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "kafka/library.hpp"
#include "kafka/subscription.hpp"

namespace kafka {

/// Looks at the topics each second, and mirrors offsets to its group, so that no one else waits for a broker.
/// Any thread may use it.
class TopicWatch {
public:
    struct Snapshot {
        std::optional<Topics> topics;  ///< As last seen.
        Offsets oldest;
        Offsets ends;
        Offsets of_group;     ///< If they were asked for: those that each partition had when it got its end.
        std::string trouble;  ///< Why the last look failed.
        std::string missing;  ///< Says which topic that is wanted does not exist.
        std::string mirror_trouble;
    };

    TopicWatch(const Address& address, Subscription wanted, bool wants_group_offsets, std::function<void()> on_look);

    [[nodiscard]] Snapshot snapshot() const;
    /// The topics as they were at that time or later. New ones may be missing, unless they are asked for.
    /// Throws ErrorCode::transient.
    [[nodiscard]] Topics topics_since(std::chrono::steady_clock::time_point time, bool with_new_ones);
    [[nodiscard]] const Client& client() const { return client_; }

    void mirror(Offsets offsets);
    /// Stops looking, and mirrors what is left.
    void finish();

private:
    Topics describe(bool with_new_ones);
    void look();
    void send_offsets();

    Client client_;
    std::string brokers_;
    Subscription wanted_;
    bool wants_group_offsets_;
    std::set<Partition> asked_of_group_;
    mutable std::mutex mutex_;
    std::condition_variable_any never_;
    Snapshot snapshot_;
    std::chrono::steady_clock::time_point described_;
    std::chrono::steady_clock::time_point listed_;
    Offsets to_mirror_;
    Offsets mirrored_;
    std::chrono::steady_clock::time_point mirrored_at_;
    std::jthread thread_;
};

}  // namespace kafka
