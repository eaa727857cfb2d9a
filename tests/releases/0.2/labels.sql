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
CREATE TABLE public.counted_csv (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_gzip (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_jsonl (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_memory (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_parquet (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_piped (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_whole (
    id integer,
    note text
);
CREATE TABLE public.counted_wide (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
INSERT INTO headrace.format VALUES
	(1);
INSERT INTO headrace.labels OVERRIDING SYSTEM VALUE VALUES
	(1, 'nightly', '"public"."counted_csv"', 'public.counted_csv', '2027-01-02 11:57:30.391732+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, skip [], formats {}', 1, '792906:fce705aeaaa1a502', false, false, false, false, '2027-01-02 11:57:32.661913+00'),
	(2, 'nightly', '"public"."counted_jsonl"', 'public.counted_jsonl', '2027-01-02 11:57:30.391732+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, skip [], formats {}', 1, '828894:a1d09d35edb1d8c4', false, false, false, false, '2027-01-02 11:57:32.782029+00'),
	(3, 'nightly', '"public"."counted_gzip"', 'public.counted_gzip', '2027-01-02 11:57:30.391732+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, skip [], formats {}', 1, '30281:d422f4a30f98b02c', false, false, false, false, '2027-01-02 11:57:32.904067+00'),
	(4, 'nightly', '"public"."counted_parquet"', 'public.counted_parquet', '2027-01-02 11:57:30.391732+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, skip [], formats {}', 1, '1055:1df7fafada51a54d', false, false, false, false, '2027-01-02 11:57:33.093704+00'),
	(5, 'nightly', '"public"."counted_wide"', 'public.counted_wide', '2027-01-02 11:57:30.391732+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, skip [], formats {}', 1, '5132:d4c5accce831ff4b', false, false, false, false, '2027-01-02 11:57:33.239888+00'),
	(6, 'nightly', '"public"."counted_piped"', 'public.counted_piped', '2027-01-02 11:57:30.391732+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, skip [], formats {}', 1, '', false, false, false, false, '2027-01-02 11:57:33.393358+00'),
	(7, 'nightly', '"public"."counted_memory"', 'public.counted_memory', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, 'rows:12000:415d56509ad1998d', false, false, false, false, '2027-01-02 11:57:33.525835+00'),
	(8, 'nightly', '"public"."counted_whole"', 'public.counted_whole', '2027-01-02 11:57:30.391732+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, skip [], formats {}', 1, '792906:fce705aeaaa1a502', false, false, true, false, '2027-01-02 11:57:33.674675+00');
INSERT INTO headrace.positions VALUES
	(1, '0/000000:000000000000012', 3990, '262101:f363116f8d497a90', true),
	(1, '0/000000:000000000262113', 7961, '262086:f363116f8d497a90', true),
	(1, '0/000000:000000000524199', 9002, '262141:f363116f8d497a90', true),
	(2, '0/000000:000000000000000', 3816, '262128:0000000000000000', true),
	(2, '0/000000:000000000262128', 7615, '262131:0000000000000000', true),
	(2, '0/000000:000000000524259', 9001, '262075:0000000000000000', true),
	(3, '0/000000:000000000000012', 3990, '262101:f363116f8d497a90', true),
	(3, '0/000000:000000000262113', 7961, '262086:f363116f8d497a90', true),
	(3, '0/000000:000000000524199', 9002, '262141:f363116f8d497a90', true),
	(4, '0/000000:000000000000001', 4097, '', true),
	(4, '0/000000:000000000004097', 7001, '', true),
	(4, '0/000000:000000000007001', 9001, '', true),
	(5, '0/000000:000000000000001', 1725, '', true),
	(5, '0/000000:000000000001725', 3449, '', true),
	(5, '0/000000:000000000003449', 5173, '', true),
	(5, '0/000000:000000000005173', 6897, '', true),
	(5, '0/000000:000000000006897', 7001, '', true),
	(5, '0/000000:000000000007001', 8725, '', true),
	(5, '0/000000:000000000008725', 9001, '', true),
	(6, '0/000000:000000000000012', 3990, '262101:907a4568f8c0d7e9', true),
	(6, '0/000000:000000000262113', 7961, '262086:1b1ba9ee208e1c8e', true),
	(6, '0/000000:000000000524199', 9002, '262141:d252048afa050a0a', true),
	(7, '0/000000000000', 9001, '', true);
SELECT pg_catalog.setval('headrace.labels_id_seq', 8, true);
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
CREATE INDEX request_keys_expires_idx ON headrace.request_keys USING btree (expires);
ALTER TABLE ONLY headrace.positions
    ADD CONSTRAINT positions_label_id_fkey FOREIGN KEY (label_id) REFERENCES headrace.labels(id) ON DELETE CASCADE;
INSERT INTO public.counted_csv (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_gzip (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_jsonl (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_memory (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_parquet (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_piped (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_whole (id) SELECT generate_series(1, 12000);
INSERT INTO public.counted_wide (id) SELECT generate_series(1, 9000);
