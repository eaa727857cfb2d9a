#include "kafka/store/membership.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "common/process.hpp"
#include "kafka/store/sql.hpp"

namespace kafka {
namespace {

using headrace::Record;

/// The rest can be read from Kafka.
constexpr std::size_t most_kept_bytes = std::size_t{1} << 20;

std::string process_name() {
    return plain_text(fmt::format("{}:{}", cli::host_name(), getpid()));
}

}  // namespace

Membership::Membership(headrace::DatabaseOptions database, const Definition& definition,
                       std::chrono::milliseconds lifetime)
    : database_(std::move(database)),
      consumer_number_(definition.id),
      consumer_(std::to_string(definition.id)),
      generation_(std::to_string(definition.generation)),
      lifetime_(fmt::format("{} ms", lifetime.count())),
      id_(query(R"(
          WITH long_dead AS (DELETE FROM headrace.kafka_members WHERE expires < now() - interval '1 hour' AND consumer = $1)
          SELECT nextval('headrace.kafka_epochs'))",
                {consumer_})
              .at(0)
              .text(0)) {}

std::vector<Record> Membership::query(const std::string& sql, const std::vector<std::string>& parameters) {
    const std::scoped_lock lock(mutex_);
    return database_.query(sql, parameters);
}

Membership::Assignment Membership::beat(const std::string& trouble) {
    const std::vector<Record> rows =
        query(R"(
        WITH task AS (SELECT *, generation = $2 AND state = 'started' AS current FROM headrace.kafka_consumers WHERE id = $1),
        others AS (SELECT id FROM headrace.kafka_live_members WHERE consumer = $1 AND id <> $3),
        beat AS (
            INSERT INTO headrace.kafka_members
            SELECT $3, id, coalesce(host(inet_client_addr()), 'local'), $4, pg_backend_pid(),
                clock_timestamp() + $5::interval, nullif($6, '') FROM task WHERE current
            ON CONFLICT (id) DO UPDATE
            SET ip = excluded.ip, backend = excluded.backend, expires = excluded.expires, trouble = excluded.trouble)
        SELECT topic_id, (SELECT count(*) + 1 FROM others), (SELECT count(*) FROM others WHERE id < $3),
            partition, coalesce(next_offset, -1), epoch, owner IN (TABLE others), current, owner = $3
        FROM task LEFT JOIN headrace.kafka_offsets ON consumer = id)",
              {consumer_, generation_, id_, process_name(), lifetime_, plain_text(trouble)});
    Assignment assignment;
    for (const Record& row : rows) {
        assignment.is_current = row.flag(7);
        assignment.topic_id = row.cells()[0];
        assignment.members = static_cast<std::size_t>(row.number(1));
        assignment.rank = static_cast<std::size_t>(row.number(2));
        if (row.is_null(3)) continue;
        assignment.partitions[static_cast<std::int32_t>(row.number(3))] = {
            .next_offset = row.number(4), .epoch = row.number(5), .is_taken = row.flag(6), .is_own = row.flag(8)};
    }
    return assignment;
}

void Membership::leave() {
    query("DELETE FROM headrace.kafka_members WHERE id = $1", {id_});
}

void Membership::register_partitions(const std::string& topic_id, const Offsets& starts) {
    query(R"(
        WITH bound AS (UPDATE headrace.kafka_consumers SET topic_id = $3
                       WHERE id = $1 AND generation = $2 AND coalesce(topic_id, '') IN ('', $3) RETURNING id)
        INSERT INTO headrace.kafka_offsets (consumer, partition, next_offset)
        SELECT id, partition, nullif(start, -1) FROM bound, unnest($4::int[], $5::bigint[]) new (partition, start)
        WHERE NOT EXISTS (SELECT FROM headrace.kafka_offsets o WHERE consumer = id AND o.partition = new.partition)
        ON CONFLICT DO NOTHING)",
          {consumer_, generation_, topic_id, array_of(starts, &Offsets::value_type::first),
           array_of(starts, &Offsets::value_type::second)});
}

Lease Membership::claim(const Assignment& assignment, const std::vector<std::int32_t>& partitions) {
    const std::string epochs =
        array_of(partitions, [&](std::int32_t each) { return assignment.partitions.at(each).epoch; });
    {
        std::vector<std::string> earlier;
        for (const std::int32_t each : partitions) earlier.push_back(lease_name(assignment.partitions.at(each).epoch));
        const std::scoped_lock lock(mutex_);
        database_.revoke_leases(earlier);
    }
    Lease lease{.consumer = consumer_number_};
    // The update waits for a commit that is still under way, so the offsets that are read afterwards are final.
    for (const Record& row : query(R"(
        UPDATE headrace.kafka_offsets o SET epoch = (SELECT nextval('headrace.kafka_epochs')), owner = $3
        FROM unnest($4::int[], $5::bigint[]) seen (partition, epoch)
        WHERE consumer = $1 AND o.partition = seen.partition AND o.epoch = seen.epoch
            AND EXISTS (SELECT FROM headrace.kafka_consumers WHERE id = $1 AND generation = $2 AND state = 'started')
        RETURNING o.partition, o.epoch)",
                                   {consumer_, generation_, id_, array_of(partitions, std::identity()), epochs})) {
        lease.partitions.push_back(static_cast<std::int32_t>(row.number(0)));
        lease.epoch = row.number(1);
    }
    std::ranges::sort(lease.partitions);
    return lease;
}

void Membership::release(const std::vector<std::int32_t>& partitions) {
    query(R"(
        UPDATE headrace.kafka_offsets SET owner = NULL WHERE consumer = $1 AND partition IN (
            SELECT partition FROM headrace.kafka_offsets WHERE consumer = $1 AND owner = $2 AND partition = ANY($3)
            FOR UPDATE SKIP LOCKED))",
          {consumer_, id_, array_of(partitions, std::identity())});
}

std::vector<Position> Membership::positions(const Lease& lease) {
    std::vector<Position> positions;
    for (const Record& row : query(R"(
        SELECT partition, coalesce(next_offset, -1), leader_epoch, key, value
        FROM headrace.kafka_offsets LEFT JOIN jsonb_each_text(memory) ON true
        WHERE consumer = $1 AND epoch = $2 ORDER BY partition)",
                                   {consumer_, std::to_string(lease.epoch)})) {
        const ReadPosition place{static_cast<std::int32_t>(row.number(0)), row.number(1),
                                 static_cast<std::int32_t>(row.number(2))};
        if (positions.empty() || positions.back().place.partition != place.partition) positions.push_back({place});
        if (!row.is_null(3)) positions.back().memory[row.text(3)] = row.text(4);
    }
    return positions;
}

void Membership::show(const std::vector<Gauge>& gauges) {
    query(R"(
        INSERT INTO headrace.kafka_gauges AS g
        SELECT id, partition, nullif(a, -1), nullif(b, -1), nullif(c, -1), nullif(d, -1) FROM headrace.kafka_consumers,
            unnest($2::int[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[]) new (partition, a, b, c, d)
        WHERE id = $1 ORDER BY partition
        ON CONFLICT (consumer, partition) DO UPDATE SET oldest_offset = coalesce(excluded.oldest_offset, g.oldest_offset),
            end_offset = coalesce(excluded.end_offset, g.end_offset),
            next_to_read = excluded.next_to_read, next_to_apply = excluded.next_to_apply)",
          {consumer_, array_of(gauges, &Gauge::partition), array_of(gauges, &Gauge::oldest),
           array_of(gauges, &Gauge::end), array_of(gauges, &Gauge::next_to_read),
           array_of(gauges, &Gauge::next_to_apply)});
}

void Membership::fall_asleep(const MessageFailure& failed_message, const std::string& words, std::int64_t epoch) {
    const bool kept =
        failed_message.has_message && failed_message.key.size() + failed_message.value.size() <= most_kept_bytes;
    query(R"(
        WITH asleep AS (
            UPDATE headrace.kafka_consumers SET state = 'sleeping' WHERE id = $1 AND generation = $2 AND state <> 'stopped'
                AND ($4 < 0 OR EXISTS (SELECT FROM headrace.kafka_offsets WHERE consumer = $1 AND partition = $4 AND epoch = $3))
            RETURNING id)
        INSERT INTO headrace.kafka_faults
        SELECT id, $4, $5, $6, nullif($7::bigint, -1), nullif($8::bigint, -1), nullif($9, '')::bytea, nullif($10, '')::bytea FROM asleep
        ON CONFLICT DO NOTHING)",
          {consumer_, generation_, std::to_string(epoch), std::to_string(failed_message.partition),
           std::string(failed_message.fault.error_class), words, std::to_string(failed_message.offset),
           std::to_string(failed_message.skip_to), kept ? bytea(failed_message.key) : "",
           kept ? bytea(failed_message.value) : ""});
}

std::string Membership::prepare_dead_letters(const std::string& table) {
    const std::scoped_lock lock(mutex_);
    if (const std::optional<headrace::TableDefinition> found = database_.describe(table)) return found->name;
    const std::string name =
        database_.query("SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident($1)) part", {table})
            .at(0)
            .text(0);
    // The lock keeps two workers from making it at once.
    database_.execute(fmt::format(R"(
        SELECT pg_advisory_xact_lock(7522525896800494438);
        CREATE TABLE IF NOT EXISTS {} (
            consumer text NOT NULL, topic text NOT NULL, partition integer NOT NULL, message_offset bigint NOT NULL,
            error_class text NOT NULL, error text NOT NULL, table_name text, column_name text,
            key bytea, value bytea NOT NULL, failed_at timestamptz NOT NULL DEFAULT now()))",
                                  name));
    return name;
}

}  // namespace kafka
