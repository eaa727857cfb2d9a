-- Greenplum 6 has no row-level security. So only the installing role can use this table, until it grants it to others.
CREATE TABLE headrace.hudi_syncs (
    target regclass NOT NULL,
    version bigint NOT NULL DEFAULT 1,
    path text,
    source text,
    payload_type text,
    precombine_key text,
    latest_commit text,
    start_from text,
    progress jsonb,
    had_rows boolean NOT NULL DEFAULT false) DISTRIBUTED RANDOMLY;
