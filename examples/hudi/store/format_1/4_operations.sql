-- The operations that users call. `install` gives each a namesake in a schema on their search path.

CREATE FUNCTION headrace.hudi_source(source regclass) RETURNS headrace.hudi_sources LANGUAGE plpgsql STABLE AS $$
DECLARE
    attached headrace.hudi_sources;
BEGIN
    IF NOT has_table_privilege(source, 'SELECT') THEN
        RAISE 'permission denied: the role % lacks SELECT on the source %', current_user, source
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    SELECT * INTO attached FROM headrace.hudi_sources WHERE relation = source;
    IF NOT FOUND THEN
        RAISE '% is not a Hudi source', source USING ERRCODE = 'wrong_object_type',
            HINT = 'Make one with: headrace-hudi attach NAME PATH';
    END IF;
    RETURN attached;
END $$;

CREATE FUNCTION headrace.hudi_quoted(name text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident(name)) part);
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN quote_ident(name);
END $$;

-- What selecting from an attached source does.
CREATE FUNCTION headrace.hudi_has_no_rows_here() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE 'this view only names a Hudi table, and cannot be read' USING ERRCODE = 'feature_not_supported',
        HINT = 'Sync it into a table with hudi_sync(target, source).';
END $$;

CREATE FUNCTION headrace.hudi_get_options(source regclass, OUT key text, OUT value text)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT * FROM jsonb_each_text(headrace.hudi_ask(jsonb_build_object(
        'call', 'options', 'source', (headrace.hudi_source(source)).id))) ORDER BY key COLLATE "C" $$;

CREATE FUNCTION headrace.hudi_get_max_commit(source regclass, OUT max_commit text, OUT write_time timestamptz)
LANGUAGE sql AS $$
    SELECT answer ->> 0, (answer ->> 1)::timestamptz FROM headrace.hudi_ask(jsonb_build_object(
        'call', 'max_commit', 'source', (headrace.hudi_source(source)).id)) answer $$;

CREATE FUNCTION headrace.hudi_get_commit(source regclass, start text, n bigint,
    OUT end_commit text, OUT write_time timestamptz) LANGUAGE sql AS $$
    SELECT answer ->> 0, (answer ->> 1)::timestamptz FROM headrace.hudi_ask(jsonb_build_object(
        'call', 'commit', 'source', (headrace.hudi_source(source)).id, 'start', start, 'n', n)) answer $$;

CREATE FUNCTION headrace.hudi_setting_name(source regclass, ending text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws('.', 'hoodie', nspname, relname, 'consume', ending)
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = source $$;

CREATE FUNCTION headrace.pg_show_custom_settings(OUT name text, OUT setting text, OUT unit text, OUT category text,
    OUT short_desc text, OUT extra_desc text, OUT context text, OUT vartype text, OUT source text, OUT min_val text,
    OUT max_val text, OUT enumvals text[], OUT boot_val text, OUT reset_val text, OUT sourcefile text,
    OUT sourceline integer) RETURNS SETOF record LANGUAGE sql STABLE AS $$
    SELECT name, current_setting(name, true), NULL, 'Customized Options', meaning, NULL, 'user', 'string', 'session',
        NULL, NULL, NULL::text[], NULL, NULL, NULL, NULL::integer
    FROM headrace.hudi_sources, (VALUES
        ('mode', 'snapshot, or incremental to start after a commit'),
        ('start.timestamp', 'The commit after which an incremental sync starts'),
        ('ending.timestamp', 'The last commit that a sync applies')) known (ending, meaning),
        headrace.hudi_setting_name(relation, ending) name
    WHERE current_setting(name, true) <> '' ORDER BY name $$;

-- What those settings ask of a sync.
CREATE FUNCTION headrace.hudi_bounds(source regclass, OUT after text, OUT until text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    mode text := lower(nullif(current_setting(headrace.hudi_setting_name(source, 'mode'), true), ''));
BEGIN
    IF mode NOT IN ('snapshot', 'incremental') THEN
        RAISE '% must be snapshot or incremental', headrace.hudi_setting_name(source, 'mode')
            USING ERRCODE = 'invalid_parameter_value';
    ELSIF mode = 'incremental' THEN
        after := current_setting(headrace.hudi_setting_name(source, 'start.timestamp'), true);
    END IF;
    until := current_setting(headrace.hudi_setting_name(source, 'ending.timestamp'), true);
END $$;

CREATE FUNCTION headrace.hudi_sync_custom(target regclass, source regclass, map text) RETURNS text LANGUAGE sql AS $$
    SELECT headrace.hudi_ask(jsonb_build_object('call', 'sync', 'source', id, 'target', target::oid::text,
        'map', map::jsonb, 'after', after, 'until', until)) #>> '{}'
    FROM headrace.hudi_source(source), headrace.hudi_bounds(source) $$;

CREATE FUNCTION headrace.hudi_sync(target regclass, source regclass) RETURNS text LANGUAGE sql AS $$
    SELECT headrace.hudi_sync_custom(target, source, NULL) $$;

CREATE FUNCTION headrace.hudi_show_sync_state(OUT target_tbl text, OUT source_ftbl text, OUT payload_type text,
    OUT precombine_key text, OUT latest_commit text) RETURNS SETOF record LANGUAGE sql STABLE AS $$
    SELECT target::text, source, payload_type, precombine_key, latest_commit FROM headrace.hudi_syncs
    WHERE target IN (SELECT oid FROM pg_class) ORDER BY 1 $$;

CREATE FUNCTION headrace.hudi_start_from(target regclass, source headrace.hudi_sources, commit text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    complaint text := headrace.hudi_lacking_privileges(target);
BEGIN
    IF complaint IS NOT NULL THEN
        RAISE '%', complaint USING ERRCODE = 'insufficient_privilege';
    ELSIF commit IS NULL OR commit !~ '^[0-9]{14}([0-9]{3})?$' THEN
        RAISE '"%" is not a commit, which has 17 digits, as 20230511114021573, or 14', commit
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    INSERT INTO headrace.hudi_syncs AS sync (target, source, payload_type, precombine_key, latest_commit, start_from)
    VALUES ($1, coalesce($2.relation::text, $2.path), nullif($2.facts ->> 'payload_class', ''),
            nullif(array_to_string(headrace.hudi_texts($2.facts -> 'ordering'), ','), ''), commit, commit)
    ON CONFLICT ON CONSTRAINT hudi_syncs_pkey DO UPDATE
        SET version = sync.version + 1, source = excluded.source, latest_commit = $3, start_from = $3, had_rows = false;
    RAISE NOTICE 'set sync commit successfully: the next sync of % starts after %', target, commit;
    RETURN commit;
END $$;

CREATE FUNCTION headrace.hudi_set_first_commit(target regclass, source headrace.hudi_sources, commit text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    task uuid := (SELECT id FROM headrace.hudi_tasks t WHERE t.target = $1);
BEGIN
    IF task IS NOT NULL THEN
        RAISE 'the task % has already been submitted for %; pause it, and set the commit by its id', task, target
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    RETURN headrace.hudi_start_from(target, source, commit);
END $$;

CREATE FUNCTION headrace.hudi_set_sync_commit(target regclass, source regclass, commit text) RETURNS text
LANGUAGE sql AS $$ SELECT headrace.hudi_set_first_commit(target, headrace.hudi_source(source), commit) $$;
