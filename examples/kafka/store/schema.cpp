#include "kafka/store/schema.hpp"

#include <fmt/format.h>

namespace kafka {
namespace {

constexpr const char* format_1 = R"(
    CREATE SEQUENCE headrace.kafka_epochs;
    CREATE TABLE headrace.kafka_consumers (
        id {id} PRIMARY KEY,
        name text NOT NULL,
        topic text NOT NULL,
        brokers text NOT NULL,
        topic_id text,
        state text NOT NULL DEFAULT 'stopped' CHECK (state IN ('stopped', 'started', 'sleeping')),
        foreground boolean NOT NULL DEFAULT false,
        generation bigint NOT NULL DEFAULT 0,
        settings jsonb NOT NULL DEFAULT '{{}}');
    {unique_names}
    CREATE TABLE headrace.kafka_settings (name text PRIMARY KEY, value text NOT NULL);
    CREATE TABLE headrace.kafka_members (
        id bigint PRIMARY KEY,
        consumer bigint NOT NULL {of_consumer},
        ip text NOT NULL,
        worker text NOT NULL,
        backend integer NOT NULL,
        expires timestamptz NOT NULL,
        trouble text);
    CREATE TABLE headrace.kafka_offsets (
        consumer bigint {of_consumer},
        "partition" integer,
        next_offset bigint,
        leader_epoch integer NOT NULL DEFAULT -1,
        epoch bigint NOT NULL DEFAULT 0,
        owner bigint,
        memory jsonb NOT NULL DEFAULT '{{}}',
        changes bigint NOT NULL DEFAULT 0,
        passed_over bigint NOT NULL DEFAULT 0,
        duplicates bigint NOT NULL DEFAULT 0,
        dead_letters bigint NOT NULL DEFAULT 0,
        batch_received timestamptz,
        batch_committed timestamptz,
        batch_changes bigint,
        PRIMARY KEY (consumer, "partition")) WITH (fillfactor = 30);
    -- Apart from the offsets, so that no heartbeat waits for a transaction that holds rows.
    CREATE TABLE headrace.kafka_gauges (
        consumer bigint {of_consumer},
        "partition" integer,
        oldest_offset bigint,
        end_offset bigint,
        next_to_read bigint,
        next_to_apply bigint,
        PRIMARY KEY (consumer, "partition"));
    CREATE TABLE headrace.kafka_faults (
        consumer bigint {of_consumer},
        "partition" integer,
        error_class text NOT NULL,
        error text NOT NULL,
        error_offset bigint,
        skip_to bigint,
        key bytea,
        value bytea,
        PRIMARY KEY (consumer, "partition"));

    CREATE VIEW headrace.kafka_live_members AS
        SELECT * FROM headrace.kafka_members WHERE expires > pg_catalog.clock_timestamp() AND {is_connected})";

/// Format 1 had one topic for each consumer, and took the format for ogg unless it was set.
constexpr const char* format_2 = R"(
    DROP VIEW IF EXISTS headrace.kafka_consumer_status;
    CREATE TABLE headrace.kafka_topics (
        consumer bigint {of_consumer},
        topic text,
        topic_id text NOT NULL,
        is_read boolean NOT NULL DEFAULT true,
        PRIMARY KEY (consumer, topic));
    INSERT INTO headrace.kafka_topics SELECT id, topic, topic_id FROM headrace.kafka_consumers WHERE topic_id IS NOT NULL;

    -- The column topic becomes a list between commas.
    ALTER TABLE headrace.kafka_consumers ADD topic_pattern text NOT NULL DEFAULT '';
    ALTER TABLE headrace.kafka_consumers ADD has_begun boolean NOT NULL DEFAULT false;
    -- The target of a run that has its default name, or empty. Those with the same one hand their offsets on.
    ALTER TABLE headrace.kafka_consumers ADD family text;
    UPDATE headrace.kafka_consumers SET has_begun = topic_id IS NOT NULL,
        family = CASE WHEN foreground AND lower(topic) = lower(split_part(name, '/', 1))
            THEN substr(regexp_replace(substr(name, length(topic) + 1), '/[0-9-]+$', ''), 2) END;
    ALTER TABLE headrace.kafka_consumers DROP topic_id;
    {topic_columns}
    {keep_format}

    CREATE VIEW headrace.kafka_consumer_status AS
        WITH parts AS (
            SELECT c.id, c.name, coalesce(o.topic, nullif(c.topic, ''), c.topic_pattern) AS shown_topic, m.ip, m.worker,
                m.trouble, live.trouble AS any_trouble, o.*,
                CASE WHEN c.state <> 'started' THEN c.state
                    WHEN m.id IS NOT NULL THEN 'started'
                    WHEN c.foreground AND live.consumer IS NULL THEN 'stopped'
                    ELSE 'waiting start' END AS status
            FROM headrace.kafka_consumers c
                LEFT JOIN (SELECT o.* FROM headrace.kafka_offsets o LEFT JOIN headrace.kafka_topics t USING (consumer, topic)
                           WHERE t.is_read IS NOT FALSE) o ON o.consumer = c.id
                LEFT JOIN headrace.kafka_live_members m ON m.id = o.owner
                LEFT JOIN (SELECT consumer, min(trouble) AS trouble FROM headrace.kafka_live_members GROUP BY 1) live
                    ON live.consumer = c.id)
        SELECT p.name AS consumer,
            CASE WHEN status = 'started' THEN ip WHEN status = 'waiting start' THEN 'unknown' END AS ip,
            shown_topic AS topic, p.partition, status,
            g.oldest_offset AS min_offset, g.end_offset - 1 AS max_offset,
            greatest(g.next_to_read, next_offset) - 1 AS cur_offset,
            coalesce(f.error_offset, greatest(g.next_to_apply, next_offset) - 1) AS process_offset,
            next_offset - 1 AS commit_offset,
            coalesce(whole.error, f.error, trouble, other.error, any_trouble) AS exception,
            coalesce(whole.error_class, f.error_class) AS error_class,
            CASE WHEN g.end_offset IS NOT NULL
                THEN greatest(g.end_offset - coalesce(next_offset, g.oldest_offset), 0) END AS lag,
            worker, changes, passed_over, duplicates, dead_letters, batch_received, batch_committed, batch_changes
        FROM parts p
            LEFT JOIN headrace.kafka_gauges g ON (g.consumer, g.topic, g.partition) = (p.id, p.topic, p.partition)
            LEFT JOIN headrace.kafka_faults f ON (f.consumer, f.topic, f.partition) = (p.id, p.topic, p.partition)
            LEFT JOIN (SELECT consumer, min(error) AS error, min(error_class) AS error_class FROM headrace.kafka_faults
                       WHERE "partition" < 0 GROUP BY 1) whole ON whole.consumer = p.id
            LEFT JOIN (SELECT consumer, min(error) AS error FROM headrace.kafka_faults GROUP BY 1) other
                ON other.consumer = p.id
        ORDER BY p.name, shown_topic, p.partition)";

constexpr const char* keep_format = R"(
    UPDATE headrace.kafka_offsets SET memory = memory || '{"format": "ogg"}'
    WHERE NOT EXISTS (SELECT FROM headrace.kafka_settings WHERE name = 'format')
        AND consumer IN (SELECT id FROM headrace.kafka_consumers WHERE NOT settings ? 'format');)";

constexpr const char* topic_column = R"(
    ALTER TABLE headrace.{0} ADD topic text;
    UPDATE headrace.{0} SET topic = c.topic FROM headrace.kafka_consumers c WHERE c.id = consumer;
    ALTER TABLE headrace.{0} DROP CONSTRAINT {0}_pkey;
    ALTER TABLE headrace.{0} ADD PRIMARY KEY (consumer, topic, "partition");)";

}  // namespace

/// Greenplum 6 has the SQL of PostgreSQL 9.4, gives a table one key, and checks no foreign key.
void prepare_tables(headrace::Database& database) {
    const bool is_mpp = database.is_mpp();
    const char* of_consumer = is_mpp ? "" : "REFERENCES headrace.kafka_consumers ON DELETE CASCADE";
    std::string topic_columns;
    for (const char* table : {"kafka_offsets", "kafka_gauges", "kafka_faults"})
        topic_columns += fmt::format(topic_column, table);
    database.migrate(
        "headrace-kafka",
        {fmt::format(
             format_1, fmt::arg("of_consumer", of_consumer),
             fmt::arg("id", is_mpp ? "bigserial" : "bigint GENERATED ALWAYS AS IDENTITY"),
             fmt::arg("unique_names", is_mpp ? "" : "CREATE UNIQUE INDEX ON headrace.kafka_consumers (lower(name));"),
             fmt::arg("is_connected",
                      is_mpp ? "backend = ANY (ARRAY(SELECT pid FROM pg_catalog.pg_stat_get_activity(NULL)))"
                             : "EXISTS (SELECT FROM pg_catalog.pg_stat_get_activity(backend))")),
         fmt::format(format_2, fmt::arg("of_consumer", of_consumer), fmt::arg("topic_columns", topic_columns),
                     fmt::arg("keep_format", is_mpp ? "" : keep_format))});
}

}  // namespace kafka
