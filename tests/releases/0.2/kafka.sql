SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA headrace;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE headrace.format (
    version integer NOT NULL
);
CREATE TABLE headrace.kafka_consumers (
    id bigint NOT NULL,
    name text NOT NULL,
    topic text NOT NULL,
    brokers text NOT NULL,
    state text DEFAULT 'stopped'::text NOT NULL,
    foreground boolean DEFAULT false NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    settings jsonb DEFAULT '{}'::jsonb NOT NULL,
    topic_pattern text DEFAULT ''::text NOT NULL,
    has_begun boolean DEFAULT false NOT NULL,
    family text,
    CONSTRAINT kafka_consumers_state_check CHECK ((state = ANY (ARRAY['stopped'::text, 'started'::text, 'sleeping'::text])))
);
CREATE TABLE headrace.kafka_faults (
    consumer bigint NOT NULL,
    partition integer NOT NULL,
    error_class text NOT NULL,
    error text NOT NULL,
    error_offset bigint,
    skip_to bigint,
    key bytea,
    value bytea,
    topic text NOT NULL
);
CREATE TABLE headrace.kafka_gauges (
    consumer bigint NOT NULL,
    partition integer NOT NULL,
    oldest_offset bigint,
    end_offset bigint,
    next_to_read bigint,
    next_to_apply bigint,
    topic text NOT NULL
);
CREATE TABLE headrace.kafka_members (
    id bigint NOT NULL,
    consumer bigint NOT NULL,
    ip text NOT NULL,
    worker text NOT NULL,
    backend integer NOT NULL,
    expires timestamp with time zone NOT NULL,
    trouble text
);
CREATE VIEW headrace.kafka_live_members AS
 SELECT id,
    consumer,
    ip,
    worker,
    backend,
    expires,
    trouble
   FROM headrace.kafka_members
  WHERE ((expires > clock_timestamp()) AND (EXISTS ( SELECT
           FROM pg_stat_get_activity(kafka_members.backend))));
CREATE TABLE headrace.kafka_offsets (
    consumer bigint NOT NULL,
    partition integer NOT NULL,
    next_offset bigint,
    leader_epoch integer DEFAULT '-1'::integer NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    owner bigint,
    memory jsonb DEFAULT '{}'::jsonb NOT NULL,
    changes bigint DEFAULT 0 NOT NULL,
    passed_over bigint DEFAULT 0 NOT NULL,
    duplicates bigint DEFAULT 0 NOT NULL,
    dead_letters bigint DEFAULT 0 NOT NULL,
    batch_received timestamp with time zone,
    batch_committed timestamp with time zone,
    batch_changes bigint,
    topic text NOT NULL
)
WITH (fillfactor='30');
CREATE TABLE headrace.kafka_topics (
    consumer bigint NOT NULL,
    topic text NOT NULL,
    topic_id text NOT NULL,
    is_read boolean DEFAULT true NOT NULL
);
CREATE VIEW headrace.kafka_consumer_status AS
 WITH parts AS (
         SELECT c.id,
            c.name,
            COALESCE(o.topic, NULLIF(c.topic, ''::text), c.topic_pattern) AS shown_topic,
            m.ip,
            m.worker,
            m.trouble,
            live.trouble AS any_trouble,
            o.consumer,
            o.partition,
            o.next_offset,
            o.leader_epoch,
            o.epoch,
            o.owner,
            o.memory,
            o.changes,
            o.passed_over,
            o.duplicates,
            o.dead_letters,
            o.batch_received,
            o.batch_committed,
            o.batch_changes,
            o.topic,
                CASE
                    WHEN (c.state <> 'started'::text) THEN c.state
                    WHEN (m.id IS NOT NULL) THEN 'started'::text
                    WHEN (c.foreground AND (live.consumer IS NULL)) THEN 'stopped'::text
                    ELSE 'waiting start'::text
                END AS status
           FROM (((headrace.kafka_consumers c
             LEFT JOIN ( SELECT o_1.consumer,
                    o_1.partition,
                    o_1.next_offset,
                    o_1.leader_epoch,
                    o_1.epoch,
                    o_1.owner,
                    o_1.memory,
                    o_1.changes,
                    o_1.passed_over,
                    o_1.duplicates,
                    o_1.dead_letters,
                    o_1.batch_received,
                    o_1.batch_committed,
                    o_1.batch_changes,
                    o_1.topic
                   FROM (headrace.kafka_offsets o_1
                     LEFT JOIN headrace.kafka_topics t USING (consumer, topic))
                  WHERE (t.is_read IS NOT FALSE)) o ON ((o.consumer = c.id)))
             LEFT JOIN headrace.kafka_live_members m ON ((m.id = o.owner)))
             LEFT JOIN ( SELECT kafka_live_members.consumer,
                    min(kafka_live_members.trouble) AS trouble
                   FROM headrace.kafka_live_members
                  GROUP BY kafka_live_members.consumer) live ON ((live.consumer = c.id)))
        )
 SELECT p.name AS consumer,
        CASE
            WHEN (p.status = 'started'::text) THEN p.ip
            WHEN (p.status = 'waiting start'::text) THEN 'unknown'::text
            ELSE NULL::text
        END AS ip,
    p.shown_topic AS topic,
    p.partition,
    p.status,
    g.oldest_offset AS min_offset,
    (g.end_offset - 1) AS max_offset,
    (GREATEST(g.next_to_read, p.next_offset) - 1) AS cur_offset,
    COALESCE(f.error_offset, (GREATEST(g.next_to_apply, p.next_offset) - 1)) AS process_offset,
    (p.next_offset - 1) AS commit_offset,
    COALESCE(whole.error, f.error, p.trouble, other.error, p.any_trouble) AS exception,
    COALESCE(whole.error_class, f.error_class) AS error_class,
        CASE
            WHEN (g.end_offset IS NOT NULL) THEN GREATEST((g.end_offset - COALESCE(p.next_offset, g.oldest_offset)), (0)::bigint)
            ELSE NULL::bigint
        END AS lag,
    p.worker,
    p.changes,
    p.passed_over,
    p.duplicates,
    p.dead_letters,
    p.batch_received,
    p.batch_committed,
    p.batch_changes
   FROM ((((parts p
     LEFT JOIN headrace.kafka_gauges g ON (((g.consumer = p.id) AND (g.topic = p.topic) AND (g.partition = p.partition))))
     LEFT JOIN headrace.kafka_faults f ON (((f.consumer = p.id) AND (f.topic = p.topic) AND (f.partition = p.partition))))
     LEFT JOIN ( SELECT kafka_faults.consumer,
            min(kafka_faults.error) AS error,
            min(kafka_faults.error_class) AS error_class
           FROM headrace.kafka_faults
          WHERE (kafka_faults.partition < 0)
          GROUP BY kafka_faults.consumer) whole ON ((whole.consumer = p.id)))
     LEFT JOIN ( SELECT kafka_faults.consumer,
            min(kafka_faults.error) AS error
           FROM headrace.kafka_faults
          GROUP BY kafka_faults.consumer) other ON ((other.consumer = p.id)))
  ORDER BY p.name, p.shown_topic, p.partition;
ALTER TABLE headrace.kafka_consumers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME headrace.kafka_consumers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE SEQUENCE headrace.kafka_epochs
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE headrace.kafka_settings (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE headrace.labels (
    id bigint NOT NULL,
    label text NOT NULL,
    target text NOT NULL,
    relation regclass,
    last_recovery timestamp with time zone,
    reading text DEFAULT ''::text NOT NULL,
    epoch bigint DEFAULT 1 NOT NULL,
    fingerprint text DEFAULT ''::text NOT NULL,
    initialized boolean DEFAULT false NOT NULL,
    created boolean DEFAULT false NOT NULL,
    complete boolean DEFAULT false NOT NULL,
    finalized boolean DEFAULT false NOT NULL,
    last_run timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE headrace.labels ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME headrace.labels_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE headrace.positions (
    label_id bigint NOT NULL,
    split text NOT NULL COLLATE pg_catalog."C",
    reached numeric(20,0) NOT NULL,
    state text NOT NULL,
    counts_lines boolean NOT NULL
);
CREATE TABLE headrace.programs (
    name text NOT NULL,
    version integer NOT NULL
);
CREATE TABLE headrace.request_keys (
    target text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL,
    receipt text NOT NULL,
    expires timestamp with time zone NOT NULL
);
CREATE TABLE public.dead (
    consumer text NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    message_offset bigint NOT NULL,
    error_class text NOT NULL,
    error text NOT NULL,
    table_name text,
    column_name text,
    key bytea,
    value bytea NOT NULL,
    failed_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.t (
    id integer
);
INSERT INTO headrace.format VALUES
	(1);
INSERT INTO headrace.kafka_consumers OVERRIDING SYSTEM VALUE VALUES
	(1, 'c', '@topic@', '@brokers@', 'started', false, 1, '{"map": "shop.item=t", "ignore_pos": "off", "dead_letter_table": "dead"}', '', true, NULL);
INSERT INTO headrace.kafka_gauges VALUES
	(1, 0, 0, 3, NULL, NULL, '@topic@');
INSERT INTO headrace.kafka_offsets VALUES
	(1, 0, 3, 0, 2, 1, '{"pos": "20", "format": "ogg"}', 2, 0, 0, 1, NULL, NULL, NULL, '@topic@');
INSERT INTO headrace.kafka_topics VALUES
	(1, '@topic@', '@topic_id@', true);
INSERT INTO headrace.programs VALUES
	('headrace-kafka', 2);
INSERT INTO public.dead VALUES
	('c', '@topic@', 0, 1, 'JSON parsing', 'the message is not valid JSON: it starts with "not JSON"', NULL, NULL, NULL, '\x6e6f74204a534f4e', '2027-01-02 11:57:42.666364+00');
INSERT INTO public.t VALUES
	(1),
	(2);
SELECT pg_catalog.setval('headrace.kafka_consumers_id_seq', 1, true);
SELECT pg_catalog.setval('headrace.kafka_epochs', 2, true);
SELECT pg_catalog.setval('headrace.labels_id_seq', 1, false);
ALTER TABLE ONLY headrace.kafka_consumers
    ADD CONSTRAINT kafka_consumers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY headrace.kafka_faults
    ADD CONSTRAINT kafka_faults_pkey PRIMARY KEY (consumer, topic, partition);
ALTER TABLE ONLY headrace.kafka_gauges
    ADD CONSTRAINT kafka_gauges_pkey PRIMARY KEY (consumer, topic, partition);
ALTER TABLE ONLY headrace.kafka_members
    ADD CONSTRAINT kafka_members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY headrace.kafka_offsets
    ADD CONSTRAINT kafka_offsets_pkey PRIMARY KEY (consumer, topic, partition);
ALTER TABLE ONLY headrace.kafka_settings
    ADD CONSTRAINT kafka_settings_pkey PRIMARY KEY (name);
ALTER TABLE ONLY headrace.kafka_topics
    ADD CONSTRAINT kafka_topics_pkey PRIMARY KEY (consumer, topic);
ALTER TABLE ONLY headrace.labels
    ADD CONSTRAINT labels_label_target_key UNIQUE (label, target);
ALTER TABLE ONLY headrace.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY headrace.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (label_id, split);
ALTER TABLE ONLY headrace.programs
    ADD CONSTRAINT programs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY headrace.request_keys
    ADD CONSTRAINT request_keys_pkey PRIMARY KEY (target, key);
CREATE UNIQUE INDEX kafka_consumers_lower_idx ON headrace.kafka_consumers USING btree (lower(name));
CREATE INDEX request_keys_expires_idx ON headrace.request_keys USING btree (expires);
ALTER TABLE ONLY headrace.kafka_faults
    ADD CONSTRAINT kafka_faults_consumer_fkey FOREIGN KEY (consumer) REFERENCES headrace.kafka_consumers(id) ON DELETE CASCADE;
ALTER TABLE ONLY headrace.kafka_gauges
    ADD CONSTRAINT kafka_gauges_consumer_fkey FOREIGN KEY (consumer) REFERENCES headrace.kafka_consumers(id) ON DELETE CASCADE;
ALTER TABLE ONLY headrace.kafka_members
    ADD CONSTRAINT kafka_members_consumer_fkey FOREIGN KEY (consumer) REFERENCES headrace.kafka_consumers(id) ON DELETE CASCADE;
ALTER TABLE ONLY headrace.kafka_offsets
    ADD CONSTRAINT kafka_offsets_consumer_fkey FOREIGN KEY (consumer) REFERENCES headrace.kafka_consumers(id) ON DELETE CASCADE;
ALTER TABLE ONLY headrace.kafka_topics
    ADD CONSTRAINT kafka_topics_consumer_fkey FOREIGN KEY (consumer) REFERENCES headrace.kafka_consumers(id) ON DELETE CASCADE;
ALTER TABLE ONLY headrace.positions
    ADD CONSTRAINT positions_label_id_fkey FOREIGN KEY (label_id) REFERENCES headrace.labels(id) ON DELETE CASCADE;
