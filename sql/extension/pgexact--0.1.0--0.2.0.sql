\echo Use "ALTER EXTENSION pgexact UPDATE" to load this file. \quit

-- A literal on the left of an operator
--
-- anyarray gives a bare literal no type, so these take it as text. The planner inlines them into
-- the usual operator, with the column on the left, where an index can serve it.

CREATE FUNCTION pgexact_read_vector(literal text)
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_read_vector'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION pgexact_read_vector(text) IS 'reads ''[1,2]'' or ''{1,2}'' as an array';

CREATE FUNCTION pgexact_text_l2_distance(a text, b float8[])
  RETURNS float8 IMMUTABLE STRICT PARALLEL SAFE
  RETURN b <-> pgexact_read_vector(a);
COMMENT ON FUNCTION pgexact_text_l2_distance(text, float8[]) IS 'implementation of <->';
CREATE OPERATOR <-> (LEFTARG = text, RIGHTARG = float8[], FUNCTION = pgexact_text_l2_distance);
COMMENT ON OPERATOR <-> (text, float8[]) IS 'Euclidean distance';

CREATE FUNCTION pgexact_text_cosine_distance(a text, b float8[])
  RETURNS float8 IMMUTABLE STRICT PARALLEL SAFE
  RETURN b <=> pgexact_read_vector(a);
COMMENT ON FUNCTION pgexact_text_cosine_distance(text, float8[]) IS 'implementation of <=>';
CREATE OPERATOR <=> (LEFTARG = text, RIGHTARG = float8[], FUNCTION = pgexact_text_cosine_distance);
COMMENT ON OPERATOR <=> (text, float8[]) IS '1 minus the cosine similarity';

CREATE FUNCTION pgexact_text_negative_dot_product(a text, b float8[])
  RETURNS float8 IMMUTABLE STRICT PARALLEL SAFE
  RETURN b <#> pgexact_read_vector(a);
COMMENT ON FUNCTION pgexact_text_negative_dot_product(text, float8[]) IS 'implementation of <#>';
CREATE OPERATOR <#> (
  LEFTARG = text, RIGHTARG = float8[], FUNCTION = pgexact_text_negative_dot_product);
COMMENT ON OPERATOR <#> (text, float8[]) IS 'negated dot product';

CREATE FUNCTION pgexact_text_l1_distance(a text, b float8[])
  RETURNS float8 IMMUTABLE STRICT PARALLEL SAFE
  RETURN b <+> pgexact_read_vector(a);
COMMENT ON FUNCTION pgexact_text_l1_distance(text, float8[]) IS 'implementation of <+>';
CREATE OPERATOR <+> (LEFTARG = text, RIGHTARG = float8[], FUNCTION = pgexact_text_l1_distance);
COMMENT ON OPERATOR <+> (text, float8[]) IS 'sum of absolute differences';

-- A NULL option is an error, which a strict function cannot raise

ALTER FUNCTION batch_knn(anycompatiblearray, anycompatiblearray, integer, text)
  CALLED ON NULL INPUT;
ALTER FUNCTION batch_knn(text, text, integer, text) CALLED ON NULL INPUT;
ALTER FUNCTION knn_join(text, text, integer, text, boolean) CALLED ON NULL INPUT;
ALTER FUNCTION similarity_join(text, text, float8, text) CALLED ON NULL INPUT;
ALTER FUNCTION duplicate_groups(text, float8, text) CALLED ON NULL INPUT;
ALTER FUNCTION kmeans(text, integer, text, integer, bigint) CALLED ON NULL INPUT;

-- A count of any numeric type
--
-- Forms on bigint would make a smallint or an untyped parameter ambiguous. Every number casts to
-- float8, which PostgreSQL prefers when it has the choice.

CREATE FUNCTION batch_knn(
    queries anycompatiblearray, m anycompatiblearray, k float8, metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(anycompatiblearray, anycompatiblearray, float8, text) IS
  'the k rows of m nearest to each query';

CREATE FUNCTION batch_knn(queries text, m text, k float8, metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(text, text, float8, text) IS 'the k rows of m nearest to each query';

CREATE FUNCTION knn_join(
    queries_sql text, candidates_sql text, k float8,
    metric text DEFAULT 'l2', exclude_self boolean DEFAULT false)
  RETURNS TABLE (query_id bigint, neighbor_id bigint, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_knn_join'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION knn_join(text, text, float8, text, boolean) IS
  'the k candidates nearest to each query';

CREATE FUNCTION knn_join(
    key_type anyelement, queries_sql text, candidates_sql text,
    k float8, metric text DEFAULT 'l2', exclude_self boolean DEFAULT false)
  RETURNS TABLE (query_id anyelement, neighbor_id anyelement, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_knn_join'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION knn_join(anyelement, text, text, float8, text, boolean) IS
  'the k candidates nearest to each query';

CREATE FUNCTION kmeans(
    rows_sql text, k float8, metric text DEFAULT 'l2',
    max_iterations float8 DEFAULT 25, seed bigint DEFAULT 0)
  RETURNS TABLE (cluster integer, size bigint, centroid real[], inertia float8, members bigint[])
  AS 'MODULE_PATHNAME', 'pgexact_kmeans'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION kmeans(text, float8, text, float8, bigint) IS
  'k-means clusters, with their members';

CREATE FUNCTION kmeans(
    key_type anyelement, rows_sql text, k float8, metric text DEFAULT 'l2',
    max_iterations float8 DEFAULT 25, seed bigint DEFAULT 0)
  RETURNS TABLE (cluster integer, size bigint, centroid real[], inertia float8, members anyarray)
  AS 'MODULE_PATHNAME', 'pgexact_kmeans'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION kmeans(anyelement, text, float8, text, float8, bigint) IS
  'k-means clusters, with their members';

-- Arguments that are all untyped
--
-- Such a call fits the forms with and without a key type equally well, and PostgreSQL then prefers
-- text. These have no parameter names and few defaults, so that they take no other calls.

CREATE FUNCTION knn_join(text, text, text, text, text DEFAULT 'false')
  RETURNS TABLE (query_id bigint, neighbor_id bigint, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_knn_join'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION knn_join(text, text, text, text, text) IS
  'the k candidates nearest to each query';

CREATE FUNCTION similarity_join(text, text, text, text)
  RETURNS TABLE (left_id bigint, right_id bigint, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_similarity_join'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION similarity_join(text, text, text, text) IS 'every pair at or under a distance';

CREATE FUNCTION duplicate_groups(text, text, text)
  RETURNS TABLE (id bigint, group_id bigint)
  AS 'MODULE_PATHNAME', 'pgexact_duplicate_groups'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION duplicate_groups(text, text, text) IS
  'the groups that chains of short distances connect';

CREATE FUNCTION kmeans(text, text, text, text DEFAULT '25', text DEFAULT '0')
  RETURNS TABLE (cluster integer, size bigint, centroid real[], inertia float8, members bigint[])
  AS 'MODULE_PATHNAME', 'pgexact_kmeans'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION kmeans(text, text, text, text, text) IS 'k-means clusters, with their members';

-- An integer array beside a literal
--
-- anycompatiblearray would read the literal as integers too. So each function of two literals gets
-- two more forms, with bigint[] in the place of either.

DO $$
DECLARE
  original pg_catalog.pg_proc;
  types text;
  signature text;
BEGIN
  FOR original IN
    SELECT p.* FROM pg_catalog.pg_proc p
    JOIN pg_catalog.pg_depend d ON d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e'
    JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'pgexact'
    WHERE p.provolatile = 'i'
      AND pg_catalog.oidvectortypes(p.proargtypes) LIKE 'text, text%'
  LOOP
    FOREACH types IN ARRAY ARRAY['\1 bigint[], \2 text', '\1 text, \2 bigint[]'] LOOP
      signature := pg_catalog.regexp_replace(
        pg_catalog.pg_get_function_arguments(original.oid), '^(\w+) text, (\w+) text', types);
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

-- Short codes and placement in pgexact_resident

CREATE FUNCTION pgexact_resident_indexes()
  RETURNS TABLE (
    index regclass, rows bigint, bytes bigint, last_used timestamptz, card integer, scans bigint,
    passes bigint, short_code_bytes bigint, short_codes_survived float8, cards integer,
    host_bytes bigint)
  AS 'MODULE_PATHNAME', 'pgexact_resident_indexes'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_resident_indexes() IS 'implementation of pgexact_resident';
CREATE OR REPLACE VIEW pgexact_resident AS SELECT * FROM pgexact_resident_indexes();

-- The state of each index

CREATE FUNCTION pgexact_index_rows()
  RETURNS TABLE (
    index regclass, format_version integer, live_rows bigint, slots bigint, searches bigint,
    rows_verified bigint)
  AS 'MODULE_PATHNAME', 'pgexact_index_rows'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_index_rows() IS 'implementation of pgexact_indexes';
CREATE VIEW pgexact_indexes AS SELECT * FROM pgexact_index_rows();
COMMENT ON VIEW pgexact_indexes IS 'this database''s exact indexes, and the work of their searches';
GRANT SELECT ON pgexact_indexes TO PUBLIC;

-- Filter columns
--
-- An index's column needs an operator class. This one has no operator: the scan node reads the
-- conditions itself.

CREATE OPERATOR CLASS filter_ops DEFAULT FOR TYPE anyelement USING exact AS STORAGE anyelement;
COMMENT ON OPERATOR CLASS filter_ops USING exact IS 'for a filter column';
COMMENT ON OPERATOR FAMILY filter_ops USING exact IS 'for a filter column';

-- Documents, for maxsim

ALTER FUNCTION maxsim(anycompatiblearray, anycompatiblearray) SUPPORT pgexact_drop_widening_casts;

CREATE OPERATOR CLASS array_maxsim_ops FOR TYPE anyarray USING exact AS
  FUNCTION 1 maxsim(anycompatiblearray, anycompatiblearray);
COMMENT ON OPERATOR CLASS array_maxsim_ops USING exact IS 'for ORDER BY maxsim DESC';
COMMENT ON OPERATOR FAMILY array_maxsim_ops USING exact IS 'for ORDER BY maxsim DESC';

-- L1 in the index

CREATE OPERATOR CLASS array_l1_ops FOR TYPE anyarray USING exact AS
  OPERATOR 4 <+> (anyarray, float8[]) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS array_l1_ops USING exact IS 'for ORDER BY <+>';
COMMENT ON OPERATOR FAMILY array_l1_ops USING exact IS 'for ORDER BY <+>';

-- A function of the user's could lose its calls to one of those below. An update has not been
-- checked for that, and nor has an install for avg and sum, whose names alone say too little.

DO $$
DECLARE
  clash text;
BEGIN
  SELECT pg_catalog.pg_describe_object(p.tableoid, p.oid, 0) INTO clash
  FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_type t ON t.oid = p.proargtypes[0]
  JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
  WHERE n.nspname = pg_catalog.current_schema()
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d
                    WHERE d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e')
    AND (p.proname IN ('pattern_join', 'apply_transitions', 'graph_traverse', 'graph_order')
           AND t.typcategory IN ('S', 'P')
         OR p.proname IN ('avg', 'sum') AND p.pronargs = 1 AND t.typname ~ '^(_float|_numeric|any)'
         OR p.proname IN ('weighted_avg', 'scale') AND p.pronargs = 2
           AND t.typname ~ '^(_|any|text$)')
  ORDER BY 1;
  IF FOUND THEN
    RAISE duplicate_function USING
      MESSAGE = pg_catalog.format('%s clashes with extension pgexact', clash),
      DETAIL = 'The extension has one of the same name, which could take over its calls.',
      HINT = 'Rename or drop it, or keep pgexact in another schema.';
  END IF;
END $$;

-- Patterns, transitions and graphs
--
-- Each has a form with bigint keys, and one whose first argument names their type. A call with
-- NULL::text and two queries would fit the first form better, if it has a third argument; so that
-- gets a form on text too.

DO $$
DECLARE
  made record;
  key_type text;
  signature text;
BEGIN
  FOR made IN
    SELECT * FROM (VALUES
      ('pattern_join', 'rows_sql text, patterns_sql text', 'row_id %1$s, pattern_id %1$s',
       'the patterns that each row''s flags satisfy'),
      ('apply_transitions', 'rows_sql text, transitions_sql text, max_steps float8 DEFAULT 1',
       'id %1$s, state integer, flags bigint, steps integer', 'the rows that transitions move'),
      ('graph_traverse',
       'edges_sql text, starts_sql text, max_depth float8 DEFAULT NULL, directed boolean DEFAULT true',
       'id %1$s, depth integer, parent_id %1$s, start_id %1$s',
       'the nodes that the starts reach, by shortest paths'),
      ('graph_order', 'edges_sql text', 'id %1$s, level integer',
       'the order in which dependencies can run')) AS functions (name, arguments, columns, summary)
  LOOP
    FOREACH key_type IN ARRAY ARRAY['bigint', 'anyelement', 'text'] LOOP
      CONTINUE WHEN key_type = 'text' AND made.arguments NOT LIKE '%DEFAULT%';
      signature := CASE key_type WHEN 'bigint' THEN '' ELSE 'key_type ' || key_type || ', ' END
        || made.arguments;
      EXECUTE pg_catalog.format(
        'CREATE FUNCTION %I(%s) RETURNS TABLE (%s) AS %L, %L LANGUAGE C STABLE COST 100000',
        made.name, signature, pg_catalog.format(made.columns, key_type), 'MODULE_PATHNAME',
        'pgexact_' || made.name);
      EXECUTE pg_catalog.format('COMMENT ON FUNCTION %I(%s) IS %L', made.name,
        pg_catalog.regexp_replace(signature, ' DEFAULT \w+', '', 'g'), made.summary);
    END LOOP;
  END LOOP;
END $$;

-- Arithmetic
--
-- A result is real[] for real[], and float8[] for any other array. A final function's extra
-- arguments only tell its forms apart.

CREATE FUNCTION pgexact_add_sums(state float8[], other float8[])
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_add_sums'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION pgexact_add_sums(float8[], float8[]) IS 'part of the aggregates on vectors';

DO $$
DECLARE
  input text;
  result text;
  made record;
BEGIN
  FOREACH input IN ARRAY
    ARRAY['real[]', 'float8[]', 'smallint[]', 'integer[]', 'bigint[]', 'numeric[]', 'text']
  LOOP
    result := CASE input WHEN 'real[]' THEN input ELSE 'float8[]' END;
    EXECUTE pg_catalog.format($sql$
      CREATE FUNCTION scale(v %1$s, factor float8) RETURNS %2$s
        AS 'MODULE_PATHNAME', 'pgexact_scale' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
      COMMENT ON FUNCTION scale(%1$s, float8) IS 'each element times the factor'$sql$,
      input, result);
    FOR made IN
      SELECT * FROM (VALUES
        ('sum', '', 'sum', true, 'sum of vectors'),
        ('avg', '', 'mean', false, 'mean of vectors'),
        ('weighted_avg', ', weight float8', 'mean', true, 'weighted mean of vectors'))
        AS aggregates (name, weight, ending, adds_its_own_way, summary)
      WHERE input = result OR name = 'weighted_avg' AND input <> 'text'
    LOOP
      IF made.adds_its_own_way THEN
        EXECUTE pg_catalog.format($sql$
          CREATE FUNCTION pgexact_add_vector(state float8[], v %1$s%2$s) RETURNS float8[]
            AS 'MODULE_PATHNAME', 'pgexact_add_vector' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 10;
          COMMENT ON FUNCTION pgexact_add_vector(float8[], %1$s%2$s) IS
            'part of the aggregates on vectors'$sql$,
          input, made.weight);
      END IF;
      EXECUTE pg_catalog.format($sql$
        CREATE FUNCTION pgexact_finish_%4$s(state float8[], v %1$s%2$s) RETURNS %3$s
          AS 'MODULE_PATHNAME', 'pgexact_finish_%4$s' LANGUAGE C IMMUTABLE PARALLEL SAFE;
        COMMENT ON FUNCTION pgexact_finish_%4$s(float8[], %1$s%2$s) IS
          'part of the aggregates on vectors';
        CREATE AGGREGATE %5$s(v %1$s%2$s) (
          STYPE = float8[], SSPACE = 8192, SFUNC = pgexact_add_vector,
          COMBINEFUNC = pgexact_add_sums, FINALFUNC = pgexact_finish_%4$s, FINALFUNC_EXTRA,
          PARALLEL = SAFE);
        COMMENT ON AGGREGATE %5$s(%1$s%2$s) IS %6$L$sql$,
        input, made.weight, result, made.ending, made.name, made.summary);
    END LOOP;
  END LOOP;
END $$;
