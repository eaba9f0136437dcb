# Each snapshot gets its own rows while another session writes, vacuums and reuses slots.
setup {
  CREATE TABLE points (id integer PRIMARY KEY, e real[]) WITH (autovacuum_enabled = off);
  INSERT INTO points SELECT i, ARRAY[i, 0] FROM generate_series(1, 6) i;
  CREATE INDEX ON points USING exact (e array_l2_ops);
}
teardown { DROP TABLE points; }

session reader
setup { SET enable_seqscan = off; SET enable_sort = off; }
step plan { EXPLAIN (COSTS OFF) SELECT id FROM points ORDER BY e <-> ARRAY[0,0] LIMIT 3; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step nearest { SELECT array_agg(id) FROM (SELECT id FROM points ORDER BY e <-> ARRAY[0,0] LIMIT 3) n; }
step open { BEGIN; DECLARE c CURSOR FOR SELECT id FROM points ORDER BY e <-> ARRAY[0,0]; FETCH 1 FROM c; }
step rest { FETCH ALL FROM c; }
step own_insert { INSERT INTO points VALUES (20, ARRAY[0,0]); }
step finish { COMMIT; }

session writer
step begin { BEGIN; }
step insert { INSERT INTO points VALUES (10, ARRAY[0.5,0]), (11, ARRAY[3.5,0]); }
step delete { DELETE FROM points WHERE id IN (2, 4); }
step move { UPDATE points SET e = ARRAY[9,0] WHERE id = 1; }
step vacuum { VACUUM (INDEX_CLEANUP on) points; }
step commit { COMMIT; }
step abort { ROLLBACK; }

permutation plan begin insert nearest commit nearest
permutation nearest begin insert nearest abort nearest vacuum nearest
permutation repeatable nearest delete move vacuum insert nearest own_insert nearest finish nearest
# The cursor's batch names slots that VACUUM then frees and the insert refills.
permutation delete open vacuum insert rest finish nearest
