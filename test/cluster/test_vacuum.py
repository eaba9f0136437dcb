"""VACUUM frees slots for new rows, and takes long runs of free ones out of searches."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, wait_for_replay
from reference import gaussian
from scans import (
    FORCE_INDEX,
    assert_nearest,
    assert_verified,
    indexed_table,
    plan_nodes,
    vector_text,
)

# A statement, the share of 20,000 rows that it leaves, and the share of slots that a search reads.
CHURN = {
    "scattered deletes": ("DELETE FROM t WHERE id % 10 > 0", 0.1, 1),
    "the oldest deleted": ("DELETE FROM t WHERE id < 18000", 0.1, 0.1),
    "two runs deleted": ("DELETE FROM t WHERE id % 10000 >= 1000", 0.1, 0.1),
    "everything updated": ("UPDATE t SET id = -id, e = e[2:] || e[1:1]", 1, 1),
    "everything deleted": ("DELETE FROM t", 0, 0),
}


def size(db, index="i"):
    return db.value(f"SELECT pg_relation_size('{index}')")


def scanned_slots(db):
    return db.value("SELECT slots FROM pgexact_indexes")


@pytest.mark.parametrize("columns", ["", ", id, (id % 3)"])
@pytest.mark.parametrize("churn", CHURN)
def test_freed_slots_are_passed_over_and_reused(db, churn, columns):
    statement, rows_left, slots_left = CHURN[churn]
    data.create_table(db, "t", gaussian(20_000, 64))
    db.run(f"CREATE INDEX i ON t USING exact (e array_l2_ops{columns})")
    db.run(
        "CREATE INDEX ON t (id); CREATE INDEX ON t ((-id)); SET min_parallel_index_scan_size = 0"
    )
    distance = f"e <-> {vector_text(gaussian(1, 64, 9)[0])}"
    db.run(statement)
    assert_nearest(db, distance)  # makes it resident as it is now
    full = size(db)
    db.run("VACUUM (PARALLEL 2) t")
    assert slots_left * 20_000 <= scanned_slots(db) <= (slots_left + 0.06) * 20_000
    assert len(assert_nearest(db, distance, "")) == rows_left * 20_000
    data.append(db, "t", gaussian(3000, 64, 1), first_id=50_000)
    assert size(db) <= 1.01 * full
    assert len(assert_nearest(db, distance, "")) == rows_left * 20_000 + 3000
    assert len(assert_nearest(db, distance, "LIMIT 50", "t WHERE id % 3 = 1 AND id > 7")) == 50
    assert_verified(db, "i")


def test_a_pass_reads_no_page_of_an_emptied_run(backend_db):
    db = backend_db
    sql = f"SELECT id FROM t ORDER BY {indexed_table(db, 20_000, 200)} LIMIT 1"
    db.run("DELETE FROM t WHERE id BETWEEN 1000 AND 18999")
    db.run("VACUUM t")
    db.run(FORCE_INDEX)
    [node] = plan_nodes(db, sql, options="ANALYZE, BUFFERS")
    assert node["Shared Hit Blocks"] + node["Shared Read Blocks"] < size(db, "t_l2") / 8192 / 4


@pytest.mark.parametrize(
    ("shape", "operator_class"), [((400, 40, 64), "maxsim"), ((2000, 9000), "l2")]
)
def test_rows_of_several_slots_or_pages_beside_an_emptied_run(backend_db, shape, operator_class):
    db, rows = backend_db, shape[0]
    vectors = gaussian(rows * (shape[1] if len(shape) == 3 else 1), shape[-1]).reshape(shape)
    data.create_table(db, "t", vectors)
    db.run(f"CREATE INDEX i ON t USING exact (e array_{operator_class}_ops, id)")
    before = scanned_slots(db)
    db.run(f"DELETE FROM t WHERE id BETWEEN {rows // 4} AND {rows // 4 * 3}")
    db.run("VACUUM t")
    assert 0.49 * before < scanned_slots(db) < 0.6 * before
    assert_verified(db, "i")
    data.append(db, "t", vectors[:100], first_id=10_000)
    assert_verified(db, "i")


@pytest.mark.parametrize("columns", ["", ", id"])
def test_slots_of_other_dimensions_are_not_read_once_their_rows_are_gone(db, columns):
    data.create_table(db, "t", gaussian(5000, 96))
    db.run("INSERT INTO t VALUES (-1, NULL)")
    db.run(f"CREATE INDEX i ON t USING exact (e array_l2_ops{columns})")
    for dims in (200, 24, 96):
        distance = f"e <-> {vector_text(gaussian(1, dims, 9)[0])}"
        with db.another() as old:
            old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
            old_distance = "e <-> (SELECT e FROM t WHERE id = 7)"
            seen = assert_nearest(old, old_distance)
            db.run("DELETE FROM t WHERE id >= 0")
            data.append(db, "t", gaussian(5000, dims, dims))
            db.run("VACUUM t")
            assert scanned_slots(db) > 10_000 and assert_nearest(old, old_distance) == seen
            old.run("COMMIT")
        expected = assert_nearest(db, distance, "")
        db.run("VACUUM t")
        assert scanned_slots(db) < 6000
        assert assert_nearest(db, distance, "") == expected and expected[-1] == -1
        data.append(db, "t", gaussian(300, dims, 1), first_id=50_000)
        assert_nearest(db, distance, "LIMIT 50", "t WHERE id > 4900")
        assert_verified(db, "i")


def test_a_writer_that_remembers_its_page_clears_the_mark(backend_db):
    db = backend_db
    distance = indexed_table(db, 1000)
    insert = f"INSERT INTO t VALUES (-1, {vector_text([1] * 24)})"
    db.run(f"{insert}; DELETE FROM t")
    db.run("VACUUM t")
    assert scanned_slots(db) == 0
    db.run(insert)
    assert assert_nearest(db, distance) == [-1]


def test_vacuum_ends_no_transaction_on_a_standby():
    settings = {"hot_standby_feedback": "on", "max_standby_streaming_delay": 0, "autovacuum": "off"}
    with Cluster(settings) as primary, primary.connect() as db:
        create_extensions(db)
        distance = indexed_table(db, 8000, 64)
        db.run("DELETE FROM t WHERE id < 6000")
        db.run("SELECT pg_current_xact_id()")
        with Cluster(settings, primary) as standby, standby.connect() as reader:
            wait_for_replay(db, reader)
            reader.run("BEGIN")
            expected = assert_nearest(reader, distance)
            db.run("VACUUM (TRUNCATE false) t")
            with standby.connect() as other:
                wait_for_replay(db, other)
            assert scanned_slots(reader) < 3000 and assert_nearest(reader, distance) == expected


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
    assert scanned_slots(db) < 1.05 * 6 * 4000


def test_searches_and_inserts_are_right_while_vacuum_marks_runs(db):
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

    marked = 0
    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(repeat, step) for step in (read, write)]
        while time.monotonic() < deadline or not marked:
            seed = random.randrange(1 << 30)
            data.append(db, "t", gaussian(6000, 64, seed), first_id=-seed - 6000)
            db.run("DELETE FROM t WHERE id < 0 AND id % 2000 <> 0")
            before = scanned_slots(db)
            db.run("VACUUM t")
            marked += scanned_slots(db) < before
        for other in others:
            other.result()
    assert_verified(db, "t_l2")
