\echo Use "ALTER EXTENSION pgexact_vector UPDATE" to load this file. \quit

-- Updating pgexact fails while the server still runs the old library, which cannot serve these.
DO $$
BEGIN
  IF (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'pgexact') = '0.1.0' THEN
    RAISE object_not_in_prerequisite_state USING
      MESSAGE = 'pgexact_vector 0.2.0 needs pgexact 0.2.0',
      HINT = 'Run ALTER EXTENSION pgexact UPDATE first.';
  END IF;
END $$;

-- A NULL option is an error, and k may be of any numeric type, as in pgexact's own forms.

ALTER FUNCTION batch_knn(vector, anyarray, integer, text) CALLED ON NULL INPUT;
ALTER FUNCTION batch_knn(halfvec, anyarray, integer, text) CALLED ON NULL INPUT;

CREATE FUNCTION batch_knn(queries vector, m anyarray, k float8, metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(vector, anyarray, float8, text) IS
  'the k rows of m nearest to each query';

CREATE FUNCTION batch_knn(queries halfvec, m anyarray, k float8, metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(halfvec, anyarray, float8, text) IS
  'the k rows of m nearest to each query';

-- A literal beside a matrix fits the forms on vector, on halfvec and on arrays equally well. So each
-- function of a vector and a matrix also takes text, with exact forms for the integer matrices that
-- would otherwise fit pgexact's form on bigint[] too.
DO $$
DECLARE
  original pg_catalog.pg_proc;
  matrix text;
  signature text;
BEGIN
  FOR original IN
    SELECT p.* FROM pg_catalog.pg_proc p
    JOIN pg_catalog.pg_depend d ON d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e'
    JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'pgexact_vector'
    WHERE pg_catalog.oidvectortypes(p.proargtypes) LIKE 'vector, anyarray%'
  LOOP
    FOREACH matrix IN ARRAY ARRAY['anyarray', 'integer[]', 'smallint[]'] LOOP
      signature := pg_catalog.replace(pg_catalog.pg_get_function_arguments(original.oid),
                                      'vector, m anyarray', 'text, m ' || matrix);
      EXECUTE pg_catalog.format(
        'CREATE FUNCTION %I(%s) RETURNS %s AS %L, %L LANGUAGE C IMMUTABLE %s PARALLEL SAFE COST %s',
        original.proname, signature, pg_catalog.pg_get_function_result(original.oid),
        original.probin, original.prosrc, CASE WHEN original.proisstrict THEN 'STRICT' END,
        original.procost);
      EXECUTE pg_catalog.format(
        'COMMENT ON FUNCTION %I(%s) IS %L', original.proname,
        pg_catalog.regexp_replace(signature, ' DEFAULT .*', ''),
        pg_catalog.obj_description(original.oid, 'pg_proc'));
    END LOOP;
  END LOOP;
END $$;

-- Documents, for maxsim

CREATE OPERATOR CLASS vector_maxsim_ops FOR TYPE vector[] USING exact AS
  FUNCTION 1 maxsim(anycompatiblearray, anycompatiblearray);
COMMENT ON OPERATOR CLASS vector_maxsim_ops USING exact IS 'for ORDER BY maxsim DESC';
COMMENT ON OPERATOR FAMILY vector_maxsim_ops USING exact IS 'for ORDER BY maxsim DESC';

CREATE OPERATOR CLASS halfvec_maxsim_ops FOR TYPE halfvec[] USING exact AS
  FUNCTION 1 maxsim(anycompatiblearray, anycompatiblearray);
COMMENT ON OPERATOR CLASS halfvec_maxsim_ops USING exact IS 'for ORDER BY maxsim DESC';
COMMENT ON OPERATOR FAMILY halfvec_maxsim_ops USING exact IS 'for ORDER BY maxsim DESC';
