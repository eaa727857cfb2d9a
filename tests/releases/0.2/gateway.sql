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
CREATE SCHEMA matrixgate_internal;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE headrace.format (
    version integer NOT NULL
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
CREATE TABLE matrixgate_internal.format (
    version integer NOT NULL
);
CREATE TABLE matrixgate_internal.insert_catalog (
    id bigint NOT NULL,
    mxgate_id bigint NOT NULL,
    insert_sequence bigint NOT NULL,
    slot_id integer NOT NULL,
    session_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    status text NOT NULL,
    source text NOT NULL,
    flows_cnt integer NOT NULL,
    total_lines bigint NOT NULL,
    bytes_length bigint NOT NULL,
    target_table text NOT NULL,
    message text,
    job_id integer NOT NULL
);
CREATE SEQUENCE matrixgate_internal.insert_catalog_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE matrixgate_internal.insert_catalog_id_seq OWNED BY matrixgate_internal.insert_catalog.id;
CREATE TABLE matrixgate_internal.insert_error_log (
    catalog_id bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    received_at timestamp with time zone NOT NULL,
    line_number bigint NOT NULL,
    errmsg text NOT NULL,
    rawdata text NOT NULL
);
ALTER TABLE ONLY matrixgate_internal.insert_error_log REPLICA IDENTITY FULL;
CREATE TABLE matrixgate_internal.mxgate_process (
    id bigint NOT NULL,
    pid integer NOT NULL,
    host text NOT NULL,
    port integer NOT NULL,
    source text NOT NULL,
    database text DEFAULT current_database() NOT NULL,
    external_table_schema text NOT NULL,
    has_metrics boolean NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    exited_at timestamp with time zone,
    exited boolean DEFAULT false NOT NULL,
    schema_cleaned boolean DEFAULT false NOT NULL,
    mxgate_config json NOT NULL,
    updated_at timestamp with time zone DEFAULT now()
);
CREATE SEQUENCE matrixgate_internal.mxgate_process_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE matrixgate_internal.mxgate_process_id_seq OWNED BY matrixgate_internal.mxgate_process.id;
CREATE VIEW matrixgate_internal.mxgate_process_view AS
 SELECT id,
    pid,
    host,
    port,
    source,
    database,
    external_table_schema,
    has_metrics,
    created_at,
    exited_at,
    exited,
    schema_cleaned,
    mxgate_config,
    updated_at
   FROM matrixgate_internal.mxgate_process;
CREATE TABLE matrixgate_internal.rate_history (
    sampled_at timestamp with time zone NOT NULL,
    target_table text NOT NULL,
    rows bigint NOT NULL,
    bytes bigint NOT NULL,
    waiting_row_seconds double precision NOT NULL,
    by_minute boolean DEFAULT false NOT NULL
);
ALTER TABLE ONLY matrixgate_internal.rate_history REPLICA IDENTITY FULL;
CREATE TABLE public.t (
    id integer NOT NULL,
    body text
);
ALTER TABLE ONLY matrixgate_internal.insert_catalog ALTER COLUMN id SET DEFAULT nextval('matrixgate_internal.insert_catalog_id_seq'::regclass);
ALTER TABLE ONLY matrixgate_internal.mxgate_process ALTER COLUMN id SET DEFAULT nextval('matrixgate_internal.mxgate_process_id_seq'::regclass);
INSERT INTO headrace.format VALUES
	(1);
INSERT INTO headrace.request_keys VALUES
	('"public"."t"', 'first', 'a5a039b2c23bad57', '{"table":"public.t","rows_loaded":1,"rows_rejected":1,"rows_skipped":0,"replayed":false,"warnings":[],"rejects":[{"line":3,"column":"id","error":"invalid input syntax for type integer: \"x\"","sqlstate":"22P02"}]}', '2090-05-19 15:31:00.640712+00');
INSERT INTO matrixgate_internal.format VALUES
	(1);
INSERT INTO matrixgate_internal.insert_catalog VALUES
	(1, 1, 1, 0, 4069, '2027-01-02 11:57:40.643166+00', 'partial', 'http', 1, 2, 16, '"public"."t"', '1 malformed messages', 1);
INSERT INTO matrixgate_internal.insert_error_log VALUES
	(1, '2027-01-02 11:57:40.641373+00', '2027-01-02 11:57:40.597373+00', 3, 'invalid input syntax for type integer: "x", column id', 'x;b');
INSERT INTO matrixgate_internal.mxgate_process VALUES
	(1, 4068, 'host', 42087, 'http', 'test_0bb35612b3ff4043a92853dc8f166c4c', '_matrixgate_4068_vm_5e6cd1d7', true, '2027-01-02 11:57:40.567295+00', '2027-01-02 11:57:40.689532+00', true, true, '{"metrics_interval": 3, "interval": 100, "max_connections": 32}', NULL);
INSERT INTO matrixgate_internal.rate_history VALUES
	('2027-01-02 11:57:40.687049+00', '"public"."t"', 1, 16, 0, false);
INSERT INTO public.t VALUES
	(1, 'a');
SELECT pg_catalog.setval('headrace.labels_id_seq', 1, false);
SELECT pg_catalog.setval('matrixgate_internal.insert_catalog_id_seq', 1, true);
SELECT pg_catalog.setval('matrixgate_internal.mxgate_process_id_seq', 1, true);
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
ALTER TABLE ONLY matrixgate_internal.insert_catalog
    ADD CONSTRAINT insert_catalog_pkey PRIMARY KEY (id);
ALTER TABLE ONLY matrixgate_internal.mxgate_process
    ADD CONSTRAINT mxgate_process_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.t
    ADD CONSTRAINT t_pkey PRIMARY KEY (id);
CREATE INDEX request_keys_expires_idx ON headrace.request_keys USING btree (expires);
CREATE INDEX insert_error_log_catalog_id_idx ON matrixgate_internal.insert_error_log USING btree (catalog_id);
CREATE INDEX rate_history_by_minute_sampled_at_idx ON matrixgate_internal.rate_history USING btree (by_minute, sampled_at);
ALTER TABLE ONLY headrace.positions
    ADD CONSTRAINT positions_label_id_fkey FOREIGN KEY (label_id) REFERENCES headrace.labels(id) ON DELETE CASCADE;
