#include "kafka/running/stream.hpp"

#include <fmt/format.h>

#include <headrace/kafka/decoding.hpp>
#include "kafka/running/failure_location.hpp"
#include "kafka/running/topic_source.hpp"

namespace kafka {
namespace {

using headrace::Error;
using headrace::ErrorCode;

constexpr std::chrono::seconds drain_patience{3};

}  // namespace

Stream::Stream(const TaskContext& context, Lease lease, Plan plan)
    : context_(&context),
      lease_(std::move(lease)),
      plan_(std::move(plan)),
      thread_([this](const std::stop_token& cancel) {
          try {
              ending_ = run(cancel);
          } catch (const Error& error) {
              if (error.code() != ErrorCode::cancelled && !is_outdated_) ending_.trouble = error.failure().message;
          } catch (const std::exception& error) {
              ending_.trouble = error.what();
          }
          if (const std::scoped_lock lock(waits_mutex_); waits_) waits_.reset();
          reader_.reset();
          ended_ = true;
          context_->on_end();
      }) {}

void Stream::drain() {
    if (drain_.request_stop()) drain_began_ = Clock::now();
    if (Clock::now() - drain_began_ > drain_patience) thread_.request_stop();
}

std::string Stream::trouble() const {
    const std::scoped_lock lock(waits_mutex_);
    return waits_ ? waits_->trouble() : "";
}

void Stream::start_reading(std::span<const Position> positions) {
    std::vector<ReadPosition> places;
    for (const Position& position : positions) places.push_back(position.place);
    const Settings& settings = *context_->settings;
    if (!plan_.is_ordered) {
        reader_ = std::make_unique<Reader>(context_->address, settings, places, plan_.limits);
        return;
    }
    auto merging = std::make_unique<MergingReader>(context_->address, settings, places, context_->registry, [this] {
        // A table's first change makes its topic, and may be what others wait for.
        check_topics(Clock::now(), true);
        return context_->watch->client().ends(lease_.partitions);
    });
    merging_ = merging.get();
    reader_ = std::move(merging);
    const std::scoped_lock lock(waits_mutex_);
    waits_.emplace(*merging_, settings.parent_wait, context_->until_idle);
}

Stream::Ending Stream::run(const std::stop_token& cancel) {
    while (!drain_.stop_requested()) {
        const std::vector<Position> positions = context_->membership->positions(lease_);
        if (positions.size() != lease_.partitions.size()) break;
        uncommitted_.rewind(positions);
        if (!reader_) start_reading(positions);
        // A partition may have been held since these were merged.
        if (merging_ != nullptr && !sizer_.is_searching() && !sizer_.is_reaching())
            merging_->take_back(uncommitted_.take_waiting());
        if (const auto& halt = reader_->halt(); halt && !uncommitted_.has_waiting()) return explain(*halt);

        OffsetStore offset_store({lease_, context_->definition->name, context_->dead_letter_table, context_->settings},
                                 positions);
        try {
            run_graph(offset_store, positions, cancel);
        } catch (const Error& error) {
            if (error.code() == ErrorCode::cancelled) throw;
            if (!error.may_pass()) {
                if (std::optional<MessageFailure> failed_message = judge(error, offset_store))
                    return {.failed_message = std::move(failed_message)};
                continue;
            }
            try {
                if (context_->catalog->alter_tables()) continue;
            } catch (const Error& refusal) {
                if (refusal.may_pass()) throw;
                return {.failed_message = {
                            {{error_class::database, error.failure().message + ", but " + refusal.failure().message}}}};
            }
            throw;
        }
    }
    return {};
}

/// If a topic has gained partitions, what has been read may be newer than what waits for the same keys in the others.
void Stream::check_topics(Clock::time_point since, bool with_new_ones) {
    Topics now = context_->watch->topics_since(since, with_new_ones);
    if (!plan_.is_ordered) std::erase_if(now, [&](const auto& topic) { return !plan_.topics.contains(topic.first); });
    if (now == plan_.topics) return;
    is_outdated_ = true;
    throw Error(ErrorCode::transient, "the topics have changed");
}

void Stream::run_graph(OffsetStore& offset_store, std::span<const Position> positions, const std::stop_token& cancel) {
    const Settings& settings = *context_->settings;
    headrace::PostgresOptions options = context_->postgres;
    options.hooks.after_begin = [&](headrace::Database& transaction) { offset_store.begin(transaction); };
    options.store_positions = [&](headrace::Database& transaction, std::span<const headrace::Checkpoint> checkpoints) {
        // In a new topic of the same name, the old offsets may be valid too.
        check_topics(last_read_);
        offset_store.write(transaction, checkpoints);
    };
    Decoding decoding{.settings = &settings,
                      .catalog = context_->catalog,
                      .registry = context_->registry,
                      .topics = plan_.topics,
                      .sets_aside = !settings.dead_letter_table.empty(),
                      .dead_letter = dead_letter_,
                      .sink = headrace::postgres(std::move(options)),
                      .on_note = [&](Note note) { offset_store.add(std::move(note)); }};
    for (const Position& position : positions) decoding.memories[position.place.partition] = position.memory;
    headrace::JobOptions job{.parallel = 1, .retry_count = 0};
    if (!sizer_.is_searching()) {
        job.commit_every = settings.batch_size;
        job.commit_interval = settings.max_latency;
    }

    headrace::Graph graph({.log = context_->log});
    graph
        .from(std::make_shared<TopicSource>(TopicSource::Parts{
            reader_.get(), waits_ ? &*waits_ : nullptr, &offset_store, &uncommitted_, &sizer_, &settings,
            drain_.get_token(), &last_read_, [&] { context_->on_commit(offset_store.take_counts()); }}))
        .then([&] { return decoder(decoding); })
        .to(decoding.sink, job);
    headrace::Run run = graph.start();
    const std::stop_callback on_cancel(cancel, [&] { run.cancel(); });
    run.wait();
}

std::optional<MessageFailure> Stream::judge(const Error& error, const OffsetStore& offset_store) {
    const std::deque<MessageRun> pieces = uncommitted_.in_flight();
    const std::uint64_t first_line = uncommitted_.first_line();
    BatchSizer::Failure failure = locate(error, pieces, first_line, !context_->settings->has_plain_rows());
    if (failure.uncommitted == 0) {
        if (error.code() != ErrorCode::input) throw error;  // NOLINT(*-throw-by-value-catch-by-reference)
        return MessageFailure{{error_class::settings, error.failure().message}};
    }
    const Delivery first =
        std::ranges::find_if(pieces, [](const MessageRun& run) { return run.size() > 0; })->message(0);
    const bool may_wait = merging_ != nullptr && breaks_foreign_key(error);
    if (!sizer_.is_reaching()) {
        suspect_ = locate_failure(error, pieces, offset_store.last_tables());
        suspect_may_wait_ = may_wait;
    }
    bool is_to_blame = false;
    if (may_wait && !sizer_.is_reaching()) {
        // In the log, the rest of a transaction may mend it. A snapshot's table mostly fails from its first row on.
        failure.mendable = merging_->position(first).basis == SourcePosition::Basis::log;
        if (!failure.mendable && !failure.named && !sizer_.is_searching()) failure.named = 0;
        is_to_blame = !failure.mendable && error.failure().reject && failure.named == 0;
    } else if (may_wait) {
        failure.mendable = true;
    }
    if (!is_to_blame && !sizer_.failed(failure)) return std::nullopt;

    check_topics(last_read_);
    if (suspect_may_wait_ && waits_.value().hold(suspect_.value(), first, first_line)) {
        sizer_ = {};
        return std::nullopt;
    }
    MessageFailure failed_message = std::exchange(suspect_, std::nullopt).value_or(MessageFailure());
    if (dead_letter_ && dead_letter_->partition == failed_message.partition &&
        dead_letter_->offset == failed_message.offset)
        failed_message.fault = {error_class::database,
                                "the dead letter cannot be stored: " + failed_message.fault.reason};
    const std::string_view fault = failed_message.fault.error_class;
    if (context_->dead_letter_table.empty() || fault == error_class::database || fault == error_class::settings)
        return failed_message;
    dead_letter_ = std::move(failed_message);
    return std::nullopt;
}

Stream::Ending Stream::explain(const MessageReader::Halt& halt) {
    check_topics(Clock::now());
    const auto& [partition, next, leader_epoch] = halt.place;
    if (!halt.out_of_range || next < 0)
        return {.trouble =
                    fmt::format("cannot read partition {} of {}: {}", partition.number, partition.topic, halt.reason)};
    const std::int64_t oldest = context_->watch->client().oldest({&partition, 1}).at(partition);
    const std::int64_t end = context_->watch->client().ends({&partition, 1}).at(partition);
    MessageFailure failed_message{.fault = {error_class::lost_offsets}, .partition = partition, .offset = next};
    // librdkafka gives the offset at which the logs part only in its message.
    constexpr std::string_view mark = "broker end offset is ";
    const std::size_t at = halt.reason.find(mark);
    const std::int64_t parting = at != std::string::npos ? std::stoll(halt.reason.substr(at + mark.size())) : next;
    failed_message.skip_to = std::clamp(std::min(parting, next), oldest, end);
    if (next < oldest) {
        failed_message.fault.reason =
            fmt::format("Kafka has deleted the offsets {} to {} before they were read", next, oldest - 1);
    } else {
        failed_message.fault.reason = fmt::format(
            "Kafka has lost or replaced messages that were already read; the partition was cut back to {}, "
            "and now ends at {}",
            std::min({parting, next, end}), end);
    }
    return {.failed_message = std::move(failed_message)};
}

}  // namespace kafka
