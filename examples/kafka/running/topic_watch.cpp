#include "kafka/running/topic_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <headrace/error.hpp>

namespace kafka {
namespace {

using std::chrono::steady_clock;

constexpr std::chrono::seconds watch_period{1};
/// Kafka forgets the offsets of a group without members, unless they are committed again.
constexpr std::chrono::minutes renewal_period{10};

}  // namespace

TopicWatch::TopicWatch(const Address& address, Subscription wanted, bool wants_group_offsets,
                       std::function<void()> on_look)
    : client_(address),
      brokers_(address.brokers),
      wanted_(std::move(wanted)),
      wants_group_offsets_(wants_group_offsets),
      thread_([this, on_look = std::move(on_look)](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
              look();
              on_look();
              send_offsets();
              std::unique_lock lock(mutex_);
              never_.wait_for(lock, stop, watch_period, [] { return false; });
          }
      }) {}

TopicWatch::Snapshot TopicWatch::snapshot() const {
    const std::scoped_lock lock(mutex_);
    return snapshot_;
}

Topics TopicWatch::describe(bool with_new_ones) {
    const steady_clock::time_point asked = steady_clock::now();
    std::set<std::string> names(wanted_.names().begin(), wanted_.names().end());
    if (const std::scoped_lock lock(mutex_); snapshot_.topics && !with_new_ones) {
        for (const auto& [name, facts] : *snapshot_.topics) names.insert(name);
    }
    for (const std::string& name :
         with_new_ones && !wanted_.pattern().empty() ? client_.topic_names() : std::vector<std::string>()) {
        if (wanted_.includes(name)) names.insert(name);
    }
    Topics topics = client_.describe(std::vector(names.begin(), names.end()));

    const std::scoped_lock lock(mutex_);
    const Topics known = snapshot_.topics.value_or(Topics());
    for (const auto& [name, facts] : known) {
        // Another thread may have found it meanwhile.
        if (!with_new_ones && !names.contains(name)) topics[name] = facts;
    }
    if (asked < (with_new_ones ? listed_ : described_)) return topics;
    const auto is_stale = [&](const auto& entry) {
        const auto now = topics.find(entry.first.topic);
        return now == topics.end() || now->second.id != known.at(entry.first.topic).id;
    };
    if (topics != known) {
        std::erase_if(snapshot_.oldest, is_stale);
        std::erase_if(snapshot_.ends, is_stale);
    }
    snapshot_.topics = topics;
    described_ = asked;
    if (with_new_ones) listed_ = asked;
    const auto absent =
        std::ranges::find_if(wanted_.names(), [&](const std::string& name) { return !topics.contains(name); });
    snapshot_.missing = absent != wanted_.names().end() ? fmt::format("there is no topic {} at {}", *absent, brokers_)
                        : topics.empty() ? fmt::format("no topic at {} matches {}", brokers_, shown(wanted_.pattern()))
                                         : "";
    return topics;
}

Topics TopicWatch::topics_since(steady_clock::time_point time, bool with_new_ones) {
    if (const std::scoped_lock lock(mutex_); snapshot_.topics && (with_new_ones ? listed_ : described_) >= time)
        return *snapshot_.topics;
    return describe(with_new_ones);
}

void TopicWatch::look() {
    try {
        const Topics topics = describe(true);
        std::vector<Partition> partitions;
        std::vector<Partition> unasked;
        for (const auto& [name, facts] : topics) {
            for (std::int32_t number = 0; number < facts.partitions; ++number) {
                partitions.push_back({name, number});
                if (wants_group_offsets_ && !asked_of_group_.contains(partitions.back()))
                    unasked.push_back(partitions.back());
            }
        }
        Offsets of_group = client_.group_offsets(unasked);
        Offsets oldest = client_.oldest(partitions);
        Offsets ends = client_.ends(partitions);
        asked_of_group_.insert(unasked.begin(), unasked.end());
        const std::scoped_lock lock(mutex_);
        const auto is_stale = [&](const auto& entry) {
            const auto now = snapshot_.topics->find(entry.first.topic);
            return now == snapshot_.topics->end() || now->second.id != topics.at(entry.first.topic).id;
        };
        std::erase_if(oldest, is_stale);
        std::erase_if(ends, is_stale);
        snapshot_.oldest = std::move(oldest);
        snapshot_.ends = std::move(ends);
        snapshot_.of_group.merge(of_group);
        snapshot_.trouble.clear();
    } catch (const headrace::Error& error) {
        const std::scoped_lock lock(mutex_);
        snapshot_.trouble = error.failure().message;
    }
}

void TopicWatch::mirror(Offsets offsets) {
    const std::scoped_lock lock(mutex_);
    to_mirror_ = std::move(offsets);
}

void TopicWatch::send_offsets() {
    std::unique_lock lock(mutex_);
    const Offsets offsets = to_mirror_;
    const bool due = offsets != mirrored_ || steady_clock::now() - mirrored_at_ > renewal_period;
    if (offsets.empty() || !due || !snapshot_.trouble.empty()) return;
    lock.unlock();
    std::string trouble;
    try {
        client_.set_group_offsets(offsets);
        mirrored_ = offsets;
        mirrored_at_ = steady_clock::now();
    } catch (const headrace::Error& error) {
        trouble = error.failure().message;
    }
    lock.lock();
    snapshot_.mirror_trouble = trouble;
}

void TopicWatch::finish() {
    thread_ = {};
    send_offsets();
}

}  // namespace kafka
