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
CREATE TABLE public.counted_arrow (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_avro (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_state (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_xlsx (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
CREATE TABLE public.counted_zip (
    id integer,
    note text,
    CONSTRAINT gate CHECK ((id <> 9500))
);
INSERT INTO headrace.format VALUES
	(1);
INSERT INTO headrace.labels OVERRIDING SYSTEM VALUE VALUES
	(1, 'nightly', '"public"."counted_zip"', 'public.counted_zip', '2027-01-02 11:59:12.484219+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, shaping 272e21896c67563d, skip [], formats {"id": "decimal-point"}', 1, '30695:5d3a637da489919f', false, false, false, false, '2027-01-02 11:59:14.57643+00'),
	(2, 'nightly', '"public"."counted_avro"', 'public.counted_avro', '2027-01-02 11:59:12.484219+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, shaping 272e21896c67563d, skip [], formats {"id": "decimal-point"}', 1, '5589:b4aeeb7800912de9', false, false, false, false, '2027-01-02 11:59:14.654626+00'),
	(3, 'nightly', '"public"."counted_arrow"', 'public.counted_arrow', '2027-01-02 11:59:12.484219+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, shaping 272e21896c67563d, skip [], formats {"id": "decimal-point"}', 1, '49338:b1843d4d3121ac1b', false, false, false, false, '2027-01-02 11:59:14.758875+00'),
	(4, 'nightly', '"public"."counted_xlsx"', 'public.counted_xlsx', '2027-01-02 11:59:12.484219+00', 'time format 2, zone Europe/Paris, date order 2, decimal comma true, rename {"number": "id"}, key [], policy 0, shaping 272e21896c67563d, skip [], formats {"id": "decimal-point"}', 1, '96939:d337a5f2579ef490', false, false, false, false, '2027-01-02 11:59:14.846453+00'),
	(5, 'nightly', '"public"."counted_state"', 'public.counted_state', '2027-01-02 11:59:12.484219+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, '', false, false, false, false, '2027-01-02 11:59:14.958927+00');
INSERT INTO headrace.positions VALUES
	(1, '0/000000:000000:000000000000000', 5001, '148893:0000000000000000', true),
	(1, '0/000000:000001:000000000000000', 4001, '150001:0000000000000000', true),
	(2, '0/000000:#000000000000000', 1, '', false),
	(3, '0/000000:000000000000', 9001, '', true),
	(4, '0/000000:000000:000000000000007', 9002, '60894:ce96876c0440c6da', true),
	(5, '0/p', 9, '', false),
	(5, 'state/1/0', 9, '9000', false);
SELECT pg_catalog.setval('headrace.labels_id_seq', 5, true);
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
INSERT INTO public.counted_arrow (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_avro (id) SELECT generate_series(1, 8192);
INSERT INTO public.counted_state (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_xlsx (id) SELECT generate_series(1, 9000);
INSERT INTO public.counted_zip (id) SELECT generate_series(1, 9000);
