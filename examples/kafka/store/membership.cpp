#include "kafka/store/membership.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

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
      is_mpp_(database_.is_mpp()),
      definition_(definition),
      consumer_(std::to_string(definition.id)),
      generation_(std::to_string(definition.generation)),
      lifetime_(fmt::format("{} ms", lifetime.count())),
      id_(query("SELECT nextval('headrace.kafka_epochs')", {}).at(0).text(0)) {
    query("DELETE FROM headrace.kafka_members WHERE expires < now() - interval '1 hour' AND consumer = $1",
          {consumer_});
}

std::vector<Record> Membership::query(const std::string& sql, const std::vector<std::string>& parameters) {
    const std::scoped_lock lock(mutex_);
    return database_.query(sql, parameters);
}

Membership::Assignment Membership::beat(const std::string& trouble) {
    // In a statement on the table, an MPP database would take these from a segment.
    const Record session = query(R"(
        SELECT coalesce(host(inet_client_addr()), 'local'), pg_backend_pid(), clock_timestamp() + $1::interval,
            EXISTS (SELECT FROM pg_catalog.pg_constraint JOIN pg_catalog.pg_namespace n ON n.oid = connamespace
                    WHERE contype = 'f' AND nspname !~ '^(headrace$|matrixgate_internal$|pg_|_timescaledb)'))",
                                 {lifetime_})
                               .at(0);
    const std::vector<std::string> member{
        id_, consumer_, session.text(0), process_name(), session.text(1), session.text(2), plain_text(trouble)};
    if (query(R"(
        UPDATE headrace.kafka_members SET ip = $3, worker = $4, backend = $5, expires = $6, trouble = nullif($7, '')
        WHERE id = $1 AND consumer = $2 RETURNING 1)",
              member)
            .empty()) {
        query(R"(
            INSERT INTO headrace.kafka_members
            SELECT $1::bigint, id, $3::text, $4::text, $5::int, $6::timestamptz, nullif($7::text, '')
            FROM headrace.kafka_consumers WHERE id = $2)",
              member);
    }

    Assignment assignment;
    assignment.has_foreign_keys = session.flag(3) && !is_mpp_;
    std::set<std::int64_t> others;
    std::map<Partition, std::int64_t> owners;
    const std::int64_t own_id = std::stoll(id_);
    for (const Record& row : query(R"(
        SELECT 'partition', topic, "partition", coalesce(next_offset, -1), epoch, owner, NULL::text
            FROM headrace.kafka_offsets WHERE consumer = $1
        UNION ALL SELECT 'topic', topic, is_read::int, 0, 0, 0, topic_id FROM headrace.kafka_topics WHERE consumer = $1
        UNION ALL SELECT 'member', '', 0, 0, 0, id, '' FROM headrace.kafka_live_members WHERE consumer = $1
        UNION ALL SELECT 'consumer', '', has_begun::int, 0, 0, 0, '' FROM headrace.kafka_consumers
            WHERE id = $1 AND generation = $2 AND state = 'started')",
                                   {consumer_, generation_})) {
        const std::string kind = row.text(0);
        if (kind == "partition") {
            const Partition partition{row.text(1), static_cast<std::int32_t>(row.number(2))};
            assignment.partitions[partition] = {
                .next_offset = row.number(3), .epoch = row.number(4), .is_own = row.number(5) == own_id};
            owners[partition] = row.number(5);
        } else if (kind == "topic") {
            assignment.topic_ids[row.text(1)] = row.text(6);
            if (row.number(2) != 0) assignment.topics_shown.insert(row.text(1));
        } else if (kind == "consumer") {
            assignment.is_current = true;
            assignment.has_begun = row.number(2) != 0;
        } else if (row.number(5) != own_id) {
            others.insert(row.number(5));
        }
    }
    for (auto& [partition, holding] : assignment.partitions) holding.is_taken = others.contains(owners[partition]);
    assignment.members = others.size() + 1;
    assignment.rank = static_cast<std::size_t>(std::distance(others.begin(), others.lower_bound(own_id)));
    return assignment;
}

void Membership::leave() {
    query("DELETE FROM headrace.kafka_members WHERE id = $1", {id_});
}

void Membership::register_partitions(const Topics& topics, const Offsets& starts) {
    const std::scoped_lock lock(mutex_);
    const std::vector<std::string> ids{consumer_, array_of(topics, &Topics::value_type::first),
                                       array_of(topics, [](const auto& topic) { return topic.second.id; })};
    database_.transaction([&] {
        // Another run may have begun one of these topics since this one started. Then the generation moves on.
        Consumers(database_).take_over(definition_);
        // The row's lock keeps other members from doing the same at once.
        if (database_
                .query("UPDATE headrace.kafka_consumers SET has_begun = true WHERE id = $1 AND generation = $2 "
                       "RETURNING 1",
                       {consumer_, generation_})
                .empty())
            return;
        database_.query("DELETE FROM headrace.kafka_topics WHERE consumer = $1 AND topic = ANY($2) AND topic_id = ''",
                        {ids[0], ids[1]});
        database_.query(R"(
            INSERT INTO headrace.kafka_topics SELECT $1::bigint, * FROM unnest($2::text[], $3::text[]) new (topic, id)
            WHERE topic NOT IN (SELECT topic FROM headrace.kafka_topics WHERE consumer = $1))",
                        ids);
        database_.query(
            R"(
            INSERT INTO headrace.kafka_offsets (consumer, topic, "partition", next_offset)
            SELECT $1::bigint, topic, "partition", nullif(start, -1)
            FROM unnest($2::text[], $3::int[], $4::bigint[]) new (topic, "partition", start)
            WHERE NOT EXISTS (SELECT FROM headrace.kafka_offsets o
                              WHERE (consumer, o.topic, o.partition) = ($1, new.topic, new.partition)))",
            {consumer_, topics_of(starts, &Offsets::value_type::first), numbers_of(starts, &Offsets::value_type::first),
             array_of(starts, &Offsets::value_type::second)});
    });
}

void Membership::show_topics(const std::set<std::string>& topics) {
    query("UPDATE headrace.kafka_topics SET is_read = NOT is_read WHERE consumer = $1 AND is_read <> (topic = ANY($2))",
          {consumer_, array_of(topics, std::identity())});
}

Lease Membership::claim(const Assignment& assignment, const std::vector<Partition>& partitions) {
    const auto epoch_of = [&](const Partition& each) { return assignment.partitions.at(each).epoch; };
    {
        std::set<std::string> earlier;
        for (const Partition& each : partitions) earlier.insert(lease_name(epoch_of(each)));
        const std::scoped_lock lock(mutex_);
        database_.revoke_leases({earlier.begin(), earlier.end()});
    }
    Lease lease{.consumer = definition_.id,
                .epoch = query("SELECT nextval('headrace.kafka_epochs')", {}).at(0).number(0)};
    // The update waits for a commit that is still under way, so the offsets that are read afterwards are final.
    for (const Record& row :
         query(R"(
        UPDATE headrace.kafka_offsets o SET epoch = $7, owner = $3
        FROM unnest($4::text[], $5::int[], $6::bigint[]) seen (topic, "partition", epoch)
        WHERE consumer = $1 AND (o.topic, o.partition, o.epoch) = (seen.topic, seen.partition, seen.epoch)
            AND EXISTS (SELECT FROM headrace.kafka_consumers WHERE id = $1 AND generation = $2 AND state = 'started')
        RETURNING o.topic, o.partition)",
               {consumer_, generation_, id_, topics_of(partitions, std::identity()),
                numbers_of(partitions, std::identity()), array_of(partitions, epoch_of), std::to_string(lease.epoch)}))
        lease.partitions.push_back({row.text(0), static_cast<std::int32_t>(row.number(1))});
    std::ranges::sort(lease.partitions);
    return lease;
}

void Membership::release(const std::vector<Partition>& partitions) {
    query(fmt::format(R"(
        UPDATE headrace.kafka_offsets SET owner = NULL WHERE consumer = $1 AND (topic, "partition") IN (
            SELECT topic, "partition" FROM headrace.kafka_offsets
            WHERE consumer = $1 AND owner = $2 AND (topic, "partition") IN (SELECT * FROM unnest($3::text[], $4::int[])) {}))",
                      is_mpp_ ? "" : "FOR UPDATE SKIP LOCKED"),
          {consumer_, id_, topics_of(partitions, std::identity()), numbers_of(partitions, std::identity())});
}

std::vector<Position> Membership::positions(const Lease& lease) {
    std::vector<Position> positions;
    for (const Record& row : query(R"(
        SELECT topic, "partition", coalesce(next_offset, -1), leader_epoch, memory FROM headrace.kafka_offsets
        WHERE consumer = $1 AND epoch = $2 ORDER BY topic, "partition")",
                                   {consumer_, std::to_string(lease.epoch)})) {
        positions.push_back({{{row.text(0), static_cast<std::int32_t>(row.number(1))},
                              row.number(2),
                              static_cast<std::int32_t>(row.number(3))},
                             nlohmann::json::parse(row.text(4)).get<Memory>()});
    }
    return positions;
}

void Membership::show(const std::vector<Gauge>& gauges) {
    const std::vector<std::string> rows{consumer_,
                                        topics_of(gauges, &Gauge::partition),
                                        numbers_of(gauges, &Gauge::partition),
                                        array_of(gauges, &Gauge::oldest),
                                        array_of(gauges, &Gauge::end),
                                        array_of(gauges, &Gauge::next_to_read),
                                        array_of(gauges, &Gauge::next_to_apply)};
    const char* const given =
        "unnest($2::text[], $3::int[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[]) new (topic, "
        "\"partition\", "
        "a, b, c, d)";
    if (query(fmt::format(R"(
        UPDATE headrace.kafka_gauges g SET oldest_offset = coalesce(nullif(a, -1), g.oldest_offset),
            end_offset = coalesce(nullif(b, -1), g.end_offset), next_to_read = nullif(c, -1), next_to_apply = nullif(d, -1)
        FROM {} WHERE (g.consumer, g.topic, g.partition) = ($1, new.topic, new.partition) RETURNING 1)",
                          given),
              rows)
            .size() == gauges.size())
        return;
    query(fmt::format(R"(
        INSERT INTO headrace.kafka_gauges (consumer, topic, "partition", oldest_offset, end_offset, next_to_read, next_to_apply)
        SELECT id, new.topic, "partition", nullif(a, -1), nullif(b, -1), nullif(c, -1), nullif(d, -1)
        FROM headrace.kafka_consumers, {} WHERE id = $1 AND NOT EXISTS (
            SELECT FROM headrace.kafka_gauges g WHERE (g.consumer, g.topic, g.partition) = ($1, new.topic, new.partition))
        {})",
                      given, is_mpp_ ? "" : "ON CONFLICT DO NOTHING"),
          rows);
}

void Membership::fall_asleep(const MessageFailure& failed_message, std::int64_t epoch) {
    const bool kept =
        failed_message.has_message && failed_message.key.size() + failed_message.value.size() <= most_kept_bytes;
    const auto& [topic, number] = failed_message.partition;
    const std::scoped_lock lock(mutex_);
    database_.transaction([&] {
        if (database_
                .query(R"(
            UPDATE headrace.kafka_consumers SET state = 'sleeping' WHERE id = $1 AND generation = $2 AND state <> 'stopped'
                AND ($5 < 0 OR EXISTS (SELECT FROM headrace.kafka_offsets o
                                       WHERE (consumer, epoch, o.topic, "partition") = ($1, $3, $4, $5)))
            RETURNING 1)",
                       {consumer_, generation_, std::to_string(epoch), topic, std::to_string(number)})
                .empty())
            return;
        database_.query(
            R"(
            INSERT INTO headrace.kafka_faults (consumer, topic, "partition", error_class, error, error_offset, skip_to, key, value)
            SELECT $1::bigint, $2::text, $3::int, $4::text, $5::text, nullif($6::bigint, -1), nullif($7::bigint, -1),
                nullif($8::text, '')::bytea, nullif($9::text, '')::bytea
            WHERE NOT EXISTS (SELECT FROM headrace.kafka_faults WHERE (consumer, topic, "partition") = ($1, $2, $3)))",
            {consumer_, topic, std::to_string(number), std::string(failed_message.fault.error_class),
             describe(failed_message), std::to_string(failed_message.offset), std::to_string(failed_message.skip_to),
             kept ? bytea(failed_message.key) : "", kept ? bytea(failed_message.value) : ""});
    });
}

std::string Membership::prepare_dead_letters(const std::string& table) {
    const std::scoped_lock lock(mutex_);
    if (const std::optional<headrace::TableDefinition> found = database_.describe(table)) return found->name;
    const std::string name = database_.qualified_name(table);
    // The lock keeps two workers from making it at once.
    database_.execute(fmt::format(R"(
        SELECT pg_advisory_xact_lock(7522525896800494438);
        CREATE TABLE IF NOT EXISTS {} (
            consumer text NOT NULL, topic text NOT NULL, "partition" integer NOT NULL, message_offset bigint NOT NULL,
            error_class text NOT NULL, error text NOT NULL, table_name text, column_name text,
            key bytea, value bytea NOT NULL, failed_at timestamptz NOT NULL DEFAULT now()))",
                                  name));
    return name;
}

}  // namespace kafka
