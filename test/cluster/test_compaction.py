"""VACUUM shrinks an index that has lost many rows."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import data
from harness.cluster import wait_until
from reference import gaussian
from scans import FORCE_INDEX, assert_nearest, assert_verified, indexed_table, vector_text

CHURN = {
    "scattered deletes": ("DELETE FROM t WHERE id % 10 > 0", 0.1),
    "the oldest deleted": ("DELETE FROM t WHERE id < 18000", 0.1),
    "everything updated": ("UPDATE t SET id = -id, e = e[2:] || e[1:1]", 1),
    "everything deleted": ("DELETE FROM t", 0),
}


def size(db, index="i"):
    return db.value(f"SELECT pg_relation_size('{index}')")


@pytest.mark.parametrize("columns", ["", ", id, (id % 3)"])
@pytest.mark.parametrize("churn", CHURN)
def test_index_follows_the_live_rows(db, place, churn, columns):
    statement, share = CHURN[churn]
    data.create_table(db, "t", gaussian(20_000, 64))
    db.run(f"CREATE INDEX i ON t USING exact (e array_l2_ops{columns})")
    db.run(
        "CREATE INDEX ON t (id); CREATE INDEX ON t ((-id)); SET min_parallel_index_scan_size = 0"
    )
    distance = f"e <-> {vector_text(gaussian(1, 64, 9)[0])}"
    full = size(db)
    db.run(statement)
    assert_nearest(db, distance)  # makes it resident as it is now
    resident = "SELECT coalesce(sum(bytes), 0) FROM pgexact_resident"
    held = db.value(resident)
    db.run("VACUUM (PARALLEL 2) t")
    assert size(db) <= (share + 0.05) * full
    assert len(assert_nearest(db, distance, "")) == share * 20_000
    if place != "backend":
        wait_until(lambda: db.value(resident) < 0.7 * held, "the worker to free the old slots")
    data.append(db, "t", gaussian(3000, 64, 1), first_id=50_000)
    assert len(assert_nearest(db, distance, "LIMIT 50", "t WHERE id % 3 = 1 AND id > 7")) == 50
    assert_verified(db, "i")


@pytest.mark.parametrize(
    ("shape", "operator_class"), [((400, 40, 64), "maxsim"), ((100, 9000), "l2")]
)
def test_rows_that_cannot_move_still_give_back_the_end(backend_db, shape, operator_class):
    db = backend_db
    data.create_table(db, "t", gaussian_of(shape))
    db.run(f"CREATE INDEX i ON t USING exact (e array_{operator_class}_ops, id)")
    full = size(db)
    db.run(f"DELETE FROM t WHERE id % 2 = 0 OR id > {shape[0] // 2}")
    db.run("VACUUM t")
    assert 0.45 * full < size(db) < 0.6 * full
    data.append(db, "t", gaussian_of(shape), first_id=1000)
    assert_verified(db, "i")


@pytest.mark.parametrize("columns", ["", ", id"])
def test_rows_of_other_dimensions_cost_nothing_once_they_are_gone(db, place, columns):
    data.create_table(db, "t", gaussian(5000, 96))
    db.run("INSERT INTO t VALUES (-1, NULL)")
    db.run(f"CREATE INDEX i ON t USING exact (e array_l2_ops{columns})")
    slots = "SELECT slots FROM pgexact_indexes"
    for dims in (200, 24, 96):
        distance = f"e <-> {vector_text(gaussian(1, dims, 9)[0])}"
        with db.another() as old:
            old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
            old_distance = "e <-> (SELECT e FROM t WHERE id = 7)"
            seen = assert_nearest(old, old_distance)
            db.run("DELETE FROM t WHERE id >= 0")
            data.append(db, "t", gaussian(5000, dims, dims))
            db.run("VACUUM t")
            assert db.value(slots) > 10_000 and assert_nearest(old, old_distance) == seen
            old.run("COMMIT")
        expected = assert_nearest(db, distance, "")
        db.run("VACUUM t")
        assert db.value(slots) < 6000
        assert assert_nearest(db, distance, "") == expected and expected[-1] == -1
        if place != "backend":
            assert db.value("SELECT rows FROM pgexact_resident") == 5000
        data.append(db, "t", gaussian(300, dims, 1), first_id=50_000)
        assert_nearest(db, distance, "LIMIT 50", "t WHERE id > 4900")
        assert_verified(db, "i")


def gaussian_of(shape):
    return gaussian(shape[0] * (shape[1] if len(shape) == 3 else 1), shape[-1]).reshape(shape)


@pytest.mark.parametrize("columns", ["", ", id"])
def test_list_pages_move_up_or_go(db, columns):
    rows = gaussian(16_000, 64)
    data.create_table(db, "t", rows[:0])
    db.run(f"CREATE INDEX i ON t USING exact (e array_l2_ops{columns})")
    for first in range(0, 16_000, 4000):
        data.append(db, "t", rows[first : first + 4000], first_id=first)
        db.run(f"INSERT INTO t SELECT -{first} - n FROM generate_series(1, 1018) n")
    distance = f"e <-> {vector_text(rows[0])}"
    assert_nearest(db, distance)
    full = size(db)
    db.run("DELETE FROM t WHERE id % 10 <> 0 OR id BETWEEN -6000 AND -4000")
    db.run("VACUUM t")
    assert size(db) < 0.15 * full
    db.run("INSERT INTO t SELECT 20000 + n FROM generate_series(1, 3000) n")
    assert len(assert_nearest(db, distance, "")) == 1600 + 3 * 101 + 3000
    assert_verified(db, "i")


def test_vacuum_leaves_an_index_that_is_in_use_or_must_not_be_truncated(backend_db):
    db = backend_db
    distance = indexed_table(db, 8000, 64)
    full = size(db, "t_l2")
    db.run("DELETE FROM t WHERE id % 10 > 0; ALTER TABLE t SET (vacuum_truncate = off)")
    db.run("VACUUM t")
    db.run("ALTER TABLE t RESET (vacuum_truncate)")
    expected = assert_nearest(db, distance, "")
    with db.another() as reader:
        reader.run(
            f"{FORCE_INDEX}; BEGIN; DECLARE c CURSOR FOR SELECT id FROM t ORDER BY {distance}"
        )
        found = reader.column("FETCH 5 FROM c")
        db.run("VACUUM (TRUNCATE off) t")
        assert size(db, "t_l2") == full
        assert found + reader.column("FETCH ALL FROM c") == expected
        reader.run("COMMIT")
    db.run("VACUUM t")
    assert size(db, "t_l2") < full / 5


def test_writers_that_wait_for_each_other_lose_no_row_and_waste_few_pages(backend_db):
    db = backend_db
    data.create_table(db, "t", gaussian(0, 200))
    db.run("CREATE INDEX i ON t USING exact (e array_l2_ops, id)")

    def write(writer):
        with db.another() as session:
            for first in range(writer * 4000, (writer + 1) * 4000, 500):
                data.append(session, "t", gaussian(500, 200, first), first_id=first)
                session.run(f"DELETE FROM t WHERE id BETWEEN {first} AND {first + 99}")

    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, writer) for writer in range(6)]
        while not all(writer.done() for writer in writers):
            db.run("VACUUM (INDEX_CLEANUP on) t")
        for writer in writers:
            writer.result()
    assert_verified(db, "i")
    assert len(assert_nearest(db, f"e <-> {vector_text([0] * 200)}", "")) == 6 * 3200
    assert db.value("SELECT slots FROM pgexact_indexes") < 1.05 * 6 * 4000


def test_searches_and_inserts_are_right_while_the_index_shrinks(db):
    distance = indexed_table(db, 500, 64)
    deadline = time.monotonic() + 4

    def repeat(step):
        with db.another() as session:
            session.run("SET pgexact.offload = always")
            while time.monotonic() < deadline:
                step(session)
                time.sleep(random.random() / 20)

    def read(session):
        session.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert_nearest(session, distance, "LIMIT 30")
        session.run("COMMIT")

    def write(session):
        session.run("""INSERT INTO t SELECT 1000 + random() * 1e9,
                       ARRAY(SELECT random() - 0.5 FROM generate_series(1, 64))""")

    shrunk = 0
    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(repeat, step) for step in (read, write)]
        while time.monotonic() < deadline or not shrunk:
            seed = random.randrange(1 << 30)
            data.append(db, "t", gaussian(6000, 64, seed), first_id=-seed - 6000)
            db.run("DELETE FROM t WHERE id < 0 AND id % 50 <> 0")
            before = size(db, "t_l2")
            db.run("VACUUM t")
            shrunk += size(db, "t_l2") < before
        for other in others:
            other.result()
    assert_verified(db, "t_l2")
