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
constexpr seconds first_contact_limit{10};
constexpr seconds warning_period{60};
/// Longer than that, and the trouble was not of the same making.
constexpr seconds calm_period{10};

headrace::DatabaseOptions database_of(const Host& host, const Settings& settings) {
    return {.db = host.db, .timeout = std::max<milliseconds>(settings.takeover_period / 2, seconds(5))};
}

/// An offset beyond the end that no stream here has read up to is a loss, which a stream will report.
bool is_caught_up(const Membership::Assignment& assignment, const std::vector<Gauge>& gauges, const Group& partitions,
                  const TopicWatch::Snapshot& snapshot) {
    return snapshot.trouble.empty() && !partitions.empty() &&
           std::ranges::all_of(partitions, [&](const Partition& partition) {
               const std::int64_t end = offset_in(snapshot.ends, partition);
               const Membership::Holding& held = assignment.partitions.at(partition);
               const auto gauge = std::ranges::find(gauges, partition, &Gauge::partition);
               const bool is_read = gauge == gauges.end() || gauge->next_to_read >= held.next_offset;
               return end >= 0 && (held.next_offset == end || (held.next_offset > end && is_read));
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
          .registry = schema_registry(settings_, host.properties.of(definition_.name)),
          .until_idle = host.until_idle,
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
      tables_(database_of(host, settings_)),
      watch_(context_.address, definition_.topics, settings_.start == Start::group, [this] { notifier_.notify(); }) {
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
            stats_->change_view([&](ConsumerStats::View& view) { view.trouble = trouble_; });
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
    const std::string trouble = trouble_in(snapshot);
    const Membership::Assignment assignment = membership_.beat(trouble);
    if (!assignment.is_current) return End::changed;
    stats_->change_view([&](ConsumerStats::View& view) { view.trouble = trouble; });
    // A pattern may wait for its first topic, unless the run is to end.
    const bool lacks_topic = !snapshot.missing.empty() && (host_->until_idle || !definition_.topics.names().empty());
    has_had_all_topics_ |= snapshot.topics && !lacks_topic && assignment.has_begun;
    if (host_->impatient && !has_had_all_topics_ && !trouble.empty() && Clock::now() - began_ > first_contact_limit)
        throw Error(ErrorCode::input, trouble);
    if (trouble != trouble_) warn(trouble);
    warn(snapshot.mirror_trouble);
    if (!snapshot.topics) return std::nullopt;

    const bool is_ordered = needs_order(assignment);
    const std::optional<Survey> found = survey(assignment, snapshot, is_ordered);
    if (!found) return std::nullopt;
    if (found->is_searching) notifier_.notify();
    // The setting start_from holds for all the topics that exist at the beginning, so those are registered together.
    if (!assignment.has_begun && settings_.start != Start::oldest && found->is_partial) return std::nullopt;
    if (!found->unregistered.empty() || !assignment.has_begun) {
        membership_.register_partitions(found->unregistered, found->starts);
        notifier_.notify();
        return std::nullopt;
    }
    publish(assignment, snapshot);
    if (host_->until_idle && !found->is_partial && snapshot.missing.empty() && growing_.empty() &&
        is_caught_up(assignment, shown_, found->readable, snapshot))
        return End::idle;
    // Each further topic would start the streams anew.
    if (found->is_partial && (is_ordered || (streams_.empty() && Clock::now() - began_ < calm_period)))
        return std::nullopt;
    arrange(assignment, share(assignment, found->readable, is_ordered), {*snapshot.topics, found->limits, is_ordered});
    return std::nullopt;
}

std::string Task::trouble_in(const TopicWatch::Snapshot& snapshot) const {
    for (const std::string* trouble : {&snapshot.trouble, &snapshot.missing, &trouble_}) {
        if (!trouble->empty()) return *trouble;
    }
    for (const Stream& stream : streams_) {
        if (std::string trouble = stream.trouble(); !trouble.empty()) return trouble;
    }
    return {};
}

bool Task::needs_order(const Membership::Assignment& assignment) const {
    if (settings_.order != Order::automatic) return settings_.order == Order::source;
    const bool has_one_table = !settings_.target.empty() && settings_.tables.empty();
    return assignment.has_foreign_keys && !definition_.topics.is_one_topic() && !has_one_table;
}

std::vector<Group> Task::share(const Membership::Assignment& assignment, const Group& partitions,
                               bool is_ordered) const {
    if (stats_->paused) return {};
    const auto consumer = static_cast<std::size_t>(definition_.id);
    if (is_ordered) return all_or_none(assignment, partitions, consumer);
    // In an MPP database, changes lock their whole table.
    const std::size_t usual =
        membership_.is_mpp() ? 1 : std::clamp<std::size_t>(std::thread::hardware_concurrency(), 2, 4);
    return share_of(assignment, partitions, consumer, settings_.parallel > 0 ? settings_.parallel : usual);
}

std::optional<Task::Survey> Task::survey(const Membership::Assignment& assignment, const TopicWatch::Snapshot& snapshot,
                                         bool is_ordered) {
    Survey found;
    for (const auto& [topic, facts] : snapshot.topics.value()) {
        const auto known = assignment.topic_ids.find(topic);
        if (known != assignment.topic_ids.end() && !known->second.empty() && known->second != facts.id) {
            fall_asleep(
                {.fault =
                     {error_class::new_topic,
                      fmt::format(
                          "the topic's id has changed from {} to {}, so the stored offsets no longer apply; SKIP reads "
                          "it from its beginning",
                          known->second, facts.id)},
                 .partition = {topic}},
                0);
            return std::nullopt;
        }
        survey_topic(topic, assignment, snapshot, is_ordered, found);
    }
    std::erase_if(growing_, [&](const auto& entry) { return !snapshot.topics->contains(entry.first); });
    return found;
}

void Task::survey_topic(const std::string& topic, const Membership::Assignment& assignment,
                        const TopicWatch::Snapshot& snapshot, bool is_ordered, Survey& survey) {
    const TopicFacts& facts = snapshot.topics.value().at(topic);
    Group partitions = chosen_partitions(settings_, topic, facts);
    Group missing = partitions;
    std::erase_if(missing, [&](const Partition& partition) { return assignment.partitions.contains(partition); });
    const auto known = assignment.topic_ids.find(topic);
    const bool is_known = known != assignment.topic_ids.end();
    // Partitions and topics that appear later begin at their oldest message, unless the group has got further.
    const Start start =
        is_known || (assignment.has_begun && settings_.start == Start::newest) ? Start::oldest : settings_.start;
    const bool may_have_grown = !missing.empty() && partitions.size() > 1 && start == Start::oldest && !is_ordered;
    if (!may_have_grown) growing_.erase(topic);
    if ((may_have_grown || (!missing.empty() && start != Start::oldest)) &&
        !snapshot.ends.contains({topic, facts.partitions - 1})) {
        survey.is_partial = true;
        return;
    }

    if (may_have_grown) {
        // One search at a time keeps the tick short.
        const std::optional<std::int32_t> count =
            survey.is_searching ? std::nullopt
                                : growing_[topic].plan(context_.address, assignment, snapshot, partitions);
        if (!count) {
            survey.is_partial = survey.is_searching = true;
            return;
        }
        std::erase_if(missing, [&](const Partition& partition) { return partition.number >= *count; });
        std::erase_if(partitions,
                      [&](const Partition& partition) { return !assignment.partitions.contains(partition); });
        survey.limits.insert(growing_[topic].limits().begin(), growing_[topic].limits().end());
    }
    for (const Partition& partition : missing) {
        survey.starts[partition] =
            start == Start::oldest ? -1
                                   : offset_in(start == Start::group ? snapshot.of_group : snapshot.ends, partition);
    }
    if (!missing.empty() || !is_known || known->second != facts.id) survey.unregistered[topic] = facts;
    survey.readable.insert(survey.readable.end(), partitions.begin(), partitions.end());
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
    std::set<Partition> kept;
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
                   const Stream::Plan& whole) {
    const auto plan_for = [&](const Group& group) {
        Stream::Plan plan{.is_ordered = whole.is_ordered};
        for (const Partition& partition : group) {
            if (whole.topics.contains(partition.topic)) plan.topics[partition.topic] = whole.topics.at(partition.topic);
            if (whole.limits.contains(partition)) plan.limits[partition] = whole.limits.at(partition);
        }
        return plan;
    };
    for (Stream& stream : streams_) {
        const Lease& lease = stream.lease();
        const bool wanted = std::ranges::count(groups, lease.partitions) > 0 &&
                            std::ranges::all_of(lease.partitions, [&](const Partition& partition) {
                                return assignment.partitions.at(partition).epoch == lease.epoch;
                            });
        if (!wanted || stream.plan() != plan_for(lease.partitions) || stream.is_draining()) stream.drain();
    }
    let_go(assignment, groups);
    if (Clock::now() < next_try_) return;
    for (const Group& group : groups) {
        const auto is_in_the_way = [&](const Stream& stream) {
            return std::ranges::any_of(stream.lease().partitions,
                                       [&](const Partition& held) { return std::ranges::binary_search(group, held); });
        };
        if (std::ranges::any_of(streams_, is_in_the_way)) continue;
        Lease lease = membership_.claim(assignment, group);
        if (whole.is_ordered ? lease.partitions != group : lease.partitions.empty()) continue;
        Stream::Plan plan = plan_for(lease.partitions);
        streams_.emplace_back(context_, std::move(lease), std::move(plan));
        stats_->streams = streams_.size();
    }
    if (std::exchange(announced_, groups) != groups) announce(assignment, groups, whole.is_ordered);
}

void Task::announce(const Membership::Assignment& assignment, const std::vector<Group>& groups, bool is_ordered) {
    std::map<Partition, std::string> places;
    std::set<std::string> topics;
    for (const Group& group : groups) {
        for (const Partition& partition : group) {
            const std::int64_t next = assignment.partitions.at(partition).next_offset;
            places[partition] = next < 0 ? fmt::format("{} from its oldest message", partition.number)
                                         : fmt::format("{} from offset {}", partition.number, next);
            topics.insert(partition.topic);
        }
    }
    std::string text = fmt::format("reading partition {}", fmt::join(places | std::views::values, ", "));
    if (!definition_.topics.is_one_topic())
        text = fmt::format("reading {} partitions of {} topics", places.size(), topics.size());
    context_.log(LogLevel::info,
                 places.empty() ? "reading no partition" : text + (is_ordered ? ", in the source's order" : ""));
}

void Task::publish(const Membership::Assignment& assignment, const TopicWatch::Snapshot& snapshot) {
    Offsets committed;
    std::set<std::string> topics;
    std::vector<Gauge> gauges;
    std::vector<ConsumerStats::View::Progress> progress;
    for (const auto& [partition, held] : assignment.partitions) {
        const auto facts = snapshot.topics.value().find(partition.topic);
        const auto id = assignment.topic_ids.find(partition.topic);
        // One that is named stays in the view while it is missing, with the reason.
        if (std::ranges::binary_search(definition_.topics.names(), partition.topic)) topics.insert(partition.topic);
        if (facts == snapshot.topics->end() || id == assignment.topic_ids.end()) continue;
        topics.insert(partition.topic);
        if (id->second != facts->second.id) continue;
        Gauge gauge{partition, offset_in(snapshot.oldest, partition), offset_in(snapshot.ends, partition)};
        const std::int64_t next = held.next_offset >= 0 ? held.next_offset : gauge.oldest;
        progress.push_back({partition, next, gauge.end < 0 ? -1 : std::max<std::int64_t>(gauge.end - next, 0)});
        if (held.next_offset >= 0) committed[partition] = held.next_offset;
        if (held.is_taken) continue;
        for (const Stream& stream : streams_) stream.uncommitted().measure(gauge);
        gauges.push_back(std::move(gauge));
    }
    watch_.mirror(std::move(committed));
    stats_->change_view([&](ConsumerStats::View& view) { view.partitions = std::move(progress); });
    std::erase_if(topics, [&](const std::string& topic) { return !assignment.topic_ids.contains(topic); });
    if (topics != assignment.topics_shown) membership_.show_topics(topics);

    std::vector<Gauge> changed;
    std::ranges::set_difference(gauges, shown_, std::back_inserter(changed));
    if (!changed.empty()) membership_.show(changed);
    shown_ = std::move(gauges);
}

void Task::fall_asleep(const MessageFailure& failed_message, std::int64_t epoch) {
    membership_.fall_asleep(failed_message, epoch);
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
        if (const TopicWatch::Snapshot snapshot = watch_.snapshot(); snapshot.topics && !assignment.partitions.empty())
            publish(assignment, snapshot);
        membership_.leave();
    } catch (const Error& error) {
        context_.log(LogLevel::warning, "could not release this worker's partitions: " + error.failure().message);
    }
    stats_->streams = 0;
    watch_.finish();
    if (const std::string trouble = watch_.snapshot().mirror_trouble; !trouble.empty())
        context_.log(LogLevel::warning, trouble);
}

}  // namespace kafka
