#include "kafka/running/task.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <headrace/backoff.hpp>
#include <ranges>
#include <set>
#include <utility>

namespace kafka {
namespace {

using headrace::Error;
using headrace::ErrorCode;
using headrace::LogLevel;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr milliseconds longest_tick{500};
/// It is short, since the lease must be renewed in between.
constexpr milliseconds search_time{100};
constexpr seconds first_contact_limit{10};
constexpr seconds warning_period{60};
/// Longer than that, and the trouble was not of the same making.
constexpr seconds calm_period{10};

headrace::DatabaseOptions database_of(const Host& host, const Settings& settings) {
    return {.db = host.db, .timeout = std::max<milliseconds>(settings.takeover_period / 2, seconds(5))};
}

std::int64_t offset_in(const Offsets& offsets, std::int32_t partition) {
    const auto found = offsets.find(partition);
    return found != offsets.end() ? found->second : -1;
}

/// An offset beyond the end that no stream here has read up to is a loss, which a stream will report.
bool is_caught_up(const Membership::Assignment& assignment, const std::vector<Gauge>& gauges, const Group& partitions,
                  const TopicWatch::Snapshot& snapshot) {
    return snapshot.trouble.empty() && !partitions.empty() && std::ranges::all_of(partitions, [&](std::int32_t number) {
               const std::int64_t end = offset_in(snapshot.ends, number);
               const Membership::Partition& partition = assignment.partitions.at(number);
               const auto gauge = std::ranges::find(gauges, number, &Gauge::partition);
               const bool is_read = gauge == gauges.end() || gauge->next_to_read >= partition.next_offset;
               return end >= 0 && (partition.next_offset == end || (partition.next_offset > end && is_read));
           });
}

}  // namespace

Task::Task(const Host& host, Definition definition, ConsumerStats& stats)
    : host_(&host),
      stats_(&stats),
      definition_(std::move(definition)),
      settings_(settings_from(definition_.given)),
      context_{
          .definition = &definition_,
          .settings = &settings_,
          .address = address_of(definition_, host.properties),
          .postgres = settings_.values,
          .log = [this](LogLevel level,
                        std::string_view text) { host_->log(level, fmt::format("{}: {}", definition_.name, text)); },
          .membership = &membership_,
          .watch = &watch_,
          .catalog = &tables_,
          .on_commit =
              [this](const Counts& counts) {
                  stats_->changes += counts.changes;
                  stats_->dead_letters += counts.dead_letters;
                  has_committed_ = true;
                  if (host_->until_idle) notifier_.notify();
              },
          .on_end = [this] { notifier_.notify(); }},
      // The rest of the period is for the others to notice, and to start.
      membership_(database_of(host, settings_), definition_, settings_.takeover_period * 6 / 10),
      tables_(database_of(host, settings_), settings_),
      watch_(context_.address, settings_.start == Start::group, [this] { notifier_.notify(); }) {
    context_.postgres.db = host.db;
    context_.postgres.catalog = host.catalog;
    if (!settings_.dead_letter_table.empty())
        context_.dead_letter_table = membership_.prepare_dead_letters(settings_.dead_letter_table);
}

Task::End Task::run(const std::stop_token& stop) {
    const milliseconds period = std::min(settings_.takeover_period / 8, longest_tick);
    std::optional<End> end;
    while (!end && !stop.stop_requested()) {
        try {
            end = tick();
        } catch (const Error& error) {
            if (error.code() == ErrorCode::input) {
                shut_down();
                throw;
            }
            back_off(error.failure().message);
        }
        const auto until_retry = std::chrono::ceil<milliseconds>(next_try_ - Clock::now());
        if (!end) notifier_.wait(until_retry.count() > 0 ? std::min(until_retry, period) : period, stop);
    }
    shut_down();
    return end.value_or(End::asked);
}

std::optional<Task::End> Task::tick() {
    reap();
    if (has_committed_.exchange(false) || (!streams_.empty() && Clock::now() - next_try_ > calm_period)) {
        failures_ = 0;
        trouble_.clear();
    }
    const TopicWatch::Snapshot snapshot = watch_.snapshot();
    const Membership::Assignment assignment = membership_.beat(snapshot.trouble.empty() ? trouble_ : snapshot.trouble);
    if (!assignment.is_current) return End::changed;
    const bool can_begin =
        snapshot.facts && (assignment.topic_id || settings_.start != Start::group || snapshot.of_group);
    if (host_->impatient && !can_begin && !snapshot.trouble.empty() && Clock::now() - began_ > first_contact_limit)
        throw Error(ErrorCode::input, snapshot.trouble);
    warn(snapshot.trouble);
    warn(snapshot.mirror_trouble);
    if (!snapshot.facts) return std::nullopt;
    const std::optional<Group> partitions = register_partitions(assignment, snapshot);
    if (!partitions) return std::nullopt;

    const std::size_t connections = settings_.parallel > 0
                                        ? settings_.parallel
                                        : std::clamp<std::size_t>(std::thread::hardware_concurrency(), 2, 4);
    publish(assignment, snapshot);
    const bool sees_all = std::cmp_greater_equal(snapshot.ends.size(), snapshot.facts->partitions);
    if (host_->until_idle && sees_all && limits_.empty() && !search_ &&
        is_caught_up(assignment, shown_, *partitions, snapshot))
        return End::idle;
    arrange(assignment,
            share_of(assignment, stats_->paused ? Group() : *partitions, static_cast<std::size_t>(definition_.id),
                     connections),
            *snapshot.facts);
    return std::nullopt;
}

std::optional<Group> Task::register_partitions(const Membership::Assignment& assignment,
                                               const TopicWatch::Snapshot& snapshot) {
    const TopicFacts topic = snapshot.facts.value_or(TopicFacts());
    const std::string known_id = assignment.topic_id.value_or("");
    if (!known_id.empty() && known_id != topic.id) {
        fall_asleep({.fault = {error_class::new_topic,
                               fmt::format("its id was {} and is {}, so the stored offsets mean nothing; SKIP reads it "
                                           "from its beginning",
                                           known_id, topic.id)}},
                    0);
        return std::nullopt;
    }
    Group partitions;
    Offsets starts;
    for (std::int32_t partition = 0; partition < topic.partitions; ++partition) {
        if (!settings_.partitions.empty() && std::ranges::count(settings_.partitions, partition) == 0) continue;
        partitions.push_back(partition);
        if (!assignment.partitions.contains(partition)) starts[partition] = -1;
    }
    if (const auto last = std::ranges::max_element(settings_.partitions);
        last != settings_.partitions.end() && *last >= topic.partitions) {
        throw Error(ErrorCode::input, fmt::format("the topic {} has no partition {}", definition_.topic, *last));
    }
    if (starts.empty() && assignment.topic_id == topic.id) {
        search_.reset();
        barriers_passed_ = 0;
        limits_.clear();
        return partitions;
    }
    if (!starts.empty() && partitions.size() > 1 && (assignment.topic_id || settings_.start == Start::oldest)) {
        const std::optional<std::int32_t> count = plan_limits(assignment, snapshot, partitions);
        if (!count) return Group();
        std::erase_if(starts, [&](const auto& start) { return start.first >= *count; });
        std::erase_if(partitions, [&](std::int32_t partition) { return !assignment.partitions.contains(partition); });
        if (starts.empty()) return partitions;
    }
    // Partitions that are added later begin at their oldest message.
    if (!assignment.topic_id && settings_.start != Start::oldest) {
        if (!snapshot.trouble.empty() || snapshot.ends.size() < static_cast<std::size_t>(topic.partitions))
            return std::nullopt;
        for (auto& [partition, start] : starts) start = offset_in(snapshot.of_group.value_or(snapshot.ends), partition);
    }
    membership_.register_partitions(topic.id, starts);
    notifier_.notify();
    return std::nullopt;
}

/// A partition that the database lacks marks a consumer as being in this state, also for a later run.
std::optional<std::int32_t> Task::plan_limits(const Membership::Assignment& assignment,
                                              const TopicWatch::Snapshot& snapshot, const Group& partitions) {
    const std::int32_t count = snapshot.facts.value_or(TopicFacts()).partitions;
    const auto next_in = [&](std::int32_t partition) {
        const auto known = assignment.partitions.find(partition);
        return std::max(known != assignment.partitions.end() ? known->second.next_offset : -1,
                        offset_in(snapshot.oldest, partition));
    };
    if (std::cmp_less(snapshot.ends.size(), count)) return std::nullopt;
    if (!search_ || search_->ends().size() != snapshot.ends.size()) {
        Offsets from;
        for (const std::int32_t partition : partitions) from[partition] = next_in(partition);
        search_.emplace(context_.address, std::move(from), snapshot.ends, !assignment.partitions.empty());
    }
    if (!search_->advance(search_time)) {
        notifier_.notify();
        return std::nullopt;
    }
    const Offsets& barrier = search_->barrier();
    const bool has_barrier = search_->has_barrier(barriers_passed_);
    limits_ = has_barrier ? barrier : Offsets();
    // Without one, the old partitions go first, for the sake of messages that have no key.
    for (const auto& [partition, state] : assignment.partitions) {
        if (std::ranges::count(partitions, partition) > 0)
            limits_.try_emplace(partition, has_barrier ? 0 : offset_in(search_->ends(), partition));
    }
    if (std::ranges::any_of(limits_, [&](const auto& limit) { return next_in(limit.first) < limit.second; }))
        return limits_.rbegin()->first + 1;
    if (!has_barrier) return count;
    ++barriers_passed_;
    search_.reset();
    notifier_.notify();
    return std::nullopt;
}

void Task::reap() {
    for (auto stream = streams_.begin(); stream != streams_.end();) {
        const Stream::Ending* ending = stream->ending();
        if (ending == nullptr) {
            ++stream;
            continue;
        }
        if (ending->failed_message) fall_asleep(*ending->failed_message, stream->lease().epoch);
        if (!ending->trouble.empty()) back_off(ending->trouble);
        stream = streams_.erase(stream);
        stats_->streams = streams_.size();
    }
}

void Task::let_go(const Membership::Assignment& assignment, const std::vector<Group>& groups) {
    std::set<std::int32_t> kept;
    for (const Group& group : groups) kept.insert(group.begin(), group.end());
    for (const Stream& stream : streams_)
        kept.insert(stream.lease().partitions.begin(), stream.lease().partitions.end());
    Group spare;
    for (const auto& [number, partition] : assignment.partitions) {
        if (partition.is_own && !kept.contains(number)) spare.push_back(number);
    }
    if (!spare.empty()) membership_.release(spare);
}

void Task::arrange(const Membership::Assignment& assignment, const std::vector<Group>& groups,
                   const TopicFacts& topic) {
    for (Stream& stream : streams_) {
        const Lease& lease = stream.lease();
        const bool wanted = std::ranges::count(groups, lease.partitions) > 0 &&
                            std::ranges::all_of(lease.partitions, [&](std::int32_t partition) {
                                return assignment.partitions.at(partition).epoch == lease.epoch;
                            });
        const bool outgrown = stream.topic().partitions != topic.partitions;
        if (!wanted || outgrown || stream.limits() != limits_ || stream.is_draining()) stream.drain();
    }
    let_go(assignment, groups);
    if (Clock::now() < next_try_) return;
    for (const Group& group : groups) {
        const auto is_in_the_way = [&](const Stream& stream) {
            return std::ranges::find_first_of(stream.lease().partitions, group) != stream.lease().partitions.end();
        };
        if (std::ranges::any_of(streams_, is_in_the_way)) continue;
        if (Lease lease = membership_.claim(assignment, group); !lease.partitions.empty())
            streams_.emplace_back(context_, std::move(lease), topic, limits_);
        stats_->streams = streams_.size();
    }
    if (std::exchange(announced_, groups) == groups) return;
    std::map<std::int32_t, std::string> places;
    for (const Group& group : groups) {
        for (const std::int32_t partition : group) {
            const std::int64_t next = assignment.partitions.at(partition).next_offset;
            places[partition] = next < 0 ? fmt::format("{} from its oldest message", partition)
                                         : fmt::format("{} from offset {}", partition, next);
        }
    }
    context_.log(LogLevel::info,
                 places.empty() ? "reading no partition"
                                : fmt::format("reading partition {}", fmt::join(places | std::views::values, ", ")));
}

void Task::mirror(const Membership::Assignment& assignment) {
    Offsets offsets;
    for (const auto& [number, partition] : assignment.partitions) {
        if (partition.next_offset >= 0) offsets[number] = partition.next_offset;
    }
    watch_.mirror(std::move(offsets));
}

void Task::publish(const Membership::Assignment& assignment, const TopicWatch::Snapshot& snapshot) {
    mirror(assignment);
    std::vector<Gauge> gauges;
    for (const auto& [number, partition] : assignment.partitions) {
        if (partition.is_taken) continue;
        gauges.push_back({number, offset_in(snapshot.oldest, number), offset_in(snapshot.ends, number)});
        for (const Stream& stream : streams_) stream.uncommitted().measure(gauges.back());
    }
    if (gauges != shown_) membership_.show(gauges);
    shown_ = std::move(gauges);
}

void Task::fall_asleep(const MessageFailure& failed_message, std::int64_t epoch) {
    membership_.fall_asleep(failed_message, describe(failed_message, definition_.topic), epoch);
    notifier_.notify();
}

void Task::back_off(const std::string& trouble) {
    warn(trouble);
    trouble_ = trouble;
    const headrace::Backoff backoff{.first = milliseconds(100),
                                    .longest = std::min(milliseconds(3200), settings_.takeover_period / 4)};
    next_try_ = Clock::now() + backoff.delay(failures_);
    ++failures_;
}

void Task::warn(const std::string& trouble) {
    std::erase_if(warned_, [](const auto& entry) { return Clock::now() - entry.second > warning_period; });
    // librdkafka's words differ from one try to the next only after this point.
    const std::string gist = trouble.substr(0, trouble.find(" (after "));
    if (!trouble.empty() && warned_.try_emplace(gist, Clock::now()).second)
        context_.log(LogLevel::warning, trouble + "; trying again");
}

void Task::shut_down() {
    for (bool running = true; running;) {
        for (Stream& stream : streams_) stream.drain();
        running = std::ranges::any_of(streams_, [](const Stream& stream) { return stream.ending() == nullptr; });
        if (running) notifier_.wait(longest_tick);
    }
    try {
        reap();
        const Membership::Assignment assignment = membership_.beat({});
        if (const TopicWatch::Snapshot snapshot = watch_.snapshot();
            snapshot.facts && assignment.topic_id == snapshot.facts->id)
            publish(assignment, snapshot);
        membership_.leave();
    } catch (const Error& error) {
        context_.log(LogLevel::warning, "could not sign off: " + error.failure().message);
    }
    stats_->streams = 0;
    watch_.finish();
    if (const std::string trouble = watch_.snapshot().mirror_trouble; !trouble.empty())
        context_.log(LogLevel::warning, trouble);
}

}  // namespace kafka
