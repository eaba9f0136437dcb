\echo Use "ALTER EXTENSION pgexact UPDATE" to load this file. \quit

-- pgexact_resident has called pgexact_resident_indexes() since 0.2.0.
DROP FUNCTION pgexact_resident_rows();

-- pgexact_resident gains spilled_bytes. The view is replaced in place, since others may depend on it.
ALTER FUNCTION pgexact_resident_indexes() RENAME TO pgexact_resident_rows;
CREATE FUNCTION pgexact_resident_indexes()
  RETURNS TABLE (
    index regclass, rows bigint, bytes bigint, last_used timestamptz, card integer, scans bigint,
    passes bigint, short_code_bytes bigint, short_codes_survived float8, cards integer,
    host_bytes bigint, spilled_bytes bigint)
  AS 'MODULE_PATHNAME', 'pgexact_resident_indexes'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_resident_indexes() IS 'implementation of pgexact_resident';
CREATE OR REPLACE VIEW pgexact_resident AS SELECT * FROM pgexact_resident_indexes();
DROP FUNCTION pgexact_resident_rows();

CREATE FUNCTION pgexact_recall_rows()
  RETURNS TABLE (
    index regclass, target float8, searches bigint, audited bigint, measured float8,
    rows_visited float8)
  AS 'MODULE_PATHNAME', 'pgexact_recall_rows'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_recall_rows() IS 'implementation of pgexact_recall';
CREATE VIEW pgexact_recall AS SELECT * FROM pgexact_recall_rows();
COMMENT ON VIEW pgexact_recall IS 'the measured recall of this database''s searches under pgexact.recall';
GRANT SELECT ON pgexact_recall TO PUBLIC;
