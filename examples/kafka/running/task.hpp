#pragma once

#include <list>
#include <optional>
#include <string>

#include <headrace/kafka/moved_keys.hpp>
#include "kafka/running/host.hpp"
#include "kafka/running/sharing.hpp"
#include "kafka/running/stream.hpp"

namespace kafka {

/// This process's part in one consumer, as it is defined now: keeps its lease alive, and its streams running. One
/// thread runs it. Its streams reach it only through atomics and the notifier.
class Task {
public:
    enum class End { asked, changed, idle };

    Task(const Host& host, Definition definition, ConsumerStats& stats);

    /// Rides out trouble with the database and the brokers. Throws only for an impatient host.
    [[nodiscard]] End run(const std::stop_token& stop);

private:
    [[nodiscard]] std::optional<End> tick();
    /// The partitions to read, once the database has them all.
    [[nodiscard]] std::optional<Group> register_partitions(const Membership::Assignment& assignment,
                                                           const TopicWatch::Snapshot& snapshot);
    /// Works out how far the partitions may be read before those that the database does not have yet. Gives the number
    /// of partitions that it should have now, or nothing while that is not known.
    [[nodiscard]] std::optional<std::int32_t> plan_limits(const Membership::Assignment& assignment,
                                                          const TopicWatch::Snapshot& snapshot,
                                                          const Group& partitions);
    void reap();
    /// Goes by what the database has, at every tick: nobody else reads a partition that a live member still owns.
    void let_go(const Membership::Assignment& assignment, const std::vector<Group>& groups);
    void arrange(const Membership::Assignment& assignment, const std::vector<Group>& groups, const TopicFacts& topic);
    void publish(const Membership::Assignment& assignment, const TopicWatch::Snapshot& snapshot);
    void mirror(const Membership::Assignment& assignment);
    void fall_asleep(const MessageFailure& failed_message, std::int64_t epoch);
    void back_off(const std::string& trouble);
    void warn(const std::string& trouble);
    void shut_down();

    const Host* host_;
    ConsumerStats* stats_;
    Definition definition_;
    Settings settings_;
    Notifier notifier_;
    TaskContext context_;
    Membership membership_;
    TableCache tables_;
    TopicWatch watch_;
    Clock::time_point began_ = Clock::now();

    std::string trouble_;
    std::map<std::string, Clock::time_point> warned_;
    Clock::time_point next_try_;
    unsigned failures_ = 0;
    std::atomic<bool> has_committed_ = false;
    /// These two are set while partitions that were added wait for the others.
    std::optional<MovedKeySearch> search_;
    Offsets limits_;
    int barriers_passed_ = 0;
    std::vector<Gauge> shown_;
    std::vector<Group> announced_;
    std::list<Stream> streams_;
};

}  // namespace kafka
