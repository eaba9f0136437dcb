\echo Use "ALTER EXTENSION pgexact_vector UPDATE" to load this file. \quit

DO $$
DECLARE
  form record;
BEGIN
  FOR form IN SELECT * FROM
    (VALUES ('', 'bigint'), ('key_type anyelement,', 'anyelement')) keys (first, key),
    (VALUES ('vector'), ('halfvec')) queries (query)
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
