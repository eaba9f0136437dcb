"""Parallel workers detoast a table function's rows and share its searches, and change no answer."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from harness import data
from harness.cluster import wait_until
from reference import assert_neighbours, distances, gaussian, raises
from scans import create_index

CORES = len(os.sched_getaffinity(0))
pytestmark = pytest.mark.skipif(CORES < 2, reason="on one core, no parallel worker is launched")

DETOAST, SEARCH = "pgexact_detoast_main", "pgexact_search_main"
# The queries' own plans stay serial, so that their rows have one order.
EAGER = """SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = '1TB';
           SET max_parallel_workers_per_gather = 3; SET pgexact.debug_way = index"""


@contextmanager
def in_workers(db, *expected):
    """Asserts which functions of the library parallel workers ran."""
    if CORES == 2 and db.value("SELECT device FROM pgexact_worker") == "cpu":
        expected = ()  # The device has the second core.
    db.run(f"{EAGER}; SET log_min_messages = debug1")
    start = db.cluster.log.stat().st_size
    yield
    db.run("RESET log_min_messages")
    log = db.cluster.log.read_bytes()[start:].decode()
    assert set(re.findall(r"(pgexact_\w+_main) runs in [1-9]", log)) == set(expected)


def alone(db, sql):
    return db.run(f"{EAGER}; SET max_parallel_workers_per_gather = 0; {sql}")


def with_ties(rows, dims):
    """The second half repeats the first."""
    return np.tile(gaussian(rows // 2, dims), (2, 1))


def searched_table(db):
    """Has many equal distances."""
    data.create_table(db, "t", np.random.default_rng(0).integers(-2, 3, (3000, 6)).astype("f4"))
    create_index(db)
    db.run("ANALYZE t")


def test_detoasting_in_workers_keeps_rows_ties_and_seeds(db):
    data.create_table(db, "t", rows := with_ties(600, 700))
    few = "SELECT * FROM knn_join('TABLE t LIMIT 9', 't', 5)"
    assert_neighbours(alone(db, few), distances(rows[:9], rows, "l2"), 5)
    jobs = [
        few,
        "SELECT * FROM knn_join('t', 't', 2, 'cosine', true)",
        "SELECT * FROM similarity_join('t', 't', 1) ORDER BY 1, 2",
        "SELECT * FROM duplicate_groups(NULL::text, 'SELECT ''k'' || id, e FROM t', 1)",
        "SELECT * FROM kmeans('t', 7, seed => 3, max_iterations => 2)",
    ]
    for memory in ("DEFAULT", "'64kB'"):
        db.run(f"SET pgexact.batch_memory = {memory}")
        for job in jobs if memory == "DEFAULT" else jobs[:2]:
            expected = alone(db, job)
            with in_workers(db, DETOAST):
                assert db.run(job) == expected and expected


def test_every_kind_of_stored_value_keeps_its_place(backend_db, sql_type):
    db, rows = backend_db, gaussian(900, 1100, sql_type=sql_type)
    rows[::3, 5:] = 0  # which is compressed, and stays in line
    data.create_table(db, "s", rows, sql_type, "EXTENDED")
    db.run("""CREATE TEMP TABLE mine AS SELECT * FROM s WHERE id BETWEEN 400 AND 409;
              CREATE TABLE other AS SELECT * FROM s WHERE id % 7 = 0;
              CREATE VIEW t AS SELECT id, coalesce(mine.e, other.e, s.e) AS e
                FROM s LEFT JOIN mine USING (id) LEFT JOIN other USING (id) ORDER BY id""")
    computed = f"SELECT id, CASE WHEN id % 5 = 0 THEN e::text::{sql_type} ELSE e END FROM t"
    with in_workers(db, DETOAST):
        found = db.run("SELECT * FROM knn_join('TABLE t LIMIT 3', $1, 900)", computed)
    assert_neighbours(found, distances(rows[:3], rows, "l2"), 900)


def test_workers_see_what_the_transaction_sees(backend_db):
    db, rows = backend_db, gaussian(400, 700)
    data.create_table(db, "t", rows[:200])
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    data.append(db, "t", rows[200:], first_id=200)
    with db.another() as other:
        other.run("DELETE FROM t")
        other.run("VACUUM t")
    with in_workers(db, DETOAST):
        found = db.run("SELECT * FROM knn_join('TABLE t LIMIT 2', 't', 400)")
    assert_neighbours(found, distances(rows[:2], rows, "l2"), 400)


def test_a_users_query_never_runs_in_parallel_mode(backend_db):
    """There, set_config() would raise 25000."""
    db = backend_db
    data.create_table(db, "t", gaussian(900, 700))
    db.run("""SET pgexact.batch_memory = '200kB';
              CREATE VIEW v AS SELECT * FROM t WHERE set_config('my.id', id::text, true) <> ''""")
    expected = alone(db, join := "SELECT * FROM knn_join('v', 'v', 1)")
    with in_workers(db, DETOAST):
        assert db.run(join) == expected and len(expected) == 900


def test_a_bad_row_is_named_and_the_session_goes_on(backend_db):
    db = backend_db
    data.create_table(db, "t", gaussian(600, 700))
    db.run("INSERT INTO t SELECT 777, e || e FROM t LIMIT 1; INSERT INTO t SELECT * FROM t")
    with in_workers(db, DETOAST), raises("22000", "(?s)dimensions 700 and 1400.*key 777"):
        db.run("SELECT * FROM duplicate_groups('t', 1)")
    assert db.value("SELECT count(*) FROM duplicate_groups('TABLE t LIMIT 600', 1e9)") == 600


@pytest.mark.parametrize(
    "join",
    [
        "knn_join('TABLE t LIMIT 1000', $1, 4, 'l2', true)",
        "similarity_join(NULL::text, 'TABLE named LIMIT 1000', $1, 1) ORDER BY 1, 2",
    ],
    ids=["neighbours", "pairs"],
)
def test_searches_in_workers_keep_rows_ties_and_policies(db, join):
    searched_table(db)
    named = "SELECT repeat('k', id % 9) || id, e FROM t"
    db.run(f"""ALTER TABLE t ENABLE ROW LEVEL SECURITY; SET my.hidden = 3;
               CREATE POLICY p ON t USING (id % current_setting('my.hidden')::int > 0);
               CREATE VIEW named AS {named}""")

    def rows_with(candidates):
        db.run("SET ROLE pg_read_all_data")
        rows = db.run(f"SELECT * FROM {join}", candidates)
        db.run("RESET ROLE")
        return rows

    candidates = named if "named" in join else "TABLE t"
    with in_workers(db):
        expected = rows_with(f"{candidates} OFFSET 0")
    with in_workers(db, SEARCH):
        assert rows_with(candidates) == expected and len(expected) > 1000


@pytest.mark.parametrize(
    "condition",
    ["unmarked(id)", "id NOT IN (TABLE mine)", "id NOT IN (TABLE over_mine)"],
    ids=["function", "temporary", "view"],
)
def test_searches_that_workers_cannot_run_stay_in_the_backend(backend_db, condition):
    db = backend_db
    searched_table(db)
    db.run("""CREATE TEMP TABLE mine AS SELECT 5 AS id; CREATE TEMP VIEW over_mine AS TABLE mine;
              CREATE FUNCTION unmarked(n int) RETURNS bool STABLE LANGUAGE plpgsql COST 1
                AS 'BEGIN RETURN n <> 5 AND pg_my_temp_schema() > 0; END'""")
    join = "SELECT * FROM knn_join('TABLE t LIMIT 1000', 'SELECT * FROM t WHERE {}', 2)"
    with in_workers(db, SEARCH):
        expected = db.run(join.format("id <> 5"))
    with in_workers(db):
        assert db.run(join.format(condition)) == expected


def test_the_join_takes_over_where_the_pairs_are_too_many(backend_db):
    db = backend_db
    searched_table(db)
    db.run("""INSERT INTO t SELECT i, '{9,9,9,9,9,9}' FROM generate_series(3000, 3399) i;
              CREATE TABLE q AS TABLE t LIMIT 900;
              INSERT INTO q SELECT * FROM t WHERE id >= 3000 OR id BETWEEN 900 AND 1199
                ORDER BY id DESC""")
    pairs = "SELECT count(*), sum(hashtext(p::text)) FROM {} p"
    with in_workers(db, SEARCH):
        found = db.run(pairs.format("similarity_join('q', 't', 0)"))
    plain = "(SELECT q.id, t.id, 0::float8 FROM q JOIN t USING (e))"
    assert found == db.run(pairs.format(plain)) and found[0][0] > 160_000


@pytest.mark.parametrize(
    ("action", "sqlstate"),
    [
        ("SELECT pg_cancel_backend({leader})", "57014"),
        ("SELECT pg_terminate_backend({worker})", "57P01"),
        ("SELECT pg_cancel_backend({worker})", "57014"),
    ],
    ids=["cancel", "lost_worker", "workers_error"],
)
def test_an_interrupted_join_leaves_no_worker_behind(backend_db, action, sqlstate):
    db = backend_db
    searched_table(db)
    db.run(f"""CREATE FUNCTION stall(n int) RETURNS bool STABLE PARALLEL SAFE LANGUAGE plpgsql
        COST 1 AS 'BEGIN IF pg_backend_pid() <> {db.pid} THEN PERFORM pg_sleep(600); END IF;
                   RETURN true; END';
        {EAGER}""")
    join = "SELECT count(*) FROM knn_join('t', 'SELECT * FROM t WHERE {}', 2)"
    workers = f"SELECT pid FROM pg_stat_activity WHERE leader_pid = {db.pid}"
    with db.another() as other, ThreadPoolExecutor(1) as pool:
        running = pool.submit(db.run, join.format("stall(id)"))
        asleep = wait_until(
            lambda: other.column(f"{workers} AND wait_event = 'PgSleep'"), "a worker"
        )
        other.run(action.format(leader=db.pid, worker=asleep[0]))
        with raises(sqlstate):
            running.result()
        wait_until(lambda: not other.column(workers), "the workers to end")
    assert db.value(join.format("true")) == 6000
