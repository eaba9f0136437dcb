-- Inputs that trip vector systems, on each path that computes a distance.
\ir setup.psql

CREATE FUNCTION by_pair(a anyarray, b anyarray, metric text) RETURNS float8 LANGUAGE sql AS $$
  SELECT CASE metric WHEN 'l2' THEN l2_distance(a, b) ELSE cosine_distance(a, b) END
$$;
CREATE FUNCTION by_batch(a anyarray, b anyarray, metric text) RETURNS float8 LANGUAGE sql AS $$
  SELECT (batch_distance(a, ARRAY[b], metric))[1]
$$;
-- Twenty queries, so that the search goes through integer codes.
CREATE FUNCTION by_knn(a anyarray, b anyarray, metric text) RETURNS float8 LANGUAGE sql AS $$
  SELECT max(distance)
  FROM batch_knn(ARRAY[a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a], ARRAY[b], 1, metric)
$$;
CREATE FUNCTION by_join(a anyarray, b anyarray, metric text) RETURNS float8 LANGUAGE sql AS $$
  SELECT max(distance)
  FROM knn_join(format('SELECT generate_series(1, 20), %L::%s', a, pg_typeof(a)),
                format('SELECT 1, %L::%s', b, pg_typeof(b)), 1, metric)
$$;
CREATE FUNCTION call(path text, type text, a text, b text, metric text) RETURNS text
  RETURN format('SELECT by_%s(%L::%s, %L::%3$s, %5$L)', path, a, type, b, metric);
CREATE FUNCTION result(sql text) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE value float8;
BEGIN EXECUTE sql INTO value; RETURN value; END $$;
CREATE FUNCTION repeated(value float8, count integer) RETURNS text
  RETURN array_fill(value, ARRAY[count])::text;

CREATE VIEW paths AS
SELECT * FROM unnest('{pair,batch,knn,join}'::text[]) path, unnest('{real[],float8[]}'::text[]) type;

SELECT ok(result(call(path, type, a, b, metric)) BETWEEN low AND high,
          format('%s, %s on %s', name, path, type))
FROM paths, (VALUES
  ('parallel vectors', repeated(0.111, 1536), repeated(0.1, 1536), 'cosine', 0, 1e-6),
  ('huge L2', '{0,0}', '{1e20,2e19}', 'l2', 1.0198e20, 1.0199e20),
  ('another huge L2', '{0,0}', '{1e20,1e19}', 'l2', 1.0049e20, 1.0050e20),
  ('huge cosine', repeated(1e20, 64), repeated(1e20, 64), 'cosine', 0, 0),
  ('tiny cosine', '{1e-29,0}', '{1,0}', 'cosine', 0, 0),
  ('far from the origin', '{100000.0,100000.0}', '{100000.0,100000.5}', 'l2', 0.5, 0.5),
  ('a row and itself', '{100000.1,0.3}', '{100000.1,0.3}', 'l2', 0, 0),
  ('lower bounds', '[0:2]={1,2,3}', '{1,2,5}', 'l2', 2, 2),
  ('16,000 dimensions', repeated(1, 16000), repeated(1, 16000), 'l2', 0, 0)
) AS cases (name, a, b, metric, low, high);

SELECT is(result(call(path, 'float8[]', '{3e200,4e200}', '{3e-200,4e-200}', 'cosine')) < 1e-15, true,
          'cosine beyond the range of real, ' || path)
FROM paths WHERE type = 'float8[]';

SELECT is(result(call(path, type, '{1,1}', '{0,0}', 'cosine')),
          CASE WHEN path IN ('pair', 'batch') THEN 'NaN'::float8 END,
          format('a zero vector is NaN, or no neighbour, %s on %s', path, type))
FROM paths;

SELECT throws_ok(call(path, type, CASE WHEN first THEN bad ELSE '{1,2}' END,
                      CASE WHEN first THEN '{1,2}' ELSE bad END, metric),
                 sqlstate::char(5), NULL, format('%s, %s on %s', name, path, type))
FROM paths, unnest('{l2,cosine}'::text[]) metric, unnest('{t,f}'::boolean[]) first, (VALUES
  ('NULL element', '{NULL,1}', '22004'),
  ('NaN', '{NaN,1}', '22000'),
  ('infinity', '{1,-Infinity}', '22000'),
  ('empty', '{}', '22000'),
  ('other dimensions', '{1,2,3}', '22000'),
  ('too wide', repeated(1, 16001), '54000')
) AS cases (name, bad, sqlstate);

SELECT is((SELECT array_agg(DISTINCT d) FROM unnest(batch_distance('{100000.0,100000.0}'::real[], m)) d),
          '{0.5}', 'far from the origin, in a batch of 10,000')
FROM (SELECT array_agg('{100000.0,100000.5}'::real[]) FROM generate_series(1, 10000)) AS made (m);

SELECT results_eq(
  $$ SELECT e FROM (VALUES ('{0,0}'::real[]), ('{-1,0}'), ('{1,0}')) v (e) ORDER BY e <=> '{1,0}' $$,
  $$ VALUES ('{1,0}'::real[]), ('{-1,0}'), ('{0,0}') $$, 'a zero vector sorts last');

-- Short values get a 1-byte header, the 1,000 repeating elements are compressed, and the 3,000
-- random ones go out of line.
SELECT setseed(0.5) \gset
CREATE TABLE stored AS
SELECT n, array_agg((CASE WHEN n = 1000 THEN i % 3 ELSE random() - 0.5 END)::real) AS a,
       array_agg((CASE WHEN n = 1000 THEN i % 5 ELSE random() - 0.5 END)::real) AS b
FROM (SELECT generate_series(1, 70) UNION VALUES (1000), (3000)) lengths (n), generate_series(1, n) i
GROUP BY n;
SELECT ok((SELECT pg_column_size(a) = 25 FROM stored WHERE n = 1)
          AND (SELECT pg_column_compression(a) IS NOT NULL FROM stored WHERE n = 1000)
          AND (SELECT pg_relation_size(reltoastrelid) > 0 FROM pg_class WHERE relname = 'stored'),
          'values are stored in all three ways');
SELECT is_empty($$
  SELECT n FROM stored, LATERAL (
    SELECT sqrt(sum((x - y) ^ 2)) AS l2, sum(abs(x - y)) AS l1, sum(x * y) AS dot,
           1 - sum(x * y) / sqrt(sum(x * x) * sum(y * y)) AS cosine
    FROM unnest(a::float8[], b::float8[]) AS pairs (x, y)) expected
  WHERE greatest(abs((a <-> b) - l2), abs((a <+> b) - l1), abs((a <#> b) + dot),
                 abs((a <=> b) - cosine), abs(by_knn(a, b, 'l2') - l2),
                 abs(by_join(a, b, 'cosine') - cosine)) > 1e-11
     OR abs(by_batch(a, b, 'l2') - l2) > l2 * 1.2e-7
$$, 'every length and storage gives the float64 value');

\ir finish.psql
