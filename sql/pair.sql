\set VERBOSITY terse

-- Every way of writing the arguments resolves.
SELECT dot_product(ARRAY[1,2,3], ARRAY[4,5,6]) AS integers,
       dot_product('{1,2,3}', '{4,5,6}') AS literals,
       dot_product(ARRAY[0.5,1.5], '{2,2}') AS numerics,
       dot_product('{1,2}'::real[], '{3,4}'::float8[]) AS mixed;
SELECT l2_distance('{0,0}', '{3,4}'), l1_distance('{0,0}', '{3,-4}'),
       cosine_similarity('{1,0}', '{0,2}'), cosine_distance('{1,0}', '{-2,0}'), l2_norm('{3,4}');
SELECT l2_normalize('{3,4}'::real[]), pg_typeof(l2_normalize('{3,4}'::real[])),
       l2_normalize(ARRAY[3,4]), pg_typeof(l2_normalize(ARRAY[3,4])), l2_normalize('{0,0}');
SELECT dot_product(NULL::real[], '{1}') IS NULL AS strict;

CREATE TABLE points (e real[], f real[]);
INSERT INTO points VALUES ('{3,4}', '{3,0}');
SELECT e <-> '{0,0}' AS literal, e <#> ARRAY[1,2] AS integers, e <+> ARRAY[0.5,0.5] AS numerics,
       e <=> '{6,8}'::float8[] AS doubles, e <-> f AS columns
FROM points;
PREPARE nearest AS SELECT e <-> $1 AS parameter FROM points;
EXECUTE nearest('{3,3}');

-- No column is cast.
EXPLAIN (VERBOSE, COSTS OFF) SELECT e <-> f, dot_product(e, '{1,2}'::float8[]) FROM points;
DROP TABLE points;

SELECT l2_distance('{1,2}', '{1,2,3}');
SELECT l2_distance('{{1,2}}', '{1,2}');
SELECT l2_distance(ARRAY['a'], ARRAY['b']);
SELECT l2_norm(array_fill(1, ARRAY[16001]));
SELECT dot_product('{1e200}', '{1e200}');
