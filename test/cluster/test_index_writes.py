"""Writes, VACUUM and maintenance commands."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import data
from harness.cluster import wait_until
from reference import gaussian, raises
from scans import (
    OPERATORS,
    assert_nearest,
    assert_verified,
    create_index,
    indexed_table,
    vector_text,
)


@pytest.mark.parametrize(("metric", "dims"), [("l2", 3), ("cosine", 130), ("ip", 9000)])
def test_searches_match_seq_scan_after_random_writes(db, metric, dims):
    random = np.random.default_rng(dims)
    indexed_table(db, 0, dims, metric)
    batch = 10 if dims > 1000 else 300
    for step in range(30):
        some = f"id % 7 = {random.integers(7)}"
        match random.integers(7):
            case 0:
                db.run(f"DELETE FROM t WHERE {some}")
            case 1:
                db.run(f"UPDATE t SET e[1] = e[1] + 1 WHERE {some} AND e IS NOT NULL")
            case 2:
                db.run("VACUUM (INDEX_CLEANUP on) t")
            case 3:
                zero_or_null = f"CASE WHEN id % 2 = 0 THEN array_fill(0, ARRAY[{dims}]) END"
                db.run(f"UPDATE t SET e = {zero_or_null} WHERE id % 23 = {step}")
            case choice:
                db.run("BEGIN")
                data.append(db, "t", gaussian(batch, dims, step) + step, first_id=step * 1000)
                db.run("ROLLBACK" if choice == 4 else "COMMIT")
        query = vector_text(np.round(gaussian(1, dims, step)[0] * 8) + random.integers(30))
        assert_nearest(db, f"e {OPERATORS[metric]} {query}", "" if step % 5 == 4 else "LIMIT 10")


def test_slots_are_reused(db):
    distance = indexed_table(db, 3000, 100)
    db.run("INSERT INTO t SELECT -i FROM generate_series(1, 3000) i; CREATE INDEX ON t (id)")
    size = "SELECT pg_relation_size('t_l2')"
    first = db.value(size)
    for _ in range(10):
        db.run("UPDATE t SET id = id + 10000, e = e[2:] || e[1:1]")
        db.run("VACUUM t")
        assert_nearest(db, distance)
    assert db.value(size) <= 2.2 * first
    assert db.value("SELECT reltuples FROM pg_class WHERE relname = 't_l2'") == 6000


def test_old_snapshots_still_search_the_length_that_the_rows_have_left(db):
    indexed_table(db, 0)
    db.run("INSERT INTO t VALUES (0, NULL)")
    db.run("BEGIN; INSERT INTO t VALUES (1, '{1,2,3}'); ROLLBACK")
    db.run("INSERT INTO t VALUES (2, '{1,2}'), (3, '{5,5}')")
    with db.another() as old:
        old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.run("DELETE FROM t; INSERT INTO t VALUES (5, '{1}'), (6, '{9}')")
        assert assert_nearest(db, "e <-> '{8}'") == [6, 5]
        assert assert_nearest(old, "e <-> '{5,4}'") == [3, 2, 0]


def test_build_refuses_bad_rows_unless_they_are_deleted(backend_db):
    db = backend_db
    data.create_table(db, "t", gaussian(5, 2))
    with db.another() as old:
        old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        for value, sqlstate in [("{1,NULL}", "22004"), ("{Infinity,1}", "22000")]:
            db.run("INSERT INTO t VALUES (-1, $1)", value)
            with raises(sqlstate):
                create_index(db)
            db.run("DELETE FROM t WHERE id < 0")
        create_index(db)
    db.run("INSERT INTO t VALUES (9, '{1,1}')")
    assert len(assert_nearest(db, "e <-> '{0,0}'")) == 6


def table_with_null_and_zero(db):
    distance = indexed_table(db, metric="cosine")
    db.run("INSERT INTO t VALUES (-1, NULL), (-2, array_fill(0, '{24}')); CREATE INDEX i ON t (id)")
    return distance


REBUILDS = {
    "reindex": ["REINDEX INDEX t_cosine"],
    "reindex concurrently": ["REINDEX INDEX CONCURRENTLY t_cosine"],
    "cluster": ["DELETE FROM t WHERE id % 3 = 0", "CLUSTER t USING i"],
    "vacuum full": ["DELETE FROM t WHERE id % 3 = 0", "VACUUM FULL t"],
    "create concurrently": [
        "DROP INDEX t_cosine",
        "CREATE INDEX CONCURRENTLY t_cosine ON t USING exact (e array_cosine_ops)",
    ],
}


@pytest.mark.parametrize("command", REBUILDS)
def test_rebuilt_index_matches_seq_scan(db, command):
    distance = table_with_null_and_zero(db)
    assert_nearest(db, distance)  # makes the old index resident
    for statement in REBUILDS[command]:
        db.run(statement)
    assert assert_nearest(db, distance, "")[-2:] == [-2, -1]


def test_truncate_empties_the_index_until_it_is_rolled_back(db):
    distance = table_with_null_and_zero(db)
    assert_nearest(db, distance)  # makes the old index resident
    db.run("BEGIN; TRUNCATE t; INSERT INTO t VALUES (1, '{1}')")
    assert assert_nearest(db, "e <=> '{1}'") == [1]
    db.run("TRUNCATE t; INSERT INTO t VALUES (2, '{-1}'), (3, '{1}')")  # in place, this time
    assert assert_nearest(db, "e <=> '{1}'") == [3, 2]
    db.run("ROLLBACK")
    assert len(assert_nearest(db, distance)) == 10


def test_build_reports_progress(backend_db):
    db = backend_db
    data.create_table(db, "t", gaussian(100, 4))
    db.run("""CREATE FUNCTION gated(id integer, e real[]) RETURNS real[] IMMUTABLE
              LANGUAGE plpgsql AS
              'BEGIN IF id = 60 THEN PERFORM pg_advisory_xact_lock(1); END IF; RETURN e; END'""")
    with db.another() as gate, ThreadPoolExecutor(1) as pool:
        gate.run("SELECT pg_advisory_lock(1)")
        build = pool.submit(db.run, "CREATE INDEX ON t USING exact (gated(id, e) array_l2_ops)")
        wait_until(lambda: gate.run("SELECT FROM pg_locks WHERE NOT granted"), "the build")
        seen = gate.run("SELECT phase, tuples_done FROM pg_stat_progress_create_index")
        gate.run("SELECT pg_advisory_unlock(1)")
        build.result()
    assert seen == [("building index: quantizing rows", 60)]


@pytest.mark.parametrize("metric", OPERATORS)
def test_index_made_on_an_empty_table_verifies_few_rows(backend_db, metric):
    db = backend_db
    vectors = gaussian(8020, 64)
    vectors[:, 0] += 60
    vectors[0] *= 1e6
    indexed_table(db, 0, 64, metric)
    data.append(db, "t", vectors[:8000])
    for query in vectors[8000:]:
        assert_nearest(db, f"e {OPERATORS[metric]} {vector_text(query)}")
    assert db.value("SELECT sum(rows_verified) FROM pgexact_stats") / 40 < 150


def test_statements_that_index_toasted_rows_leave_nothing_open(backend_db):
    db = backend_db
    data.create_table(db, "source", gaussian(400, 700), storage="EXTERNAL")
    db.run(
        "CREATE TABLE t (LIKE source INCLUDING STORAGE, PRIMARY KEY (id)) PARTITION BY HASH (id)"
    )
    for i in range(20):
        db.run(f"CREATE TABLE t{i} PARTITION OF t FOR VALUES WITH (MODULUS 20, REMAINDER {i})")
    create_index(db)
    logged = db.cluster.log.stat().st_size
    db.run("""INSERT INTO t TABLE source; UPDATE t SET id = id + 1000;
              INSERT INTO t SELECT id + 1000, e FROM source
                ON CONFLICT (id) DO UPDATE SET e = excluded.e;
              WITH moved AS (DELETE FROM t WHERE id % 2 = 0 RETURNING *) INSERT INTO t TABLE moved;
              DO $$ BEGIN UPDATE t SET id = -id - 0 / (id - 1300);
                    EXCEPTION WHEN division_by_zero THEN UPDATE t SET id = -id; END $$""")
    assert b"WARNING" not in db.cluster.log.read_bytes()[logged:]
    assert len(assert_nearest(db, f"e <-> {vector_text([0] * 700)}", "")) == 400
    assert_verified(db, "t3_e_idx")
