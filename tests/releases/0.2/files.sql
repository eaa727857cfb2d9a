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
CREATE TABLE headrace.files (
    target text NOT NULL COLLATE pg_catalog."C",
    file text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL,
    digest text NOT NULL,
    bytes bigint NOT NULL,
    rows bigint NOT NULL,
    rejects bigint NOT NULL,
    loaded_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    complete boolean NOT NULL,
    relation regclass
);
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
CREATE TABLE public.counted (
    id integer
);
INSERT INTO headrace.files VALUES
	('"public"."counted"', '@folder@/a.csv', '10724529:5:1798891055323586986', '5:03960b147a41837f', 5, 1, 0, '2027-01-02 11:57:35.433751+00', true, 'public.counted');
INSERT INTO headrace.format VALUES
	(1);
INSERT INTO headrace.programs VALUES
	('files', 1);
SELECT pg_catalog.setval('headrace.labels_id_seq', 1, false);
ALTER TABLE ONLY headrace.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (target, file);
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
INSERT INTO public.counted (id) SELECT generate_series(1, 1);
