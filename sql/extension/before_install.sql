-- Checks the database before either extension is installed. The Makefile puts this in front of the
-- first release's script and the updates, to make the script of a fresh install.
\echo Use "CREATE EXTENSION" to load this file. \quit

-- halfvec came with pgvector 0.7.
DO $$
BEGIN
  IF EXISTS (
    SELECT FROM pg_catalog.pg_extension v, pg_catalog.pg_extension x
    WHERE v.extname = 'vector' AND x.extname = 'pgexact_vector' AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_type WHERE typname = 'halfvec' AND typnamespace = v.extnamespace))
  THEN
    RAISE object_not_in_prerequisite_state USING
      MESSAGE = 'pgexact_vector needs pgvector 0.7 or later',
      HINT = 'Install a newer pgvector, and run ALTER EXTENSION vector UPDATE.';
  END IF;
END $$;

-- A new overload can take over an existing call, or make it ambiguous.
DO $$
DECLARE
  for_pgvector boolean := EXISTS (
    SELECT FROM pg_catalog.pg_extension WHERE extname = 'pgexact_vector');
  installing text := CASE WHEN for_pgvector THEN 'pgexact_vector' ELSE 'pgexact' END;
  target name := pg_catalog.current_schema();
  script_path text := pg_catalog.current_setting('search_path');
  searched name[];
  clash record;
BEGIN
  SET LOCAL search_path TO DEFAULT;
  searched := pg_catalog.current_schemas(false);
  PERFORM pg_catalog.set_config('search_path', script_path, true);
  IF target <> ALL (searched) THEN
    searched := ARRAY[target];
  END IF;

  FOR clash IN
    WITH ours (name, fewest_arguments, most_arguments, in_pgexact_vector) AS (VALUES
      ('array_cosine_distance', 2, 2, false), ('array_l1_distance', 2, 2, false),
      ('array_l2_distance', 2, 2, false), ('array_negative_dot_product', 2, 2, false),
      ('batch_cosine_similarity', 2, 2, true), ('batch_distance', 2, 3, true),
      ('batch_dot_product', 2, 2, true), ('batch_knn', 3, 4, true),
      ('cosine_distance', 2, 2, false), ('cosine_similarity', 2, 2, true),
      ('dot_product', 2, 2, true), ('duplicate_groups', 2, 4, false), ('kmeans', 2, 6, false),
      ('knn_join', 3, 6, false), ('l1_distance', 2, 2, false), ('l2_distance', 2, 2, false),
      ('l2_norm', 1, 1, true), ('l2_normalize', 1, 1, false), ('matmul', 2, 2, false),
      ('maxsim', 2, 2, false), ('similarity_join', 3, 5, false), ('pattern_join', 2, 3, false),
      ('apply_transitions', 2, 4, false), ('graph_traverse', 2, 5, false),
      ('graph_order', 1, 2, false), ('scale', 2, 2, true), ('weighted_avg', 2, 2, true),
      ('diversify', 3, 6, true)),
    theirs (catalog, oid, schema) AS (
      SELECT p.tableoid, p.oid, p.pronamespace
      FROM pg_catalog.pg_proc p JOIN ours ON ours.name = p.proname::text
      WHERE (in_pgexact_vector OR NOT for_pgvector)
        AND p.pronargs - p.pronargdefaults <= most_arguments
        AND (p.pronargs >= fewest_arguments OR p.provariadic::bigint > 0)
      UNION ALL
      SELECT o.tableoid, o.oid, o.oprnamespace FROM pg_catalog.pg_operator o
      WHERE NOT for_pgvector AND o.oprname IN ('<->', '<=>', '<#>', '<+>') AND EXISTS (
        SELECT FROM pg_catalog.pg_type t
        WHERE t.oid IN (o.oprleft, o.oprright) AND (t.typcategory = 'A' OR t.typname ~ 'array$')))
    SELECT pg_catalog.pg_describe_object(theirs.catalog, theirs.oid, 0) AS object, e.extname
    FROM theirs
    JOIN pg_catalog.pg_namespace n ON n.oid = theirs.schema AND n.nspname = ANY (searched)
    LEFT JOIN pg_catalog.pg_depend d
      ON d.classid = theirs.catalog AND d.objid = theirs.oid AND d.deptype = 'e'
    LEFT JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid
    WHERE e.extname IS NULL OR e.extname NOT IN ('pgexact', 'vector')
    ORDER BY 1
  LOOP
    -- A dump creates its extensions first, and must restore even if it has both.
    IF clash.extname IS NOT NULL THEN
      RAISE WARNING '% of extension % clashes with %', clash.object, clash.extname, installing
        USING HINT = 'Calls whose arguments are not of exactly its types may change. Keep the '
          'two extensions in schemas that are not both in search_path.';
      CONTINUE;
    END IF;
    RAISE duplicate_function USING
      MESSAGE = pg_catalog.format('%s clashes with extension %s', clash.object, installing),
      DETAIL = 'The extension has one of the same name, which could take over its calls.',
      HINT = pg_catalog.format('Rename or drop it, or install into a schema that is not in '
        'search_path: CREATE SCHEMA IF NOT EXISTS pgexact; CREATE EXTENSION %s SCHEMA pgexact.',
        installing);
  END LOOP;
END $$;

-- CREATE INDEX statements that were written for hnsw name the operator classes in pgvector's schema.
DO $$
DECLARE
  theirs text;
BEGIN
  SELECT v.extnamespace::pg_catalog.regnamespace INTO theirs
  FROM pg_catalog.pg_extension v, pg_catalog.pg_extension x
  WHERE v.extname = 'vector' AND x.extname = 'pgexact_vector' AND v.extnamespace <> x.extnamespace;
  IF FOUND THEN
    RAISE WARNING 'pgexact_vector is not in pgvector''s schema, %', theirs USING
      DETAIL = pg_catalog.format('An exact index will not find %s.vector_cosine_ops.', theirs),
      HINT = pg_catalog.format('Run ALTER EXTENSION pgexact_vector SET SCHEMA %s.', theirs);
  END IF;
END $$;

