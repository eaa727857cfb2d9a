-- A caller's own functions and operators must not stand in for the server's.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN SELECT oid FROM pg_catalog.pg_proc
        WHERE pronamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = 'headrace')
            AND proname ~ '^(hudi_|pg_task_|pg_show_)'
    LOOP
        EXECUTE pg_catalog.format('ALTER FUNCTION %s SET search_path = pg_catalog, pg_temp; '
            'GRANT EXECUTE ON FUNCTION %1$s TO PUBLIC', routine);
    END LOOP;
END $$;
