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

-- Diverse results
--
-- A function of the user's could lose its calls to one of these.

DO $$
DECLARE
  clash text;
BEGIN
  SELECT pg_catalog.pg_describe_object(p.tableoid, p.oid, 0) INTO clash
  FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
  WHERE n.nspname = pg_catalog.current_schema() AND p.proname = 'diversify' AND p.pronargs >= 3
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d
                    WHERE d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e')
  ORDER BY 1;
  IF FOUND THEN
    RAISE duplicate_function USING
      MESSAGE = pg_catalog.format('%s clashes with extension pgexact', clash),
      DETAIL = 'The extension has one of the same name, which could take over its calls.',
      HINT = 'Rename or drop it, or keep pgexact in another schema.';
  END IF;
END $$;

-- An untyped query vector is taken as text. A call with NULL::text and such a vector would fit the
-- form with no key type better, so that gets a form of its own.
DO $$
DECLARE
  form record;
BEGIN
  FOR form IN SELECT * FROM (VALUES
    ('', 'bigint', 'float8[]'), ('', 'bigint', 'text'),
    ('key_type anyelement,', 'anyelement', 'float8[]'),
    ('key_type anyelement,', 'anyelement', 'text'),
    ('key_type text,', 'text', 'text')) forms (first, key, query)
  LOOP
    EXECUTE pg_catalog.format($sql$
      CREATE FUNCTION diversify(%1$s rows_sql text, query %3$s, k float8,
          relevance float8 DEFAULT 0.5, metric text DEFAULT 'cosine')
        RETURNS TABLE (id %2$s, rank integer, distance float8)
        AS 'MODULE_PATHNAME', 'pgexact_diversify'
        LANGUAGE C STABLE COST 10000 ROWS 10;
      COMMENT ON FUNCTION diversify(%1$s text, %3$s, float8, float8, text) IS
        'k rows that are near the query and far from each other'$sql$,
      form.first, form.key, form.query);
  END LOOP;
END $$;
