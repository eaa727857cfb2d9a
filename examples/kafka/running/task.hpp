#pragma once

#include <list>
#include <optional>
#include <string>

#include "kafka/running/growing_topic.hpp"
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
    /// What one tick has found out about the topics.
    struct Survey {
        Group readable{};
        Offsets limits{};
        Topics unregistered{};
        Offsets starts{};         ///< Of the partitions to register.
        bool is_partial = false;  ///< More must be found out about a topic, and its partitions are left out.
        bool is_searching = false;
    };

    /// Nothing if a topic has been re-created.
    [[nodiscard]] std::optional<Survey> survey(const Membership::Assignment& assignment,
                                               const TopicWatch::Snapshot& snapshot, bool is_ordered);
    void survey_topic(const std::string& topic, const Membership::Assignment& assignment,
                      const TopicWatch::Snapshot& snapshot, bool is_ordered, Survey& survey);
    [[nodiscard]] bool needs_order(const Membership::Assignment& assignment) const;
    [[nodiscard]] std::vector<Group> share(const Membership::Assignment& assignment, const Group& partitions,
                                           bool is_ordered) const;
    [[nodiscard]] std::string trouble_in(const TopicWatch::Snapshot& snapshot) const;
    void reap();
    /// Goes by what the database has, at every tick: nobody else reads a partition that a live member still owns.
    void let_go(const Membership::Assignment& assignment, const std::vector<Group>& groups);
    void arrange(const Membership::Assignment& assignment, const std::vector<Group>& groups, const Stream::Plan& whole);
    void announce(const Membership::Assignment& assignment, const std::vector<Group>& groups, bool is_ordered);
    void publish(const Membership::Assignment& assignment, const TopicWatch::Snapshot& snapshot);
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
    bool has_had_all_topics_ = false;
    std::map<std::string, GrowingTopic> growing_;
    std::vector<Gauge> shown_;
    std::vector<Group> announced_;
    std::list<Stream> streams_;
};

}  // namespace kafka
