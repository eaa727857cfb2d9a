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
CREATE TABLE public.counted_half (
    id integer,
    body text,
    CONSTRAINT gate CHECK ((id <> 40000))
);
CREATE TABLE public.counted_whole (
    id integer,
    body text
);
INSERT INTO headrace.format VALUES
	(1);
INSERT INTO headrace.labels OVERRIDING SYSTEM VALUE VALUES
	(2, 'spark/open/daily', '"public"."counted_whole"', 'public.counted_whole', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, '', false, false, false, false, '2027-01-02 11:58:01.163475+00'),
	(3, 'spark/359a571cd80f47d1be5cb7f1a4557dc0/0', '"public"."counted_whole"', 'public.counted_whole', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, '', false, false, false, false, '2027-01-02 11:58:02.781232+00'),
	(4, 'spark/359a571cd80f47d1be5cb7f1a4557dc0/1', '"public"."counted_whole"', 'public.counted_whole', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, '', false, false, false, false, '2027-01-02 11:58:03.03695+00'),
	(1, 'daily', '"public"."counted_whole"', 'public.counted_whole', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 2, 'spark 2 40000:5e1dec9ac32695ed', false, false, true, false, '2027-01-02 11:58:03.651499+00'),
	(6, 'daily', '"public"."counted_half"', 'public.counted_half', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, 'none', false, false, false, false, '2027-01-02 11:58:04.658155+00'),
	(7, 'spark/open/daily', '"public"."counted_half"', 'public.counted_half', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, '', false, false, false, false, '2027-01-02 11:58:04.68061+00'),
	(9, 'spark/732a62a109ab4f5fa71c74951280c345/0', '"public"."counted_half"', 'public.counted_half', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 1, '', false, false, false, false, '2027-01-02 11:58:05.065986+00'),
	(8, 'spark/732a62a109ab4f5fa71c74951280c345/1', '"public"."counted_half"', 'public.counted_half', '2027-01-02 11:57:30.391732+00', 'time format 0, zone , date order 0, decimal comma false, rename {}, key [], policy 0, skip [], formats {}', 4, '', false, false, false, false, '2027-01-02 11:58:06.566783+00');
INSERT INTO headrace.positions VALUES
	(2, '0/spark', 1, '2 359a571cd80f47d1be5cb7f1a4557dc0', false),
	(3, '0/rows', 20000, '20000:b7ba11a708a7a77b', false),
	(4, '0/rows', 20000, '20000:a663daf3ba7eee72', false),
	(7, '0/spark', 1, '2 732a62a109ab4f5fa71c74951280c345', false),
	(9, '0/rows', 20000, '20000:b7ba11a708a7a77b', false);
SELECT pg_catalog.setval('headrace.labels_id_seq', 12, true);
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
INSERT INTO public.counted_half (id) SELECT generate_series(1, 20000);
INSERT INTO public.counted_whole (id) SELECT generate_series(1, 40000);
