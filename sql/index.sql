CREATE TABLE points (id integer, e real[]);
INSERT INTO points VALUES
  (1, '{1,0}'), (2, '{0,2}'), (3, '{-3,1}'), (4, NULL), (5, '{0,0}'), (6, '{4,3}');
CREATE INDEX points_cosine ON points USING exact (e array_cosine_ops);
CREATE INDEX points_l2 ON points USING exact (e array_l2_ops);
CREATE INDEX points_ip ON points USING exact (e array_ip_ops);
SET enable_seqscan = off;

-- Every way of writing the query vector uses the index.
EXPLAIN (COSTS OFF) SELECT id FROM points ORDER BY e <=> '{1,0}' LIMIT 3;
EXPLAIN (COSTS OFF) SELECT id FROM points ORDER BY e <-> ARRAY[1,0] LIMIT 3;
EXPLAIN (COSTS OFF) SELECT id FROM points ORDER BY e <#> ARRAY[0.1,0.2] LIMIT 3;

-- A zero vector, then NULL, come last.
SELECT id, round((e <=> '{1,0}')::numeric, 3) FROM points ORDER BY e <=> '{1,0}' LIMIT 10;
SELECT id, e <#> '{1,5}' AS product FROM points ORDER BY 2 LIMIT 10;
SELECT count(*) FROM points;

SELECT opcname, amvalidate(oid) FROM pg_opclass WHERE opcname LIKE 'array\_%\_ops' ORDER BY 1;

INSERT INTO points VALUES (7, '{1,NULL}');
INSERT INTO points VALUES (7, '{1,NaN}');
INSERT INTO points VALUES (7, '{}');
SELECT id FROM points ORDER BY e <-> '{1,2,3}' LIMIT 1;
CREATE INDEX ON points USING exact (e array_l2_ops) WITH (m = 16);
CREATE INDEX ON points USING exact ((e::integer[]) array_l2_ops);
DROP TABLE points;
