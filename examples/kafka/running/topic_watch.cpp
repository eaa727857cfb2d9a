#include "kafka/running/topic_watch.hpp"

#include <headrace/error.hpp>
#include <numeric>

namespace kafka {
namespace {

using std::chrono::steady_clock;

constexpr std::chrono::seconds watch_period{1};
/// Kafka forgets the offsets of a group without members, unless they are committed again.
constexpr std::chrono::minutes renewal_period{10};

}  // namespace

TopicWatch::TopicWatch(const Address& address, bool wants_group_offsets, std::function<void()> on_look)
    : client_(address),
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

TopicFacts TopicWatch::describe() {
    const steady_clock::time_point asked = steady_clock::now();
    const TopicFacts facts = client_.describe();
    const std::scoped_lock lock(mutex_);
    if (asked > described_) {
        if (snapshot_.facts && snapshot_.facts->id != facts.id) snapshot_.oldest = snapshot_.ends = {};
        snapshot_.facts = facts;
        described_ = asked;
    }
    return facts;
}

TopicFacts TopicWatch::facts_since(steady_clock::time_point time) {
    if (const std::scoped_lock lock(mutex_); snapshot_.facts && described_ >= time) return *snapshot_.facts;
    return describe();
}

void TopicWatch::look() {
    try {
        std::vector<std::int32_t> partitions(static_cast<std::size_t>(describe().partitions));
        std::iota(partitions.begin(), partitions.end(), 0);
        std::optional<Offsets> of_group = snapshot().of_group;
        if (wants_group_offsets_ && !of_group) of_group = client_.group_offsets(partitions);
        Offsets oldest = client_.oldest(partitions);
        Offsets ends = client_.ends(partitions);
        const std::scoped_lock lock(mutex_);
        snapshot_.oldest = std::move(oldest);
        snapshot_.ends = std::move(ends);
        snapshot_.of_group = std::move(of_group);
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
