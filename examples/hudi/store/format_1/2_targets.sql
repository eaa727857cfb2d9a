-- Whether a table can be a target, and how. `facts` describe a source: its columns, key and ordering fields.
-- An MPP database gets these functions too, so they keep to the SQL of PostgreSQL 9.4.

-- The name as it is spelt or, failing that, the only one that differs just in letter case.
CREATE FUNCTION headrace.hudi_pick(name text, names text[]) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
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

CREATE FUNCTION headrace.hudi_texts(list jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT coalesce(item ->> 'name', item #>> '{}') FROM jsonb_array_elements(list) item) $$;

-- The map's entries, each with the source's spelling of its column.
CREATE FUNCTION headrace.hudi_entries(facts jsonb, map jsonb, OUT target text, OUT source text)
RETURNS SETOF record LANGUAGE plpgsql IMMUTABLE AS $$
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

-- From each column of the target that is fed, to the column of the source that feeds it.
CREATE FUNCTION headrace.hudi_feeds(target regclass, facts jsonb, map jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION headrace.hudi_check(target regclass, facts jsonb, map jsonb,
    OUT target_column text, OUT source_column text, OUT in_key boolean)
RETURNS SETOF record LANGUAGE plpgsql STABLE AS $$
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

-- The name is qualified and quoted.
CREATE FUNCTION headrace.hudi_create_sql(name text, facts jsonb, map jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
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
