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

-- L1, sparse vectors and bit strings in the index

DO $$
DECLARE
  made record;
BEGIN
  FOR made IN
    SELECT * FROM (VALUES
      ('vector', 'l1', 4, '<+>'), ('halfvec', 'l1', 4, '<+>'),
      ('sparsevec', 'l2', 1, '<->'), ('sparsevec', 'cosine', 2, '<=>'),
      ('sparsevec', 'ip', 3, '<#>'), ('sparsevec', 'l1', 4, '<+>'),
      ('bit', 'hamming', 6, '<~>'), ('bit', 'jaccard', 7, '<%>'))
      AS classes (type, metric, strategy, operator)
  LOOP
    EXECUTE pg_catalog.format($sql$
      CREATE OPERATOR CLASS %1$s_%2$s_ops FOR TYPE %1$s USING exact AS
        OPERATOR %3$s %4$s (%1$s, %1$s) FOR ORDER BY float_ops;
      COMMENT ON OPERATOR CLASS %1$s_%2$s_ops USING exact IS 'for ORDER BY %4$s';
      COMMENT ON OPERATOR FAMILY %1$s_%2$s_ops USING exact IS 'for ORDER BY %4$s'$sql$,
      made.type, made.metric, made.strategy, made.operator);
  END LOOP;
END $$;

-- Arithmetic, and operators against an array such as a kmeans centroid
--
-- The planner inlines an operator into pgvector's own, which an index can serve. It takes float8[],
-- since vector casts to real[] implicitly, and halfvec <-> vector would become ambiguous.

DO $$
DECLARE
  type text;
  made record;
BEGIN
  FOREACH type IN ARRAY ARRAY['vector', 'halfvec'] LOOP
    EXECUTE pg_catalog.format($sql$
      CREATE FUNCTION scale(v %1$s, factor float8) RETURNS %1$s IMMUTABLE STRICT PARALLEL SAFE
        RETURN scale(v::real[], factor)::%1$s;
      COMMENT ON FUNCTION scale(%1$s, float8) IS 'each element times the factor';

      CREATE FUNCTION pgexact_add_vector(state float8[], v %1$s, weight float8) RETURNS float8[]
        AS 'MODULE_PATHNAME', 'pgexact_add_vector' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 10;
      COMMENT ON FUNCTION pgexact_add_vector(float8[], %1$s, float8) IS
        'part of the aggregates on vectors';
      CREATE FUNCTION pgexact_finish_mean(state float8[], v %1$s, weight float8) RETURNS %1$s
        IMMUTABLE PARALLEL SAFE RETURN pgexact_finish_mean(state, NULL::real[])::%1$s;
      COMMENT ON FUNCTION pgexact_finish_mean(float8[], %1$s, float8) IS
        'part of the aggregates on vectors';
      CREATE AGGREGATE weighted_avg(v %1$s, weight float8) (
        STYPE = float8[], SSPACE = 8192, SFUNC = pgexact_add_vector,
        COMBINEFUNC = pgexact_add_sums, FINALFUNC = pgexact_finish_mean, FINALFUNC_EXTRA,
        PARALLEL = SAFE);
      COMMENT ON AGGREGATE weighted_avg(%1$s, float8) IS 'weighted mean of vectors'$sql$, type);
    FOR made IN
      SELECT * FROM (VALUES
        ('<->', 'l2_distance', 'Euclidean distance'),
        ('<=>', 'cosine_distance', '1 minus the cosine similarity'),
        ('<#>', 'negative_dot_product', 'negated dot product'),
        ('<+>', 'l1_distance', 'sum of absolute differences')) AS operators (operator, name, summary)
    LOOP
      EXECUTE pg_catalog.format($sql$
        CREATE FUNCTION pgexact_mixed_%3$s(a %1$s, b float8[]) RETURNS float8
          IMMUTABLE STRICT PARALLEL SAFE RETURN a %2$s b::%1$s;
        COMMENT ON FUNCTION pgexact_mixed_%3$s(%1$s, float8[]) IS 'implementation of %2$s';
        CREATE OPERATOR %2$s (LEFTARG = %1$s, RIGHTARG = float8[], FUNCTION = pgexact_mixed_%3$s);
        COMMENT ON OPERATOR %2$s (%1$s, float8[]) IS %4$L$sql$,
        type, made.operator, made.name, made.summary);
    END LOOP;
  END LOOP;
END $$;
