# Row locks, serializable transactions and concurrent builds work as with any other index.
setup {
  CREATE TABLE points (id integer PRIMARY KEY, e real[]);
  INSERT INTO points SELECT i, ARRAY[i, 0] FROM generate_series(1, 4) i;
  INSERT INTO points VALUES (5, NULL), (6, ARRAY[0,0]);
  CREATE INDEX by_l2 ON points USING exact (e array_l2_ops);
}
teardown { DROP TABLE points; }

session one
setup { SET enable_seqscan = off; SET enable_sort = off; }
step begin1 { BEGIN; }
step serializable1 { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step lock1 { SELECT id FROM points ORDER BY e <-> ARRAY[1,0] LIMIT 1 FOR UPDATE; }
step read1 { SELECT id FROM points ORDER BY e <-> ARRAY[9,0] LIMIT 1; }
step insert1 { INSERT INTO points VALUES (7, ARRAY[8,1]), (8, NULL); }
step commit1 { COMMIT; }

session two
setup { SET enable_seqscan = off; SET enable_sort = off; }
step serializable2 { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step skip2 { SELECT id FROM points ORDER BY e <-> ARRAY[1.1,0] LIMIT 1 FOR UPDATE SKIP LOCKED; }
step read2 { SELECT id FROM points ORDER BY e <-> ARRAY[9,0] LIMIT 1; }
step insert2 { INSERT INTO points VALUES (9, ARRAY[9,0]); }
step commit2 { COMMIT; }
step build { CREATE INDEX CONCURRENTLY ON points USING exact (e array_cosine_ops); }
step by_angle { SELECT count(*), (array_agg(id))[1] FROM (SELECT id FROM points ORDER BY e <=> ARRAY[0,1]) n; }

permutation begin1 lock1 skip2 commit1
permutation serializable1 serializable2 read1 read2 insert1 insert2 commit1 commit2
permutation begin1 insert1 build commit1 by_angle
