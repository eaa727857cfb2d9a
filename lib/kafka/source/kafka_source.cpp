#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "headrace/kafka.hpp"
#include "headrace/kafka/decoding.hpp"
#include "kafka/source/ordered_reader.hpp"
#include "kafka/source/partition_state.hpp"

namespace headrace::kafka {
namespace {

constexpr std::chrono::milliseconds idle_wait{50};

/// Refuses the settings that only the program headrace-kafka could honour.
Settings settings_of(const KafkaOptions& options) {
    require(!options.brokers.empty() && !options.topic.empty(), "a Kafka source needs `brokers` and a `topic`");
    for (const auto& [name, value] : options.properties) {
        const std::string objection = objection_to(name, value);
        require(objection.empty(), objection);
    }
    constexpr auto of_the_sink = std::to_array<std::string_view>(
        {"key", "column_format", "skip_missing_rows", "time_format", "timezone", "date_order", "decimal_comma"});
    constexpr auto of_the_program = std::to_array<std::string_view>(
        {"format", "parallel", "order", "parent_wait", "takeover_period", "dead_letter_table", "latency_statistics"});
    for (const auto& [name, value] : options.settings) {
        require(std::ranges::count(of_the_sink, setting_named(name).name) == 0,
                fmt::format("the setting {} concerns the sink, so a Kafka source does not take it", name));
        require(std::ranges::count(of_the_program, name) == 0,
                fmt::format("the setting {} is only for headrace-kafka", name));
    }
    Given given = options.settings;
    if (!options.format.empty()) given["format"] = options.format;
    Settings settings = settings_from(given);
    require(settings.on_conflict.value_or(OnConflict::replace) == OnConflict::replace,
            "a Kafka source takes replace or error for on_conflict; with error, the sink can merge the rows");
    require(settings.start != Start::group || !settings.group.empty(), "start_from group needs the setting group");
    return settings;
}

Batch raw_rows(const MessageRun& run) {
    static const Schema schema(
        {{"key", Kind::bytes}, {"value", Kind::bytes}, {"partition", Kind::int32}, {"offset", Kind::int64}},
        Match::by_name);
    const Batch messages = run.batch();
    BatchBuilder rows(schema);
    for (std::size_t i = 0; i < messages.size(); ++i) {
        const std::string_view key = messages.column(MessageRun::key).text(i);
        const bool is_tombstone = messages.column(MessageRun::is_tombstone).values<std::int16_t>()[i] != 0;
        rows.append({key.empty() ? Value() : Value(key),
                     is_tombstone ? Value() : Value(messages.column(MessageRun::value).text(i)),
                     run.message(i).partition->number, run.message(i).offset});
    }
    return rows.finish().with_provenance(messages.provenance());
}

class ChunkOutput final : public Output {
public:
    explicit ChunkOutput(Chunk& chunk) : chunk_(&chunk) {}
    void emit(Batch batch) override { chunk_->batches.push_back(std::move(batch)); }
    void reject(Reject reject) override { chunk_->rejects.push_back(std::move(reject)); }
    void skip(std::size_t rows) override { chunk_->lines_skipped += rows; }

private:
    Chunk* chunk_;
};

/// Each chunk has messages of one partition, and that partition's whole state as its checkpoint. The graph calls it
/// from one thread at a time, so it locks nothing.
class KafkaSource final : public Source {
public:
    explicit KafkaSource(KafkaOptions options)
        : options_(std::move(options)),
          settings_(settings_of(options_)),
          address_{.brokers = options_.brokers,
                   .group = settings_.group.empty() ? "headrace" : settings_.group,
                   .properties = options_.properties},
          registry_(schema_registry(settings_, options_.properties)),
          tables_(DatabaseOptions{.db = options_.db}) {}

    [[nodiscard]] std::string name() const override { return "topic " + printable(options_.topic, 300); }
    [[nodiscard]] Schema schema() const override {
        return options_.format.empty() ? raw_rows(MessageRun::Builder().finish()).schema() : Schema();
    }

    SourceInfo open(const SourceContext& context) override {
        close();
        (void)tables_.alter_tables();
        const TopicFacts facts = client_.emplace(address_).describe(options_.topic);
        states_.clear();
        boundaries_.clear();
        for (const Checkpoint& checkpoint : context.resume) {
            PartitionState state = state_in(checkpoint);
            states_[state.next.partition] = std::move(state);
        }
        std::string known_id;
        for (const Checkpoint& checkpoint : context.ahead) {
            const PartitionState state = state_in(checkpoint);
            boundaries_[state.next.partition].insert(state.next.offset);
            known_id = state.topic_id;
        }
        add_starts(*client_, facts);
        OrderedReader::Start start{.topic = options_.topic, .topic_id = topic_id_ = facts.id};
        for (const auto& [partition, state] : states_) {
            start.places[partition] = state.next;
            start.ordered_partitions = std::max(start.ordered_partitions, state.ordered_partitions);
            if (!state.topic_id.empty() && state.topic_id != facts.id) known_id = state.topic_id;
        }
        if (!known_id.empty()) start.topic_id = known_id;
        reader_.emplace(address_, *client_, settings_, std::move(start), options_.until_idle);
        last_commit_ = Clock::now();
        return {.replayable = true, .max_splits = 1};
    }

    std::optional<Chunk> next(std::stop_token stop) override {
        while (ready_.empty() && reader_ && !reader_->has_ended() && !stop.stop_requested()) {
            for (MessageRun& run : reader_->read(idle_wait, stop)) add_chunks(std::move(run), reader_.value());
            if (options_.until_idle || !is_time_to_commit(reader_.value())) continue;
            (ready_.empty() ? ready_.emplace_back() : ready_.back()).commit = true;
            uncommitted_ = 0;
            last_commit_ = Clock::now();
        }
        if (ready_.empty() || stop.stop_requested()) return std::nullopt;
        Chunk chunk = std::move(ready_.front());
        ready_.pop_front();
        return chunk;
    }

    void close() noexcept override {
        ready_.clear();
        uncommitted_ = 0;
        decoder_.reset();
        reader_.reset();
        client_.reset();
    }

private:
    [[nodiscard]] PartitionState state_in(const Checkpoint& checkpoint) const {
        PartitionState state = PartitionState::from(checkpoint);
        if (state.next.partition.topic == options_.topic) return state;
        throw Error(ErrorCode::input,
                    "this label was already used for the topic " + in_quotes(state.next.partition.topic),
                    "Use another `label`.");
    }

    /// Every partition's start is stored at once, even if it has no message yet. A later run would otherwise not know
    /// what it has missed there.
    void add_starts(const Client& client, const TopicFacts& facts) {
        const std::vector<Partition> partitions = chosen_partitions(settings_, options_.topic, facts);
        const Start start = states_.empty() ? settings_.start : Start::oldest;
        std::int32_t earlier_count = 0;
        for (const auto& [partition, state] : states_)
            earlier_count = std::max(earlier_count, state.ordered_partitions);
        if (starts_.empty() && start != Start::oldest)
            starts_ = start == Start::group ? client.group_offsets(partitions) : client.ends(partitions);
        Offsets oldest;
        for (const Partition& partition : partitions) {
            if (states_.contains(partition)) continue;
            if (oldest.empty()) oldest = client.oldest(partitions);
            const bool is_added = earlier_count > 0 && partition.number >= earlier_count;
            std::int64_t offset = starts_.try_emplace(partition, is_added ? 0 : oldest.at(partition)).first->second;
            if (boundaries_.contains(partition)) offset = std::min(offset, *boundaries_[partition].begin());
            // A backlog may reach back to before the topic grew, so its order is not known.
            const bool has_no_backlog = start == Start::newest && boundaries_.empty();
            states_[partition] = {.next = {partition, offset},
                                  .topic_id = facts.id,
                                  .ordered_partitions = has_no_backlog ? facts.partitions : 0};
            ready_.emplace_back().checkpoint = states_[partition].checkpoint();
        }
        if (!ready_.empty()) ready_.back().commit = !options_.until_idle;
    }

    /// The run is cut wherever a job that is ahead has got to.
    void add_chunks(MessageRun run, const OrderedReader& reader) {
        const ReadPosition end = run.ends().front();
        for (std::set<std::int64_t>& boundaries = boundaries_[end.partition];
             !boundaries.empty() && *boundaries.begin() <= end.offset; boundaries.erase(boundaries.begin())) {
            const std::int64_t boundary = *boundaries.begin();
            if (boundary == end.offset) continue;
            const std::size_t count = run.count_before(boundary);
            MessageRun front = MessageRun::Builder().finish();
            if (count == run.size()) {
                std::swap(front, run);
            } else if (count > 0) {
                front = run.cut_front(count);
            }
            ready_.push_back(chunk_of(front, {end.partition, boundary}, reader));
        }
        ready_.push_back(chunk_of(run, end, reader));
    }

    [[nodiscard]] bool is_time_to_commit(const OrderedReader& reader) const {
        return uncommitted_ > 0 && (reader.is_caught_up() || uncommitted_ >= settings_.batch_size ||
                                    Clock::now() - last_commit_ >= settings_.max_latency);
    }

    [[nodiscard]] Chunk chunk_of(const MessageRun& run, const ReadPosition& end, const OrderedReader& reader) {
        PartitionState& state = states_[end.partition];
        const std::string input = fmt::format("{}/{}", options_.topic, end.partition.number);
        Chunk chunk;
        if (run.size() > 0 && options_.format.empty()) chunk.batches.push_back(raw_rows(run));
        if (run.size() > 0 && !options_.format.empty()) {
            ChunkOutput out(chunk);
            decoder_for(reader).process(run.batch(), out);
            out.skip(note_.counts.passed_over + note_.counts.duplicates);
            for (auto& [name, value] : note_.learnt) state.memory[name] = std::move(value);
            for (MessageFailure& bad : note_.dead_letters) {
                const Fault& fault = bad.fault;
                out.reject({.input = input,
                            .line = static_cast<std::uint64_t>(bad.offset),
                            .column = unquoted(fault.column),
                            .error = fmt::format("{}: {}{}", fault.error_class,
                                                 fault.table.empty() ? "" : fault.table + ": ", fault.reason),
                            .raw = std::move(bad.value)});
            }
        }
        for (Batch& batch : chunk.batches)
            batch = batch.with_provenance({.input = input, .lines = batch.provenance().lines});
        state.next = end;
        state.topic_id = topic_id_;
        state.ordered_partitions = reader.ordered_partitions();
        chunk.checkpoint = state.checkpoint();
        chunk.bytes = run.bytes();
        uncommitted_ += std::max<std::size_t>(run.size(), 1);
        return chunk;
    }

    [[nodiscard]] Operator& decoder_for(const OrderedReader& reader) {
        const bool one_partition = reader.partitions() == 1;
        if (decoder_ && one_partition == one_partition_) return *decoder_;
        // Its changes are numbered anew, so they cannot share a run with those of the last.
        if (decoder_) throw Error(ErrorCode::transient, "the topic has gained partitions");
        one_partition_ = one_partition;
        Decoding decoding{.settings = &settings_,
                          .catalog = &tables_,
                          .registry = registry_,
                          .topics = {{options_.topic, {.partitions = reader.partitions()}}},
                          .sets_aside = true,
                          .rereads_tables = true,
                          .on_note = [this](Note note) { note_ = std::move(note); }};
        for (const auto& [partition, state] : states_) decoding.memories[partition] = state.memory;
        decoder_ = decoder(std::move(decoding));
        return *decoder_;
    }

    KafkaOptions options_;
    Settings settings_;
    Address address_;
    std::shared_ptr<SchemaRegistry> registry_;
    TableCache tables_;
    Offsets starts_;  ///< Of the partitions that had no checkpoint. A retry must begin there too.
    std::map<Partition, std::set<std::int64_t>> boundaries_;  ///< From SourceContext::ahead.
    std::string topic_id_;
    std::map<Partition, PartitionState> states_;
    std::optional<Client> client_;
    std::optional<OrderedReader> reader_;
    std::unique_ptr<Operator> decoder_;
    bool one_partition_ = false;
    Note note_;
    std::deque<Chunk> ready_;
    std::uint64_t uncommitted_ = 0;
    Clock::time_point last_commit_;
};

}  // namespace
}  // namespace headrace::kafka

std::shared_ptr<headrace::Source> headrace::read_kafka(KafkaOptions options) {
    return std::make_shared<kafka::KafkaSource>(std::move(options));
}
