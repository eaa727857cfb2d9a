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
CREATE FUNCTION headrace.hudi_ask(request jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    bytes bytea := convert_to((request || jsonb_build_object('role', current_user))::text, 'UTF8');
    last integer := (length(bytes) - 1) / 383;
    first_ticket integer := (('x' || left(gen_random_uuid()::text, 5))::bit(20)::integer | 1) * 2048;
    answer jsonb;
    notice text;
BEGIN
    IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RAISE 'a worker''s answer can be seen only under READ COMMITTED' USING ERRCODE = 'feature_not_supported';
    ELSIF last >= 512 THEN
        RAISE 'the request is longer than 190 kB' USING ERRCODE = 'program_limit_exceeded';
    END IF;
    FOR place IN 0..last LOOP
        answer := headrace.hudi_hand_over(
            CASE place WHEN last THEN '.' ELSE '+' END::bytea || substr(bytes, place * 383 + 1, 383), first_ticket + place);
    END LOOP;
    FOREACH notice IN ARRAY headrace.hudi_texts(answer -> 'notices') LOOP RAISE NOTICE '%', notice; END LOOP;
    IF answer ? 'error' THEN RAISE '%', answer ->> 'error' USING ERRCODE = answer ->> 'sqlstate'; END IF;
    RETURN answer -> 'result';
END $$;
CREATE FUNCTION headrace.hudi_bounds(source regclass, OUT after text, OUT until text) RETURNS record
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION headrace.hudi_check(target regclass, facts jsonb, map jsonb, OUT target_column text, OUT source_column text, OUT in_key boolean) RETURNS SETOF record
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    key text[] := headrace.hudi_texts(facts -> 'key');
    has_meta_fields boolean := facts ->> 'has_meta_fields';
    partition_fields text[] := headrace.hudi_texts(facts -> 'partition')
        || CASE WHEN has_meta_fields THEN '{_hoodie_partition_path}'::text[] END;
    fed_by text[];
    added text[];
BEGIN
    IF headrace.hudi_lacking_privileges(target) IS NULL THEN
        fed_by := ARRAY(
            SELECT headrace.hudi_feeds(target, facts, map) ->> attname
            FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
            WHERE conrelid = target AND contype = 'p');
        added := ARRAY(SELECT unnest(fed_by) INTERSECT SELECT unnest(partition_fields) EXCEPT SELECT unnest(key));
        IF added <> '{}' THEN
            IF has_meta_fields AND '_hoodie_record_key' = ANY (fed_by) THEN key := '{_hoodie_record_key}'; END IF;
            facts := (SELECT json_object_agg(name, CASE name WHEN 'key' THEN to_json(key || added) ELSE fact::json END)
                      FROM jsonb_each(facts) known (name, fact));
        END IF;
    END IF;
    RETURN QUERY SELECT * FROM headrace.hudi_check_with_key(target, facts, map);
END $$;
CREATE FUNCTION headrace.hudi_check_with_key(target regclass, facts jsonb, map jsonb, OUT target_column text, OUT source_column text, OUT in_key boolean) RETURNS SETOF record
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    complaint text := headrace.hudi_lacking_privileges(target);
    record_key text[] := headrace.hudi_texts(facts -> 'key');
    primary_key text[] := ARRAY(
        SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE conrelid = target AND contype = 'p' ORDER BY attnum);
    feeds jsonb;
    fed_by text[];
    field text;
BEGIN
    IF complaint IS NOT NULL THEN RAISE '%', complaint USING ERRCODE = 'insufficient_privilege'; END IF;
    feeds := headrace.hudi_feeds(target, facts, map);
    fed_by := ARRAY(SELECT feeds ->> name FROM unnest(primary_key) name);
    IF primary_key = '{}' THEN
        complaint := format('has no primary key; it needs one equal to the source''s record key (%s)',
                            array_to_string(record_key, ', '));
    ELSIF fed_by = '{_hoodie_record_key}' AND NOT (facts ->> 'has_meta_fields')::boolean THEN
        complaint := 'has _hoodie_record_key as its primary key, but the source does not fill in that field';
    ELSIF fed_by <> '{_hoodie_record_key}' AND NOT (fed_by @> record_key AND record_key @> fed_by) THEN
        complaint := format('has the primary key (%s), which is not equal to the source''s record key (%s)',
                            array_to_string(primary_key, ', '), array_to_string(record_key, ', '));
    END IF;
    FOREACH field IN ARRAY headrace.hudi_texts(facts -> 'ordering') LOOP
        IF field NOT IN (SELECT value FROM jsonb_each_text(feeds)) THEN
            complaint := coalesce(complaint, format('has no column for the source''s precombine field "%s"', field));
        END IF;
    END LOOP;
    IF ARRAY(SELECT jsonb_object_keys(feeds)) <@ primary_key THEN
        complaint := coalesce(complaint, 'has no column outside its primary key that the source feeds');
    END IF;
    IF complaint IS NOT NULL THEN
        RAISE 'the target % %', target, complaint USING ERRCODE = 'invalid_table_definition';
    END IF;
    RETURN QUERY SELECT attname::text COLLATE "default", feeds ->> attname, attname = ANY (primary_key)
        FROM pg_attribute WHERE attrelid = target AND feeds ? attname ORDER BY attnum;
END $$;
CREATE FUNCTION headrace.hudi_create_sql(name text, facts jsonb, map jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH theirs AS (
        SELECT item ->> 'name' AS source, item ->> 'type' AS type, (item ->> 'is_meta')::boolean AS is_meta, place
        FROM jsonb_array_elements(facts -> 'columns') WITH ORDINALITY list (item, place)),
    made AS (
        SELECT * FROM headrace.hudi_entries(facts, map) LEFT JOIN theirs USING (source)
        UNION ALL SELECT source, source, type, is_meta, place FROM theirs
        WHERE map IS NULL AND (NOT is_meta OR facts -> 'key' ? source)),
    key AS (
        SELECT min(quote_ident(target)) AS name, number
        FROM unnest(headrace.hudi_texts(facts -> 'key')) WITH ORDINALITY field (source, number) JOIN made USING (source)
        GROUP BY number)
    SELECT format('CREATE TABLE %s (%s%s)', name,
        string_agg(quote_ident(target) || ' ' || type, ', ' ORDER BY place, target),
        ', PRIMARY KEY (' || coalesce((SELECT string_agg(key.name, ', ' ORDER BY number) FROM key),
                                      min(quote_ident(target)) FILTER (WHERE source = '_hoodie_record_key')) || ')')
    FROM made $$;
CREATE FUNCTION headrace.hudi_entries(facts jsonb, map jsonb, OUT target text, OUT source text) RETURNS SETOF record
    LANGUAGE plpgsql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    columns text[] := headrace.hudi_texts(facts -> 'columns');
    named text;
BEGIN
    IF columns = '{}' THEN
        RAISE 'the source has no commit and no schema yet' USING ERRCODE = 'object_not_in_prerequisite_state';
    ELSIF jsonb_typeof(map) <> 'object' THEN
        RAISE 'the map must be a JSON object, as {"target column": "source column"}'
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    FOR target, named IN SELECT * FROM jsonb_each_text(map) LOOP
        source := headrace.hudi_pick(named, columns);
        IF source IS NULL THEN
            RAISE 'the source has no column "%"; it has: %', named, array_to_string(columns, ', ')
                USING ERRCODE = 'undefined_column';
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
CREATE FUNCTION headrace.hudi_feeds(target regclass, facts jsonb, map jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    columns text[] := ARRAY(
        SELECT attname FROM pg_attribute a WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
            AND coalesce(row_to_json(a) ->> 'attgenerated', '') = '');
    theirs text[] := headrace.hudi_texts(facts -> 'columns');
    fed text[] := '{}';
    feeders text[] := '{}';
    entry record;
    name text;
BEGIN
    FOR entry IN SELECT * FROM headrace.hudi_entries(facts, map) LOOP
        name := headrace.hudi_pick(entry.target, columns);
        IF name IS NULL THEN
            RAISE 'the target % has no column "%" that takes values', target, entry.target
                USING ERRCODE = 'undefined_column';
        ELSIF name = ANY (fed) THEN
            RAISE 'the target column "%" is named twice', name USING ERRCODE = 'duplicate_column';
        END IF;
        fed := fed || name;
        feeders := feeders || entry.source;
    END LOOP;
    IF map IS NOT NULL THEN RETURN json_object(fed, feeders); END IF;
    -- The server cuts a name to 63 bytes.
    RETURN (SELECT coalesce(json_object_agg(own, feeder), '{}') FROM (
        SELECT own, coalesce(headrace.hudi_pick(own, theirs),
            (SELECT min(whole) FROM unnest(theirs) whole WHERE whole::name = own::name HAVING count(*) = 1)) AS feeder
        FROM unnest(columns) own) found WHERE feeder IS NOT NULL);
END $$;
CREATE FUNCTION headrace.hudi_get_commit(source regclass, start text, n bigint, OUT end_commit text, OUT write_time timestamp with time zone) RETURNS record
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT answer ->> 0, (answer ->> 1)::timestamptz FROM headrace.hudi_ask(jsonb_build_object(
        'call', 'commit', 'source', (headrace.hudi_source(source)).id, 'start', start, 'n', n)) answer $$;
CREATE FUNCTION headrace.hudi_get_max_commit(source regclass, OUT max_commit text, OUT write_time timestamp with time zone) RETURNS record
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT answer ->> 0, (answer ->> 1)::timestamptz FROM headrace.hudi_ask(jsonb_build_object(
        'call', 'max_commit', 'source', (headrace.hudi_source(source)).id)) answer $$;
CREATE FUNCTION headrace.hudi_get_options(source regclass, OUT key text, OUT value text) RETURNS SETOF record
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT * FROM jsonb_each_text(headrace.hudi_ask(jsonb_build_object(
        'call', 'options', 'source', (headrace.hudi_source(source)).id))) ORDER BY key COLLATE "C" $$;
CREATE FUNCTION headrace.hudi_hand_over(piece bytea, number integer) RETURNS jsonb
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    taken record;
    polls integer := 0;
BEGIN
    -- Leaving the block by an exception lets go of the locks.
    BEGIN
        PERFORM pg_advisory_xact_lock_shared(('x68' || lpad(to_hex(place), 2, '0')
            || rpad(encode(substr(piece, place * 6 + 1, 6), 'hex'), 12, '0'))::bit(64)::bigint)
        FROM generate_series(0, (length(piece) - 1) / 6) place;
        PERFORM pg_advisory_xact_lock_shared(1752523881, 0), pg_advisory_xact_lock_shared(1752523881, number);
        LOOP
            SELECT worker, answer INTO taken FROM headrace.hudi_requests
            WHERE backend = pg_backend_pid() AND ticket = number;
            EXIT WHEN taken.answer IS NOT NULL;
            IF NOT headrace.hudi_is_alive(taken.worker) THEN
                RAISE 'no headrace-hudi worker is alive to read the source' USING ERRCODE = 'object_not_in_prerequisite_state',
                    HINT = 'Start one with: headrace-hudi worker';
            END IF;
            polls := polls + 1;
            IF polls % 50 = 0 THEN
                PERFORM pg_stat_clear_snapshot();
                PERFORM FROM pg_stat_activity WHERE application_name LIKE 'headrace-hudi %'
                    AND pg_backend_pid() = ANY (pg_blocking_pids(pid));
                IF FOUND THEN
                    RAISE 'the worker is waiting for a lock that this transaction holds'
                        USING ERRCODE = 'deadlock_detected', HINT = 'Commit first.';
                END IF;
            END IF;
            PERFORM pg_sleep(0.02);
        END LOOP;
        RAISE SQLSTATE 'HR000';
    EXCEPTION WHEN SQLSTATE 'HR000' THEN
        RETURN taken.answer;
    END;
END $$;
CREATE FUNCTION headrace.hudi_has_no_rows_here() RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RAISE 'this view only names a Hudi table, and cannot be read' USING ERRCODE = 'feature_not_supported',
        HINT = 'Sync it into a table with hudi_sync(target, source).';
END $$;
CREATE FUNCTION headrace.hudi_held_out(OUT backend integer, OUT ticket integer, OUT login oid, OUT piece bytea) RETURNS SETOF record
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
BEGIN
    -- pg_locks is costly, and this lock is free unless someone is asking.
    IF pg_try_advisory_xact_lock(1752523881, 0) THEN RETURN; END IF;
    RETURN QUERY
        WITH held AS MATERIALIZED (
            SELECT pid, objsubid, classid::bigint AS high, objid::bigint AS low FROM pg_locks
            WHERE locktype = 'advisory' AND granted AND mode = 'ShareLock'
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
        SELECT pid, low::integer, usesysid, (
            SELECT decode(regexp_replace(string_agg(right(to_hex(high), 4) || lpad(to_hex(low), 8, '0'), '' ORDER BY high),
                                         '(00)+$', ''), 'hex')
            FROM held WHERE pid = whole.pid AND objsubid = 1 AND high >> 22 = 416)
        FROM held whole JOIN pg_stat_activity USING (pid)
        WHERE objsubid = 2 AND high = 1752523881 AND low BETWEEN 1 AND 2147483647;
END $_$;
CREATE FUNCTION headrace.hudi_is_alive(worker bigint DEFAULT NULL::bigint) RETURNS boolean
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT EXISTS (SELECT FROM headrace.hudi_workers WHERE expires > clock_timestamp() AND id = coalesce(worker, id)) $$;
CREATE FUNCTION headrace.hudi_is_inert(target regclass, role name) RETURNS boolean
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH tree (id) AS (SELECT target::oid UNION SELECT relid::oid FROM pg_partition_tree(target)),
    code (nodes) AS (
        SELECT adbin::text FROM pg_attrdef WHERE adrelid IN (TABLE tree)
        UNION ALL SELECT conbin::text FROM pg_constraint WHERE conrelid IN (TABLE tree)
        UNION ALL SELECT concat(indexprs, indpred) FROM pg_index WHERE indrelid IN (TABLE tree)
        UNION ALL SELECT partexprs::text FROM pg_partitioned_table WHERE partrelid IN (TABLE tree))
    SELECT NOT (
        EXISTS (SELECT FROM pg_class t JOIN pg_namespace n ON n.oid = relnamespace WHERE t.oid IN (TABLE tree) AND (
            relkind NOT IN ('r', 'p') OR relhasrules OR relrowsecurity OR (relhassubclass AND relkind = 'r')
            OR (t.oid = target AND (relispartition OR pg_has_role(role, nspowner, 'MEMBER')))))
        OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal)
        OR EXISTS (SELECT FROM pg_constraint WHERE confrelid IN (TABLE tree)
            AND (confupdtype NOT IN ('a', 'r') OR confdeltype NOT IN ('a', 'r')))
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid IN (TABLE tree) AND atttypid >= 16384)
        OR EXISTS (SELECT FROM code, regexp_matches(nodes, '(?:type|typeid|opno) ([0-9]+)', 'g') used
            WHERE used[1]::bigint >= 16384)
        OR EXISTS (SELECT FROM code, regexp_matches(nodes, 'funcid ([0-9]+)', 'g') call JOIN pg_proc f ON f.oid = call[1]::oid
            WHERE f.oid >= 16384 OR NOT (provolatile = 'i' OR proname IN (
                'now', 'clock_timestamp', 'statement_timestamp', 'nextval', 'gen_random_uuid')))) $$;
CREATE FUNCTION headrace.hudi_lacking_privileges(regclass) RETURNS text
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    SELECT 'permission denied: the role ' || current_user || ' lacks ' || pg_catalog.string_agg(privilege, ', ')
        || ' on the target ' || $1::regclass
    FROM pg_catalog.unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) privilege
    WHERE NOT pg_catalog.has_table_privilege($1::regclass, privilege)$_$;
CREATE FUNCTION headrace.hudi_lift_key(target regclass) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    key record;
BEGIN
    FOR locked IN 0..1 LOOP
        SELECT conname, pg_get_constraintdef(c.oid) AS definition INTO key
        FROM pg_class t JOIN pg_constraint c ON conrelid = t.oid AND contype = 'p'
            JOIN pg_index ON indexrelid = conindid JOIN pg_class i ON i.oid = conindid
        WHERE t.oid = target AND t.relkind = 'r' AND t.relreplident = 'd' AND pg_has_role(t.relowner, 'USAGE')
            AND NOT (t.relispartition OR t.relhassubclass OR t.relhastriggers OR t.relhasrules OR t.relrowsecurity)
            AND has_schema_privilege(t.relnamespace, 'CREATE') AND NOT indisclustered AND i.reloptions IS NULL
            AND i.reltablespace = 0 AND current_setting('default_tablespace') = ''
            AND current_setting('wal_level') <> 'logical' AND NOT EXISTS (SELECT FROM pg_event_trigger)
            AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = target AND contype NOT IN ('p', 'n'))
            AND NOT EXISTS (SELECT FROM pg_description WHERE objoid IN (c.oid, i.oid))
            AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid IN (c.oid, i.oid) AND objid <> i.oid);
        IF NOT FOUND THEN RETURN NULL; END IF;
        EXECUTE format('LOCK TABLE %s NOWAIT', target);
    END LOOP;
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', target, key.conname);
    RETURN format('ALTER TABLE %s ADD CONSTRAINT %I %s', target, key.conname, key.definition);
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;
CREATE FUNCTION headrace.hudi_may_write(target regclass) RETURNS boolean
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT pg_catalog.has_table_privilege(target, 'SELECT') AND headrace.hudi_lacking_privileges(target) IS NULL $$;
CREATE FUNCTION headrace.hudi_names(list text) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    rest text := list || ',';
    names text[] := '{}';
    item text[];
BEGIN
    WHILE rest <> '' LOOP
        item := regexp_match(rest, $r$^\s*(?:"((?:[^"\\]|""|\\.)+)"|'((?:[^'\\]|''|\\.)+)'|$r$
            || $r$((?:[^"'\\,\s]|\\.)(?:\s*(?:[^"\\,\s]|\\.))*))\s*,(.*)$$r$);
        IF item IS NULL THEN
            RAISE 'the column list has an empty name or a stray quote, at: %', left(rest, -1)
                USING ERRCODE = 'invalid_parameter_value';
        END IF;
        names := names || coalesce(regexp_replace(item[1], $r$"(")|\\(.)$r$, $r$\1\2$r$, 'g'),
            regexp_replace(item[2], $r$'(')|\\(.)$r$, $r$\1\2$r$, 'g'), regexp_replace(item[3], $r$\\(.)$r$, $r$\1$r$, 'g'));
        rest := item[4];
    END LOOP;
    RETURN names;
END $_$;
CREATE FUNCTION headrace.hudi_period(period text) RETURNS interval
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF period IS NULL OR period::interval NOT BETWEEN '5 s' AND '24 h' THEN
        RAISE 'the period must lie between 5 seconds and 24 hours, and is "%"', period
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    -- In seconds, so that a day is as long when the clocks change.
    RETURN make_interval(secs => date_part('epoch', period::interval));
END $$;
CREATE FUNCTION headrace.hudi_pick(name text, names text[]) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    alike text[];
BEGIN
    IF name = ANY (names) THEN RETURN name; END IF;
    alike := ARRAY(SELECT other FROM unnest(names) other WHERE lower(other) = lower(name));
    IF cardinality(alike) > 1 THEN
        RAISE 'the name "%" could be any of the columns %', name, array_to_string(alike, ', ')
            USING ERRCODE = 'ambiguous_column';
    END IF;
    RETURN alike[1];
END $$;
CREATE FUNCTION headrace.hudi_quoted(name text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN (SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident(name)) part);
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN quote_ident(name);
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE headrace.hudi_sources (
    id bigint NOT NULL,
    relation regclass,
    path text NOT NULL,
    facts jsonb NOT NULL
);
CREATE FUNCTION headrace.hudi_set_first_commit(target regclass, source headrace.hudi_sources, commit text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    task uuid := (SELECT id FROM headrace.hudi_tasks t WHERE t.target = $1);
BEGIN
    IF task IS NOT NULL THEN
        RAISE 'the task % has already been submitted for %; pause it, and set the commit by its id', task, target
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    RETURN headrace.hudi_start_from(target, source, commit);
END $_$;
CREATE FUNCTION headrace.hudi_set_sync_commit(task_id text, commit text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    task headrace.hudi_tasks;
    attached headrace.hudi_sources;
BEGIN
    SELECT * INTO task FROM headrace.hudi_tasks WHERE id = headrace.hudi_task(task_id);
    IF NOT FOUND THEN
        RAISE 'there is no task %, or this role has no permission on it', task_id USING ERRCODE = 'undefined_object';
    ELSIF NOT task.paused THEN
        RAISE 'the task % must be paused first', task.id USING ERRCODE = 'object_not_in_prerequisite_state';
    ELSIF NOT task.has_succeeded THEN
        RAISE 'the task % has not yet succeeded once', task.id USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    SELECT * INTO attached FROM headrace.hudi_sources WHERE id = task.source;
    IF NOT FOUND THEN
        RAISE 'permission denied: the role % lacks SELECT on the task''s source', current_user
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN headrace.hudi_start_from(task.target, attached, commit);
END $$;
CREATE FUNCTION headrace.hudi_set_sync_commit(target regclass, source regclass, commit text) RETURNS text
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ SELECT headrace.hudi_set_first_commit(target, headrace.hudi_source(source), commit) $$;
CREATE FUNCTION headrace.hudi_setting_name(source regclass, ending text) RETURNS text
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT concat_ws('.', 'hoodie', nspname, relname, 'consume', ending)
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = source $$;
CREATE FUNCTION headrace.hudi_show_sync_state(OUT target_tbl text, OUT source_ftbl text, OUT payload_type text, OUT precombine_key text, OUT latest_commit text) RETURNS SETOF record
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT target::text, source, payload_type, precombine_key, latest_commit FROM headrace.hudi_syncs
    WHERE target IN (SELECT oid FROM pg_class) ORDER BY 1 $$;
CREATE FUNCTION headrace.hudi_source(source regclass) RETURNS headrace.hudi_sources
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE FUNCTION headrace.hudi_start_from(target regclass, source headrace.hudi_sources, commit text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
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
END $_$;
CREATE FUNCTION headrace.hudi_submit(target regclass, source headrace.hudi_sources, target_cols text, source_cols text, period text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    every interval := headrace.hudi_period(period);
    targets text[] := headrace.hudi_names(target_cols);
    sources text[] := headrace.hudi_names(source_cols);
    pairs jsonb;
    task uuid;
BEGIN
    IF cardinality(targets) <> cardinality(sources) THEN
        RAISE 'the column lists differ in length: % of the target, and % of the source', cardinality(targets),
            cardinality(sources) USING ERRCODE = 'invalid_parameter_value';
    ELSIF cardinality(targets) > (SELECT count(DISTINCT name) FROM unnest(targets) name) THEN
        RAISE 'the target''s column list names a column twice' USING ERRCODE = 'duplicate_column';
    END IF;
    pairs := nullif(jsonb_object(targets, sources), '{}');
    PERFORM FROM headrace.hudi_check(target, source.facts, pairs);
    INSERT INTO headrace.hudi_tasks (target, source, map, period) VALUES ($1, $2.id, pairs, every)
    ON CONFLICT DO NOTHING RETURNING id INTO task;
    IF task IS NULL THEN
        RAISE 'the task % already syncs the target %', (SELECT id FROM headrace.hudi_tasks t WHERE t.target = $1), target
            USING ERRCODE = 'duplicate_object';
    END IF;
    RETURN task;
END $_$;
CREATE FUNCTION headrace.hudi_sync(target regclass, source regclass) RETURNS text
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT headrace.hudi_sync_custom(target, source, NULL) $$;
CREATE FUNCTION headrace.hudi_sync_custom(target regclass, source regclass, map text) RETURNS text
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT headrace.hudi_ask(jsonb_build_object('call', 'sync', 'source', id, 'target', target::oid::text,
        'map', map::jsonb, 'after', after, 'until', until)) #>> '{}'
    FROM headrace.hudi_source(source), headrace.hudi_bounds(source) $$;
CREATE FUNCTION headrace.hudi_sync_task_submit(target regclass, source regclass, period text DEFAULT '10 second'::text) RETURNS text
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ SELECT headrace.hudi_sync_task_submit(target, source, NULL, NULL, period) $$;
CREATE FUNCTION headrace.hudi_sync_task_submit(target regclass, source regclass, target_cols text, source_cols text, period text DEFAULT '10 second'::text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    attached headrace.hudi_sources := headrace.hudi_source(source);
BEGIN
    IF NOT headrace.hudi_is_alive() THEN
        RAISE WARNING 'no headrace-hudi worker is alive, so the task waits for one';
    ELSIF current_setting('transaction_isolation') LIKE 'read %' THEN
        attached.facts := headrace.hudi_ask(jsonb_build_object('call', 'facts', 'source', attached.id));
    END IF;
    RETURN headrace.hudi_submit(target, attached, target_cols, source_cols, period);
END $$;
CREATE FUNCTION headrace.hudi_task(task_id text) RETURNS uuid
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT id FROM headrace.hudi_tasks WHERE id::text = lower(trim(task_id)) AND pg_has_role(role, 'USAGE') $$;
CREATE FUNCTION headrace.hudi_texts(list jsonb) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT ARRAY(SELECT coalesce(item ->> 'name', item #>> '{}') FROM jsonb_array_elements(list) item) $$;
CREATE FUNCTION headrace.pg_show_custom_settings(OUT name text, OUT setting text, OUT unit text, OUT category text, OUT short_desc text, OUT extra_desc text, OUT context text, OUT vartype text, OUT source text, OUT min_val text, OUT max_val text, OUT enumvals text[], OUT boot_val text, OUT reset_val text, OUT sourcefile text, OUT sourceline integer) RETURNS SETOF record
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT name, current_setting(name, true), NULL, 'Customized Options', meaning, NULL, 'user', 'string', 'session',
        NULL, NULL, NULL::text[], NULL, NULL, NULL, NULL::integer
    FROM headrace.hudi_sources, (VALUES
        ('mode', 'snapshot, or incremental to start after a commit'),
        ('start.timestamp', 'The commit after which an incremental sync starts'),
        ('ending.timestamp', 'The last commit that a sync applies')) known (ending, meaning),
        headrace.hudi_setting_name(relation, ending) name
    WHERE current_setting(name, true) <> '' ORDER BY name $$;
CREATE FUNCTION headrace.pg_task_pause(task_id text) RETURNS integer
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH done AS (
        UPDATE headrace.hudi_tasks SET paused = true WHERE id = headrace.hudi_task(task_id) AND NOT paused RETURNING 1)
    SELECT count(*)::integer FROM done $$;
CREATE FUNCTION headrace.pg_task_remove(task_id text) RETURNS integer
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH done AS (DELETE FROM headrace.hudi_tasks WHERE id = headrace.hudi_task(task_id) RETURNING 1)
    SELECT count(*)::integer FROM done $$;
CREATE FUNCTION headrace.pg_task_reset_interval(task_id text, period text) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    every interval := headrace.hudi_period(period);
BEGIN
    UPDATE headrace.hudi_tasks SET period = every, next_start = coalesce(last_start + every, next_start)
    WHERE id = headrace.hudi_task(task_id);
    RETURN FOUND::integer;
END $$;
CREATE FUNCTION headrace.pg_task_resume(task_id text) RETURNS integer
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH done AS (
        UPDATE headrace.hudi_tasks SET paused = false, next_start = now()
        WHERE id = headrace.hudi_task(task_id) AND paused RETURNING 1)
    SELECT count(*)::integer FROM done $$;
CREATE FUNCTION headrace.pg_task_show(category text DEFAULT 'SQLonHudi'::text, OUT task_id text, OUT what text, OUT category_id text, OUT userid regrole, OUT is_broken boolean, OUT "interval" interval, OUT time_cons text, OUT start_time timestamp with time zone, OUT end_time timestamp with time zone, OUT parameter text, OUT task_rank integer, OUT next_start_time timestamp with time zone, OUT next_end_time timestamp with time zone, OUT last_log text, OUT failure_times integer) RETURNS SETOF record
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT task.id::text,
        format('SELECT hudi_sync%s(%L, %L%s)', CASE WHEN map IS NOT NULL THEN '_custom' END, target,
               coalesce(relation::text, path), ', ' || quote_literal(map)),
        'SQLonHudi', role, paused, period, NULL, submitted, NULL::timestamptz, NULL, 5, next_start, next_start + period,
        last_log, CASE WHEN next_start <= clock_timestamp() THEN failures ELSE failures_before END
    FROM headrace.hudi_tasks task LEFT JOIN headrace.hudi_sources ON hudi_sources.id = source
    WHERE lower(category) = 'sqlonhudi' AND pg_has_role(role, 'USAGE') ORDER BY submitted, task.id $$;
CREATE TABLE headrace.format (
    version integer NOT NULL
);
CREATE TABLE headrace.hudi_requests (
    backend integer NOT NULL,
    ticket integer NOT NULL,
    login regrole NOT NULL,
    piece bytea NOT NULL,
    worker bigint NOT NULL,
    answer jsonb,
    touched timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE headrace.hudi_sources ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME headrace.hudi_sources_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE headrace.hudi_syncs (
    target regclass NOT NULL,
    version bigint DEFAULT 1 NOT NULL,
    path text,
    source text,
    payload_type text,
    precombine_key text,
    latest_commit text,
    start_from text,
    progress jsonb,
    had_rows boolean DEFAULT false NOT NULL,
    CONSTRAINT hudi_syncs_start_from_check CHECK ((start_from ~ '^[0-9]{14}([0-9]{3})?$'::text))
);
CREATE TABLE headrace.hudi_tasks (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    target regclass NOT NULL,
    source bigint NOT NULL,
    map jsonb,
    period interval NOT NULL,
    login regrole DEFAULT (quote_ident((SESSION_USER)::text))::regrole NOT NULL,
    role regrole DEFAULT (quote_ident((CURRENT_USER)::text))::regrole NOT NULL,
    submitted timestamp with time zone DEFAULT now() NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    next_start timestamp with time zone DEFAULT now() NOT NULL,
    last_start timestamp with time zone,
    worker bigint,
    last_log text,
    has_succeeded boolean DEFAULT false NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    failures_before integer DEFAULT 0 NOT NULL,
    CONSTRAINT hudi_tasks_period_check CHECK (((period >= '00:00:05'::interval) AND (period <= '24:00:00'::interval)))
);
CREATE TABLE headrace.hudi_workers (
    id bigint NOT NULL,
    expires timestamp with time zone NOT NULL
);
ALTER TABLE headrace.hudi_workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME headrace.hudi_workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
CREATE TABLE public.t (
    id integer NOT NULL,
    ts bigint,
    body text
);
COMMENT ON TABLE public.t IS 'headrace-hudi has made this table, and keeps its key fit for the source.';
INSERT INTO headrace.format VALUES
	(1);
INSERT INTO headrace.hudi_syncs VALUES
	('public.t', 1, '@folder@', '@folder@', NULL, 'ts', '20260101000000020', NULL, '{"applied": ["20260101000000010", "20260101000000020"], "mapping": [{"in_key": true, "source": "id", "target": "id"}, {"in_key": false, "source": "ts", "target": "ts"}, {"in_key": false, "source": "body", "target": "body"}], "contested": [14757753936714624189], "table_version": 6, "oldest_pending": "", "archived_before": "20260101000000010"}', true);
INSERT INTO headrace.programs VALUES
	('headrace-hudi', 2);
INSERT INTO public.t VALUES
	(2, 10, 'b'),
	(1, 11, 'd'),
	(3, 10, 'c');
SELECT pg_catalog.setval('headrace.hudi_sources_id_seq', 1, false);
SELECT pg_catalog.setval('headrace.hudi_workers_id_seq', 1, false);
SELECT pg_catalog.setval('headrace.labels_id_seq', 1, false);
ALTER TABLE ONLY headrace.hudi_requests
    ADD CONSTRAINT hudi_requests_pkey PRIMARY KEY (backend, ticket);
ALTER TABLE ONLY headrace.hudi_sources
    ADD CONSTRAINT hudi_sources_pkey PRIMARY KEY (id);
ALTER TABLE ONLY headrace.hudi_sources
    ADD CONSTRAINT hudi_sources_relation_key UNIQUE (relation);
ALTER TABLE ONLY headrace.hudi_syncs
    ADD CONSTRAINT hudi_syncs_pkey PRIMARY KEY (target);
ALTER TABLE ONLY headrace.hudi_tasks
    ADD CONSTRAINT hudi_tasks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY headrace.hudi_tasks
    ADD CONSTRAINT hudi_tasks_target_key UNIQUE (target);
ALTER TABLE ONLY headrace.hudi_workers
    ADD CONSTRAINT hudi_workers_pkey PRIMARY KEY (id);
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
ALTER TABLE ONLY public.t
    ADD CONSTRAINT t_pkey PRIMARY KEY (id);
CREATE INDEX request_keys_expires_idx ON headrace.request_keys USING btree (expires);
ALTER TABLE ONLY headrace.hudi_tasks
    ADD CONSTRAINT hudi_tasks_source_fkey FOREIGN KEY (source) REFERENCES headrace.hudi_sources(id) ON DELETE CASCADE;
ALTER TABLE ONLY headrace.positions
    ADD CONSTRAINT positions_label_id_fkey FOREIGN KEY (label_id) REFERENCES headrace.labels(id) ON DELETE CASCADE;
CREATE POLICY askers ON headrace.hudi_requests FOR SELECT USING (((backend = pg_backend_pid()) AND ((login)::oid = ( SELECT pg_stat_get_activity.usesysid
   FROM pg_stat_get_activity(pg_backend_pid())))));
CREATE POLICY entitled ON headrace.hudi_tasks AS RESTRICTIVE FOR INSERT WITH CHECK ((headrace.hudi_may_write(target) AND (source IN ( SELECT hudi_sources.id
   FROM headrace.hudi_sources))));
ALTER TABLE headrace.hudi_requests ENABLE ROW LEVEL SECURITY;
ALTER TABLE headrace.hudi_sources ENABLE ROW LEVEL SECURITY;
ALTER TABLE headrace.hudi_syncs ENABLE ROW LEVEL SECURITY;
ALTER TABLE headrace.hudi_tasks ENABLE ROW LEVEL SECURITY;
CREATE POLICY readers ON headrace.hudi_sources FOR SELECT USING (has_table_privilege((relation)::oid, 'SELECT'::text));
CREATE POLICY readers ON headrace.hudi_syncs FOR SELECT USING (has_table_privilege((target)::oid, 'SELECT'::text));
CREATE POLICY rivals ON headrace.hudi_tasks FOR SELECT USING (headrace.hudi_may_write(target));
CREATE POLICY submitters ON headrace.hudi_tasks USING (pg_has_role((role)::oid, 'USAGE'::text)) WITH CHECK (pg_has_role((role)::oid, 'USAGE'::text));
CREATE POLICY writers ON headrace.hudi_syncs USING (headrace.hudi_may_write(target));
GRANT USAGE ON SCHEMA headrace TO PUBLIC;
GRANT SELECT ON TABLE headrace.hudi_sources TO PUBLIC;
GRANT SELECT ON TABLE headrace.format TO PUBLIC;
GRANT SELECT ON TABLE headrace.hudi_requests TO PUBLIC;
GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE headrace.hudi_syncs TO PUBLIC;
GRANT SELECT,DELETE ON TABLE headrace.hudi_tasks TO PUBLIC;
GRANT INSERT(target) ON TABLE headrace.hudi_tasks TO PUBLIC;
GRANT INSERT(source) ON TABLE headrace.hudi_tasks TO PUBLIC;
GRANT INSERT(map) ON TABLE headrace.hudi_tasks TO PUBLIC;
GRANT INSERT(period),UPDATE(period) ON TABLE headrace.hudi_tasks TO PUBLIC;
GRANT UPDATE(paused) ON TABLE headrace.hudi_tasks TO PUBLIC;
GRANT UPDATE(next_start) ON TABLE headrace.hudi_tasks TO PUBLIC;
GRANT SELECT ON TABLE headrace.hudi_workers TO PUBLIC;
GRANT SELECT ON TABLE headrace.programs TO PUBLIC;
