"""Indexes on several devices, beyond a device's memory, in many partitions and with no worker."""

import os
from contextlib import contextmanager

import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, program, wait_for_worker
from reference import gaussian
from scans import (
    FORCE_INDEX,
    assert_nearest,
    assert_verified,
    indexed_table,
    plan_nodes,
    vector_text,
)

HELD = "SELECT cards, host_bytes > 0 FROM pgexact_resident"


@contextmanager
def server(settings):
    with Cluster(settings) as cluster, cluster.connect() as db:
        create_extensions(db)
        wait_for_worker(db)
        db.cluster = cluster
        yield db


def as_two(settings, device):
    """On a GPU, an index of 30 MB spreads only if it must."""
    memory = {} if device == "cpu" else {"pgexact.device_memory": "28MB"}
    return settings | {"pgexact.cards": "0, 0"} | memory


def assert_follows_writes(db, distance, rows, dims):
    data.append(db, "t", gaussian(rows, dims, rows), first_id=1000 * rows)
    db.run("DELETE FROM t WHERE id % 11 = 0")
    db.run("VACUUM t")
    assert_nearest(db, distance, "LIMIT 300", "t WHERE id % 3 = 1")


def test_small_indexes_take_a_device_each(settings_for):
    with server(settings_for("cpu") | {"pgexact.cards": "0, 1, 2"}) as db:
        for table in "abc":
            assert_nearest(db, indexed_table(db, table=table), table=table)
        assert sorted(db.column("SELECT card FROM pgexact_resident")) == [0, 1, 2]


def test_one_index_spreads_over_devices(settings_for, device):
    with server(as_two(settings_for(device), device)) as db:
        distance = indexed_table(db, 30_000, 1000)
        assert_nearest(db, distance)
        assert db.run(HELD) == [(2, False)]
        assert_follows_writes(db, distance, 3000, 1000)
        assert_verified(db, "t_l2")


def test_index_that_has_doubled_is_spread_anew(settings_for):
    with server(settings_for("cpu") | {"pgexact.cards": "0, 1, 2"}) as db:
        distance = indexed_table(db, 1000, 400)
        assert_nearest(db, distance)
        assert db.run(HELD) == [(1, False)]
        assert_follows_writes(db, distance, 35_000, 400)
        assert db.run(HELD) == [(3, False)]
        assert_verified(db, "t_l2")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_index_survives_the_loss_of_a_device(settings_for, device):
    faulty = {"pgexact.worker_path": program("faulty_worker"), "pgexact.offload": "always"}
    with server(as_two(settings_for(device), device) | faulty) as db:
        distance = indexed_table(db, 30_000, 1000)
        expected = assert_nearest(db, distance)
        assert db.run(HELD) == [(2, False)]
        pid = wait_for_worker(db)
        (db.cluster.data / "fault").write_text("error 1")
        assert assert_nearest(db, distance) == expected
        wait_for_worker(db, other_than=pid)
        db.run("SET pgexact.offload = required")
        assert assert_nearest(db, distance) == expected
        assert db.run(HELD) == [(1, device != "cpu")]
        assert "failed its test" in str(db.run("SELECT detail FROM pgexact_check()"))


def test_host_takes_what_a_gpu_has_no_room_for(settings_for, device):
    if device == "cpu":
        pytest.skip("the cpu device is the host")
    with server(settings_for(device) | {"pgexact.device_memory": "26MB"}) as db:
        distance = indexed_table(db, 9000, 1000)
        assert_nearest(db, distance)
        assert db.run(HELD) == [(1, False)]
        for rows in (3000, 4000, 20_000):  # past the device, and then placed anew
            assert_follows_writes(db, distance, rows, 1000)
        assert db.run(HELD) == [(1, True)]
        assert db.value("SELECT bytes - host_bytes FROM pgexact_resident") > 4 << 20
        assert_verified(db, "t_l2")


@pytest.mark.parametrize("condition", ["true", "id % 4 = 1", "id < 30000"])
def test_parallel_workers_share_a_pass(backend_db, condition):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one core")
    db = backend_db
    data.create_table(db, "t", gaussian(40_000, 256))
    db.run("CREATE INDEX i ON t USING exact (e array_l2_ops, (id % 4)); CREATE INDEX ON t (id)")
    distance = f"e <-> {vector_text(gaussian(1, 256, 9)[0])}"
    sql = f"SELECT id FROM t WHERE {condition} ORDER BY {distance} LIMIT 10"
    db.run(f"{FORCE_INDEX}; SET parallel_setup_cost = 0")
    for allowed in (0, 2):
        db.run(f"SET max_parallel_workers_per_gather = {allowed}")
        [node] = plan_nodes(db, sql)
        assert (node["Parallel Workers in Passes"] > 0) == (allowed > 0)
    assert_nearest(db, distance, "LIMIT 3000", f"t WHERE {condition}")
    each = "SELECT q.id, n.* FROM t q, LATERAL (SELECT id FROM t ORDER BY e <-> q.e LIMIT 1) n"
    assert all(a == b for a, b in db.run(f"{each} WHERE q.id % 1000 = 7"))
    db.run(f"BEGIN; DELETE FROM t WHERE id IN ({sql}); INSERT INTO t {sql}")
    assert_nearest(db, distance, table=f"t WHERE {condition}")
    db.run("SET max_parallel_workers = 0")
    assert_nearest(db, distance, table=f"t WHERE {condition}")


def test_useless_bounds_are_given_up_early(db):
    rows = gaussian(40_000, 32)
    data.create_table(db, "t", rows / (rows**2).sum(axis=1, keepdims=True) ** 0.5)
    db.run("CREATE INDEX ON t USING exact (e array_l2_ops); SET max_parallel_workers = 0")
    distance = f"e <-> {vector_text([0] * 32)}"
    assert_nearest(db, distance)
    [node] = plan_nodes(db, f"SELECT id FROM t ORDER BY {distance} LIMIT 10")
    assert node["Candidates"] < 400 and node["Rows Verified"] >= 40_000


def test_small_partitions_are_read_and_larger_ones_verify_few_rows(backend_db):
    db = backend_db
    data.create_table(db, "source", gaussian(40_200, 64))
    db.run("CREATE TABLE t (LIKE source) PARTITION BY RANGE (id)")
    ends = [*range(0, 200, 10), *range(200, 40_201, 2000)]
    for i, (first, end) in enumerate(zip(ends, ends[1:], strict=False)):
        db.run(f"CREATE TABLE t{i} PARTITION OF t FOR VALUES FROM ({first}) TO ({end})")
    db.run("INSERT INTO t TABLE source; CREATE INDEX ON t USING exact (e array_l2_ops); ANALYZE t")
    distance = f"e <-> {vector_text(gaussian(1, 64, 9)[0])}"
    sql = f"SELECT id FROM t ORDER BY {distance} LIMIT 10"
    nodes, found = plan_nodes(db, sql), db.column(sql)
    assert len(nodes) == 20 and sum(node["Rows Verified"] for node in nodes) < 100
    assert found == assert_nearest(db, distance)
