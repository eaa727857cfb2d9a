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

Stream::Stream(const TaskContext& context, Lease lease, TopicFacts topic, Offsets limits)
    : context_(&context),
      lease_(std::move(lease)),
      topic_(std::move(topic)),
      limits_(std::move(limits)),
      thread_([this](const std::stop_token& cancel) {
          try {
              ending_ = run(cancel);
          } catch (const Error& error) {
              if (error.code() != ErrorCode::cancelled) ending_.trouble = error.failure().message;
          } catch (const std::exception& error) {
              ending_.trouble = error.what();
          }
          reader_.reset();
          ended_ = true;
          context_->on_end();
      }) {}

void Stream::drain() {
    if (drain_.request_stop()) drain_began_ = Clock::now();
    if (Clock::now() - drain_began_ > drain_patience) thread_.request_stop();
}

Stream::Ending Stream::run(const std::stop_token& cancel) {
    while (!drain_.stop_requested()) {
        const std::vector<Position> positions = context_->membership->positions(lease_);
        if (positions.size() != lease_.partitions.size()) break;
        uncommitted_.rewind(positions);
        if (!reader_) {
            std::vector<ReadPosition> places;
            for (const Position& position : positions) places.push_back(position.place);
            reader_.emplace(context_->address, *context_->settings, places, limits_);
        }
        if (const auto& halt = reader_->halt(); halt && !uncommitted_.has_waiting()) return explain(*halt);

        OffsetStore offset_store({lease_, context_->definition->name, context_->address.topic,
                                  context_->dead_letter_table, context_->settings},
                                 positions);
        try {
            run_graph(offset_store, positions, cancel);
        } catch (const Error& error) {
            if (error.may_pass() || error.code() == ErrorCode::cancelled) throw;
            if (std::optional<MessageFailure> failed_message = judge(error, offset_store))
                return {.failed_message = std::move(failed_message)};
        }
    }
    return {};
}

void Stream::check_topic(Clock::time_point since) const {
    const TopicFacts now = context_->watch->facts_since(since);
    if (now.id != topic_.id) throw Error(ErrorCode::transient, "the topic has been re-created");
    // What has been read may then be newer than what waits for the same keys in other partitions.
    if (now.partitions > topic_.partitions) throw Error(ErrorCode::transient, "the topic has gained partitions");
}

void Stream::run_graph(OffsetStore& offset_store, std::span<const Position> positions, const std::stop_token& cancel) {
    const Settings& settings = *context_->settings;
    headrace::PostgresOptions options = context_->postgres;
    options.hooks.after_begin = [&](headrace::Database& transaction) { offset_store.begin(transaction); };
    options.store_positions = [&](headrace::Database& transaction, std::span<const headrace::Checkpoint> checkpoints) {
        // In a new topic of the same name, the old offsets may be valid too.
        check_topic(last_read_);
        offset_store.write(transaction, checkpoints);
    };
    Decoding decoding{.settings = &settings,
                      .catalog = context_->catalog,
                      .one_partition = topic_.partitions == 1,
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
        .from(std::make_shared<TopicSource>(
            TopicSource::Parts{&*reader_, &uncommitted_, &sizer_, &settings, drain_.get_token(), &last_read_,
                               [&] { context_->on_commit(offset_store.take_counts()); }}))
        .then([&] { return decoder(decoding); })
        .to(decoding.sink, job);
    headrace::Run run = graph.start();
    const std::stop_callback on_cancel(cancel, [&] { run.cancel(); });
    run.wait();
}

std::optional<MessageFailure> Stream::judge(const Error& error, const OffsetStore& offset_store) {
    const std::deque<MessageRun> pieces = uncommitted_.in_flight();
    const BatchSizer::Failure failure = locate(error, pieces, !context_->settings->has_plain_rows());
    if (failure.uncommitted == 0) throw error;  // NOLINT(*-throw-by-value-catch-by-reference)
    if (!sizer_.is_reaching()) suspect_ = locate_failure(error, pieces, offset_store.last_tables());
    if (!sizer_.failed(failure)) return std::nullopt;

    check_topic(last_read_);
    MessageFailure failed_message = std::exchange(suspect_, std::nullopt).value_or(MessageFailure());
    if (dead_letter_ && dead_letter_->partition == failed_message.partition &&
        dead_letter_->offset == failed_message.offset)
        failed_message.fault = {error_class::database,
                                "the dead letter cannot be stored: " + failed_message.fault.reason};
    if (context_->dead_letter_table.empty() || failed_message.fault.error_class == error_class::database)
        return failed_message;
    dead_letter_ = std::move(failed_message);
    return std::nullopt;
}

Stream::Ending Stream::explain(const Reader::Halt& halt) const {
    check_topic(Clock::now());
    const auto [partition, next, leader_epoch] = halt.place;
    if (!halt.out_of_range || next < 0)
        return {.trouble = fmt::format("cannot read partition {}: {}", partition, halt.reason)};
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
            "Kafka no longer has the messages before this offset as they were read; the partition was cut back to {}, "
            "and now ends at {}",
            std::min({parting, next, end}), end);
    }
    return {.failed_message = std::move(failed_message)};
}

}  // namespace kafka
