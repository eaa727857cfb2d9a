#include "kafka/running/stream.hpp"

#include <fmt/format.h>

#include "kafka/decoding/decoder.hpp"
#include "kafka/running/blame.hpp"
#include "kafka/running/topic_source.hpp"

namespace kafka {
namespace {

using headrace::Error;
using headrace::ErrorCode;

constexpr std::chrono::seconds drain_patience{3};

}  // namespace

Stream::Stream(const Surroundings& surroundings, Lease lease, TopicFacts topic, Offsets limits)
    : around_(&surroundings),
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
          around_->on_end();
      }) {}

void Stream::drain() {
    if (drain_.request_stop()) drain_began_ = Clock::now();
    if (Clock::now() - drain_began_ > drain_patience) thread_.request_stop();
}

Stream::Ending Stream::run(const std::stop_token& cancel) {
    while (!drain_.stop_requested()) {
        const std::vector<Position> positions = around_->membership->positions(lease_);
        if (positions.size() != lease_.partitions.size()) break;
        window_.rewind(positions);
        if (!reader_) {
            std::vector<Place> places;
            for (const Position& position : positions) places.push_back(position.place);
            reader_.emplace(around_->address, *around_->settings, places, limits_);
        }
        if (const auto& halt = reader_->halt(); halt && !window_.has_waiting()) return explain(*halt);

        Ledger ledger(
            {lease_, around_->definition->name, around_->address.topic, around_->dead_letter_table, around_->settings},
            positions);
        try {
            run_graph(ledger, positions, cancel);
        } catch (const Error& error) {
            if (is_passing(error)) throw;
            if (std::optional<Verdict> verdict = judge(error, ledger)) return {.verdict = std::move(verdict)};
        }
    }
    return {};
}

void Stream::check_topic(Clock::time_point since) const {
    const TopicFacts now = around_->watch->facts_since(since);
    if (now.id != topic_.id) throw Error(ErrorCode::transient, "the topic has been re-created");
    // What has been read may then be newer than what waits for the same keys in other partitions.
    if (now.partitions > topic_.partitions) throw Error(ErrorCode::transient, "the topic has gained partitions");
}

void Stream::run_graph(Ledger& ledger, std::span<const Position> positions, const std::stop_token& cancel) {
    const Settings& settings = *around_->settings;
    headrace::PostgresOptions options = around_->postgres;
    options.after_begin = [&](headrace::Database& transaction) { ledger.begin(transaction); };
    options.store_positions = [&](headrace::Database& transaction, std::span<const headrace::Checkpoint> checkpoints) {
        // In a new topic of the same name, the old offsets may be valid too.
        check_topic(last_read_);
        ledger.write(transaction, checkpoints);
    };
    Decoding decoding{.settings = &settings,
                      .catalog = around_->catalog,
                      .one_partition = topic_.partitions == 1,
                      .condemned = condemned_,
                      .sink = headrace::postgres(std::move(options)),
                      .on_note = [&](Note note) { ledger.add(std::move(note)); }};
    for (const Position& position : positions) decoding.memories[position.place.partition] = position.memory;
    headrace::JobOptions job{.parallel = 1, .retry_count = 0};
    if (!pace_.is_searching()) {
        job.commit_every = settings.batch_size;
        job.commit_interval = settings.max_latency;
    }

    headrace::Graph graph({.log = around_->log});
    graph
        .from(std::make_shared<TopicSource>(TopicSource::Parts{&*reader_, &window_, &pace_, &settings,
                                                               drain_.get_token(), &last_read_,
                                                               [&] { around_->on_commit(ledger.take_counts()); }}))
        .then([&]() -> std::unique_ptr<headrace::Operator> {
            return settings.format == Format::delimited ? delimited_decoder(decoding) : event_decoder(decoding);
        })
        .to(decoding.sink, job);
    headrace::Run run = graph.start();
    const std::stop_callback on_cancel(cancel, [&] { run.cancel(); });
    run.wait();
}

std::optional<Verdict> Stream::judge(const Error& error, const Ledger& ledger) {
    const std::deque<Piece> pieces = window_.in_flight();
    const Pace::Failure failure = locate(error, pieces, !around_->settings->has_plain_rows());
    if (failure.uncommitted == 0) throw error;  // NOLINT(*-throw-by-value-catch-by-reference)
    if (!pace_.is_reaching()) accused_ = accuse(error, pieces, ledger.last_tables());
    if (!pace_.failed(failure)) return std::nullopt;

    check_topic(last_read_);
    Verdict verdict = std::exchange(accused_, std::nullopt).value_or(Verdict());
    if (condemned_ && condemned_->partition == verdict.partition && condemned_->offset == verdict.offset)
        verdict.fault = {error_class::database, "the dead letter cannot be stored: " + verdict.fault.reason};
    if (around_->dead_letter_table.empty() || verdict.fault.error_class == error_class::database) return verdict;
    condemned_ = std::move(verdict);
    return std::nullopt;
}

Stream::Ending Stream::explain(const Reader::Halt& halt) const {
    check_topic(Clock::now());
    const auto [partition, next, leader_epoch] = halt.place;
    if (!halt.out_of_range || next < 0)
        return {.trouble = fmt::format("cannot read partition {}: {}", partition, halt.reason)};
    const std::int64_t oldest = around_->watch->client().oldest({&partition, 1}).at(partition);
    const std::int64_t end = around_->watch->client().ends({&partition, 1}).at(partition);
    Verdict verdict{.fault = {error_class::lost_offsets}, .partition = partition, .offset = next};
    // librdkafka gives the offset at which the logs part only in its message.
    constexpr std::string_view mark = "broker end offset is ";
    const std::size_t at = halt.reason.find(mark);
    const std::int64_t parting = at != std::string::npos ? std::stoll(halt.reason.substr(at + mark.size())) : next;
    verdict.skip_to = std::clamp(std::min(parting, next), oldest, end);
    if (next < oldest) {
        verdict.fault.reason =
            fmt::format("Kafka has deleted the offsets {} to {} before they were read", next, oldest - 1);
    } else {
        verdict.fault.reason = fmt::format(
            "Kafka no longer has the messages before this offset as they were read; the partition was cut back to {}, "
            "and now ends at {}",
            std::min({parting, next, end}), end);
    }
    return {.verdict = std::move(verdict)};
}

}  // namespace kafka
