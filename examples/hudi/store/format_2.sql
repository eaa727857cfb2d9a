-- A record key is unique only within its partition, so a target's key may have the partition in it as well.
ALTER FUNCTION headrace.hudi_check(regclass, jsonb, jsonb) RENAME TO hudi_check_with_key;

CREATE FUNCTION headrace.hudi_check(target regclass, facts jsonb, map jsonb,
    OUT target_column text, OUT source_column text, OUT in_key boolean)
RETURNS SETOF record LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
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

GRANT EXECUTE ON FUNCTION headrace.hudi_check(regclass, jsonb, jsonb) TO PUBLIC;
