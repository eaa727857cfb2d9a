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
CREATE SCHEMA headrace_migration;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE headrace_migration.plan (
    format integer NOT NULL,
    plan text NOT NULL
);
CREATE TABLE headrace_migration.progress (
    format integer NOT NULL,
    applied numeric(20,0) NOT NULL
);
CREATE TABLE headrace_migration.steps (
    number integer NOT NULL,
    table_name text NOT NULL,
    locks_table boolean NOT NULL,
    title text NOT NULL,
    sql text NOT NULL,
    done boolean DEFAULT false NOT NULL
);
CREATE TABLE public.counted (
    id integer NOT NULL
);
CREATE MATERIALIZED VIEW public.gated AS
 SELECT (pg_advisory_xact_lock_shared((1)::bigint))::text AS pg_advisory_xact_lock_shared
  WITH NO DATA;
INSERT INTO headrace_migration.plan VALUES
	(1, '{"defined":2,"filter":{"exclude_schemas":[],"exclude_tables":[],"schemas":[],"tables":[]},"fingerprint":"4963e372b382996c","has_large_objects":true,"keep_owners":true,"left_out":[],"makes_tables":true,"materialized_views":["public.gated"],"not_copied":[],"restoring_sql":[],"sequences":[],"slot":"","source":"@source@","stage":1,"tables":[{"destination":"public.counted","file":16384,"is_followed":false,"oid":16384,"signature":"46505e4620b79bd93ac02bae2681ba2c","sql":"public.counted"}],"unfinished_columns":{}}');
INSERT INTO headrace_migration.progress VALUES
	(1, 0);
INSERT INTO headrace_migration.steps VALUES
	(0, 'public.counted', true, 'constraint public.counted counted_pkey', 'SET LOCAL default_tablespace = '''';
ALTER TABLE ONLY public.counted
    ADD CONSTRAINT counted_pkey PRIMARY KEY (id);
', true);
ALTER TABLE ONLY headrace_migration.plan
    ADD CONSTRAINT plan_pkey PRIMARY KEY (format);
ALTER TABLE ONLY headrace_migration.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (format);
ALTER TABLE ONLY headrace_migration.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.counted
    ADD CONSTRAINT counted_pkey PRIMARY KEY (id);
INSERT INTO public.counted (id) SELECT generate_series(1, 2);
