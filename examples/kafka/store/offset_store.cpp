#include "kafka/store/offset_store.hpp"

#include <fmt/format.h>

#include <set>

#include "kafka/store/sql.hpp"

namespace kafka {
namespace {

using headrace::Checkpoint;
using headrace::Database;
using headrace::Error;
using headrace::ErrorCode;

constexpr std::size_t letters_bytes = std::size_t{1} << 20;

/// The sink has the tables locked by now. The values were spelt for what they were before that.
void check_tables(Database& transaction, const std::set<std::shared_ptr<const TargetTable>>& tables) {
    for (const std::shared_ptr<const TargetTable>& table : tables) {
        if (transaction.describe(table->definition().name) != table->definition())
            throw Error(ErrorCode::transient, fmt::format("the definition of {} has changed", table->name()));
    }
}

}  // namespace

OffsetStore::OffsetStore(Heading heading, std::span<const Position> positions) : heading_(std::move(heading)) {
    for (const Position& position : positions) stored_[position.place.partition] = position;
}

Checkpoint OffsetStore::checkpoint_after(const MessageRun& run) {
    const std::scoped_lock lock(mutex_);
    ends_.push_back(run.ends());
    return {.split = "runs", .offset = runs_written_ + ends_.size()};
}

void OffsetStore::add(Note note) {
    const std::scoped_lock lock(mutex_);
    last_tables_ = note.tables;
    notes_[note.partition].push_back(std::move(note));
}

std::vector<std::shared_ptr<const TargetTable>> OffsetStore::last_tables() const {
    const std::scoped_lock lock(mutex_);
    return last_tables_;
}

Counts OffsetStore::take_counts() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(written_, {});
}

void OffsetStore::begin(Database& transaction) const {
    transaction.work_under_lease(lease_name(heading_.lease.epoch), heading_.settings->takeover_period);
}

std::vector<OffsetStore::Entry> OffsetStore::gather(std::span<const Checkpoint> checkpoints) {
    const std::scoped_lock lock(mutex_);
    std::map<Partition, ReadPosition> places;
    for (; !checkpoints.empty() && runs_written_ < checkpoints.back().offset; ++runs_written_, ends_.pop_front()) {
        for (const ReadPosition& end : ends_.front()) places[end.partition] = end;
    }
    std::vector<Entry> entries;
    for (const auto& [partition, place] : places) {
        Position& stored = stored_.at(partition);
        Note& sum = entries.emplace_back(place, std::exchange(stored.place, place).offset).sum;
        bool has_learnt = false;
        std::deque<Note>& notes = notes_[place.partition];
        if (!notes.empty()) sum.received = notes.front().received;
        for (; !notes.empty() && notes.front().last_offset < place.offset; notes.pop_front()) {
            Note& note = notes.front();
            sum.counts += note.counts;
            for (auto& [name, value] : note.learnt) stored.memory[name] = std::move(value);
            has_learnt |= !note.learnt.empty();
            std::ranges::move(note.dead_letters, std::back_inserter(sum.dead_letters));
            std::ranges::move(note.tables, std::back_inserter(sum.tables));
        }
        if (has_learnt) sum.learnt = stored.memory;
        written_ += sum.counts;
    }
    return entries;
}

void OffsetStore::write(Database& transaction, std::span<const Checkpoint> checkpoints) {
    const std::vector<Entry> entries = gather(checkpoints);
    std::set<std::shared_ptr<const TargetTable>> tables;
    for (const Entry& entry : entries) {
        tables.insert(entry.sum.tables.begin(), entry.sum.tables.end());
        write_dead_letters(transaction, entry.sum.dead_letters);
    }
    check_tables(transaction, tables);
    // Deferred checks may take long, and must not do so while the offsets' rows are locked.
    transaction.execute("SET CONSTRAINTS ALL IMMEDIATE");
    write_offsets(transaction, entries);
}

void OffsetStore::write_dead_letters(Database& transaction, std::span<const MessageFailure> letters) const {
    while (!letters.empty()) {
        std::size_t count = 0;
        for (std::size_t bytes = 0; count < letters.size() && bytes < letters_bytes; ++count)
            bytes += letters[count].value.size() + letters[count].fault.reason.size();
        const std::span<const MessageFailure> some = letters.first(count);
        const auto said = [&](std::string Fault::* part) {
            return array_of(some, [&](const MessageFailure& letter) { return plain_text(letter.fault.*part); });
        };
        const auto sent = [&](std::string MessageFailure::* part) {
            return array_of(some, [&](const MessageFailure& letter) { return bytea(letter.*part); });
        };
        transaction.query(fmt::format(R"(
            INSERT INTO {} (consumer, topic, "partition", message_offset, error_class, error, table_name, column_name, key, value)
            SELECT $1::text, $2::text, $3::int, a, b, c, nullif(d, ''), nullif(e, ''), nullif(f, ''), g
            FROM unnest($4::bigint[], $5::text[], $6::text[], $7::text[], $8::text[], $9::bytea[], $10::bytea[]) letter (a, b, c, d, e, f, g))",
                                      heading_.dead_letter_table),
                          {heading_.consumer, some.front().partition.topic,
                           std::to_string(some.front().partition.number), array_of(some, &MessageFailure::offset),
                           array_of(some, [](const MessageFailure& letter) { return letter.fault.error_class; }),
                           said(&Fault::reason), said(&Fault::table), said(&Fault::column), sent(&MessageFailure::key),
                           sent(&MessageFailure::value)});
        letters = letters.subspan(count);
    }
}

void OffsetStore::write_offsets(Database& transaction, const std::vector<Entry>& entries) const {
    const auto placed = [&](auto part) {
        return array_of(entries, [&](const Entry& entry) { return entry.place.*part; });
    };
    const auto partition = [](const Entry& entry) { return entry.place.partition; };
    const auto counted = [&](std::uint64_t Counts::* part) {
        return array_of(entries, [&](const Entry& entry) { return entry.sum.counts.*part; });
    };
    const auto received = [&](const Entry& entry) {
        const auto time = std::chrono::duration<double>(entry.sum.received.time_since_epoch());
        return heading_.settings->latency_statistics ? time.count() : 0;
    };
    const std::vector<headrace::Record> advanced = transaction.query(
        R"(
        UPDATE headrace.kafka_offsets o SET next_offset = new.next_offset, leader_epoch = new.leader_epoch,
            memory = CASE learnt WHEN '{}' THEN o.memory ELSE pg_catalog.json_object(learnt::text[])::jsonb END,
            changes = o.changes + new.changes,
            passed_over = o.passed_over + new.passed_over, duplicates = o.duplicates + new.duplicates,
            dead_letters = o.dead_letters + new.dead_letters,
            batch_received = CASE WHEN received > 0 THEN pg_catalog.to_timestamp(received) ELSE batch_received END,
            batch_committed = CASE WHEN received > 0 THEN pg_catalog.clock_timestamp() ELSE batch_committed END,
            batch_changes = CASE WHEN received > 0 THEN new.changes ELSE batch_changes END
        FROM unnest($3::int[], $4::bigint[], $5::bigint[], $6::int[], $7::text[], $8::bigint[], $9::bigint[], $10::bigint[],
            $11::bigint[], $12::float8[], $13::text[])
            new ("partition", began, next_offset, leader_epoch, learnt, changes, passed_over, duplicates, dead_letters, received, topic)
        WHERE consumer = $1 AND epoch = $2 AND (o.topic, o.partition) = (new.topic, new.partition)
            AND coalesce(o.next_offset, -1) = began
        RETURNING 1)",
        {std::to_string(heading_.lease.consumer), std::to_string(heading_.lease.epoch), numbers_of(entries, partition),
         array_of(entries, &Entry::from), placed(&ReadPosition::offset), placed(&ReadPosition::leader_epoch),
         array_of(entries, [](const Entry& entry) { return pairs_of(entry.sum.learnt); }), counted(&Counts::changes),
         counted(&Counts::passed_over), counted(&Counts::duplicates), counted(&Counts::dead_letters),
         array_of(entries, received), topics_of(entries, partition)});
    if (advanced.size() != entries.size())
        throw Error(ErrorCode::transient, "a partition has been taken over, so the open batch is rolled back");
}

}  // namespace kafka
