-- What a sync needs in order to write to a target quickly and safely.

-- Drops the primary key of a table, if that loses nothing and no one is in the way. Gives the statement to restore it.
CREATE FUNCTION headrace.hudi_lift_key(target regclass) RETURNS text LANGUAGE plpgsql AS $$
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

-- Whether writing to a table runs only the server's own harmless code, and the role cannot put another in its place.
CREATE FUNCTION headrace.hudi_is_inert(target regclass, role name) RETURNS boolean LANGUAGE sql STABLE AS $$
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
