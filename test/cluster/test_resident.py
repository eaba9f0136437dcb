"""Resident indexes: how the worker loads, updates and evicts them."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, wait_for_worker, wait_until
from reference import calls, freeze, gaussian, raises
from scans import FORCE_INDEX, assert_nearest, create_index, indexed_table, plan_nodes, vector_text


def resident(db):
    return dict(db.run("SELECT index::text, rows FROM pgexact_resident"))


def bytes_sent_by(db, distance):
    db.run("SELECT pgexact_stats_reset()")
    assert_nearest(db, distance)
    return db.value("SELECT sum(bytes_sent) FROM pgexact_stats")


def test_index_loads_once_and_follows_changed_pages(worker_db):
    db = worker_db
    distance = indexed_table(db, 20_000, 100)
    assert resident(db) == {}
    assert bytes_sent_by(db, distance) > 2_000_000
    assert bytes_sent_by(db, distance) < 2000
    db.run(f"INSERT INTO t VALUES (-1, {distance.removeprefix('e <-> ')})")
    assert 2000 < bytes_sent_by(db, distance) < 20_000
    data.append(db, "t", gaussian(3000, 100, 1), first_id=20_000)  # more changes than the ring
    assert 300_000 < bytes_sent_by(db, distance) < 400_000
    db.run("INSERT INTO t SELECT -i FROM generate_series(2, 30000) i")  # only list pages
    assert assert_nearest(db, distance)[0] == -1
    assert resident(db) == {"t_l2": 23_001}


def test_prewarm_loads_the_index_for_its_own_database(worker_db):
    db = worker_db
    indexed_table(db)
    assert db.value("SELECT pgexact_prewarm('t_l2')") == 2000
    assert resident(db) == {"t_l2": 2000}
    with db.cluster.connect() as elsewhere:
        elsewhere.run("BEGIN; CREATE EXTENSION pgexact")
        assert resident(elsewhere) == {}


def test_prewarm_and_evict_refuse_other_indexes_and_other_roles(worker_db):
    db = worker_db
    indexed_table(db)
    db.run("CREATE INDEX by_id ON t (id)")
    for function in ("pgexact_prewarm", "pgexact_evict"):
        with raises("42809"):
            db.run(f"SELECT {function}('by_id')")
        with raises("42501"):
            db.run(f"SET ROLE pg_read_all_data; SELECT {function}('t_l2')")


def test_evict_returns_whether_the_index_was_resident(worker_db):
    db = worker_db
    indexed_table(db)
    db.run("SELECT pgexact_prewarm('t_l2')")
    assert [db.value("SELECT pgexact_evict('t_l2')") for _ in range(2)] == [True, False]


def test_nothing_is_resident_without_a_worker(backend_db):
    indexed_table(backend_db)
    assert resident(backend_db) == {}
    assert backend_db.value("SELECT pgexact_evict('t_l2')") is False
    with raises("55000"):
        backend_db.run("SELECT pgexact_prewarm('t_l2')")


@pytest.mark.parametrize("command", ["DROP INDEX t_l2", "REINDEX TABLE t", "TRUNCATE t"])
def test_index_memory_is_released_on_commit(worker_db, command):
    db = worker_db
    indexed_table(db, 20_000, 100)
    db.run("SELECT pgexact_prewarm('t_l2')")
    db.run(f"BEGIN; {command}; ROLLBACK")
    assert resident(db) == {"t_l2": 20_000}
    time.sleep(0.3)
    used = "SELECT device_bytes FROM pgexact_worker"
    before = db.value(used)
    db.run(command)
    wait_until(lambda: db.value(used) < before - 2_000_000, "the memory")
    assert resident(db) == {}


def test_scan_finishes_in_the_backend_when_the_worker_is_killed(worker_db):
    db, pid = worker_db, wait_for_worker(worker_db)
    distance = indexed_table(db, 9000, 8)
    order = assert_nearest(db, distance, "")
    db.run("SET pgexact.offload = always; SELECT pgexact_stats_reset()")
    db.run("SET pgexact.enable_scan_node = off")  # it would finish without the index
    db.run(f"BEGIN; DECLARE c CURSOR FOR SELECT id FROM t ORDER BY {distance}")
    head = db.column("FETCH 300 FROM c")
    freeze(pid)
    db.run("SET pgexact.request_timeout = 100")
    head += db.column("FETCH 5000 FROM c")
    os.kill(pid, signal.SIGKILL)
    assert head + db.column("FETCH ALL FROM c; COMMIT") == order
    assert calls(db, "index_scan") == (1, 0, 1)
    wait_for_worker(db, other_than=pid)


def test_parallel_workers_scan_too(worker_db):
    db = worker_db
    indexed_table(db, 500, 8)
    db.run("""CREATE TABLE q AS TABLE t; ALTER TABLE q SET (parallel_workers = 2);
              SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
              SET parallel_leader_participation = off; SET enable_sort = off;
              CREATE FUNCTION nearest(v real[]) RETURNS integer STABLE PARALLEL SAFE COST 1000
              LANGUAGE sql AS 'SELECT id FROM t ORDER BY e <-> v LIMIT 1'""")
    sql = "SELECT count(*) FROM q WHERE nearest(e) = id"
    assert any("Gather" in line for line in db.column(f"EXPLAIN {sql}"))
    assert db.value(sql) == 500
    assert calls(db, "index_scan") == (0, 500, 0)


@pytest.fixture
def full_device(settings_for, device):
    """A device with room for two of three equal indexes, which were searched as a, b, a, c."""
    limit, rows, dims = ("8MB", 5000, 500) if device == "cpu" else ("64MB", 18_000, 1000)
    settings = settings_for(device) | {"pgexact.device_memory": limit, "pgexact.host_memory": "1MB"}
    settings["pgexact.spill_directory"] = ""
    with Cluster(settings) as cluster, cluster.connect() as db:
        create_extensions(db)
        wait_for_worker(db)
        for table in "abc":
            distance = indexed_table(db, rows, dims, table=table)
        for table in "abac":
            assert_nearest(db, distance, table=table)
        yield db, rows, dims


def test_full_device_evicts_the_least_recently_used_index(full_device):
    db, _, _ = full_device
    assert set(resident(db)) == {"a_l2", "c_l2"}


def test_index_too_large_for_all_memory_is_refused_and_evicts_nothing(full_device):
    db, rows, dims = full_device
    distance = indexed_table(db, 4 * rows, dims)
    with raises("55000", "does not fit"):
        assert_nearest(db, distance)
    db.run("SET pgexact.offload = always")
    assert_nearest(db, distance)
    assert set(resident(db)) == {"a_l2", "c_l2"}


@pytest.mark.parametrize("condition", ["true", "id % 2 = 0"])
def test_search_right_after_a_write_reads_the_changed_pages_itself(worker_db, condition):
    db = worker_db
    data.create_table(db, "t", gaussian(5000, 32))
    db.run("CREATE INDEX ON t USING exact (e array_l2_ops, (id % 2))")
    db.run("DELETE FROM t WHERE id % 50 = 0")
    distance = f"e <-> {vector_text([9] * 32)}"
    assert_nearest(db, distance)
    db.run("VACUUM t")
    db.run(FORCE_INDEX)
    # Each new row is the nearest so far, and takes a slot that the worker has another row in. The
    # filter that no pass knows makes a search go on to later batches.
    db.run(f"""CREATE FUNCTION rounds() RETURNS bigint LANGUAGE plpgsql AS $$
        DECLARE recent bigint := 0; plan json; nearest integer[];
          search text := $q$SELECT id FROM t WHERE {condition} AND (id > 9999 OR id = 2)
                            ORDER BY {distance} LIMIT 5$q$;
        BEGIN
          FOR i IN 5001..5200 LOOP
            INSERT INTO t VALUES (2 * i, array_fill(8 + (i - 5000) / 200.0, '{{32}}'));
            EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || search INTO plan;
            recent := recent + (plan #>> '{{0,Plan,Plans,0,Recent Slots Read in Backend}}')::int;
            EXECUTE format('SELECT ARRAY(%s)', search) INTO nearest;
            ASSERT nearest = (ARRAY(SELECT generate_series(2 * i, 10002, -2)) || 2)[:5], nearest;
          END LOOP;
          RETURN recent;
        END $$""")
    if db.value("SELECT rounds()") == 0:
        pytest.skip("this device is too slow for a search to follow an update closely")


def test_searches_match_seq_scan_during_writes_and_vacuum(worker_db):
    """Other sessions write, vacuum, evict the resident index and kill the worker meanwhile."""
    db = worker_db
    indexed_table(db, 3000, 48, "cosine")
    db.run("CREATE SEQUENCE ids START 10000")
    fresh = (
        "SELECT nextval('ids'), ARRAY(SELECT random() - 0.5 + 0 * i FROM generate_series(1, 48))"
    )
    deadline = time.monotonic() + float(os.environ.get("PGEXACT_STRESS_SECONDS", 10))

    def repeat(step, seed):
        chance, count = random.Random(seed), 0
        with db.another() as session:
            session.run("SET pgexact.offload = always; SET jit = off")
            while time.monotonic() < deadline:
                step(session, chance)
                count += 1
        return count

    def write(session, chance):
        some = "SELECT ctid FROM t ORDER BY random() LIMIT 20 FOR UPDATE SKIP LOCKED"
        session.run(f"BEGIN; DELETE FROM t WHERE ctid = ANY (ARRAY({some}))")
        session.run(f"INSERT INTO t {fresh} FROM generate_series(1, 20) i")
        session.run(chance.choice(["COMMIT", "COMMIT", "ROLLBACK"]))

    def read(session, chance):
        query = vector_text(gaussian(1, 48, chance.getrandbits(32))[0])
        session.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        if own := chance.random() < 0.3:
            session.run(f"INSERT INTO t VALUES (-1, {query})")
        order = assert_nearest(session, f"e <=> {query}", f"LIMIT {chance.choice([10, 10, 700])}")
        assert (order[0] == -1) == own
        session.run(f"{FORCE_INDEX}; DECLARE c CURSOR FOR SELECT id FROM t ORDER BY e <=> {query}")
        head = session.column("FETCH 3 FROM c")
        time.sleep(chance.random() / 50)
        assert head + session.column(f"FETCH {len(order) - 3} FROM c") == order
        session.run("ROLLBACK")

    def disturb(session, chance):
        session.run("VACUUM (INDEX_CLEANUP on, TRUNCATE off) t")
        if chance.random() < 0.3:
            session.run("SELECT pgexact_evict('t_cosine')")
        time.sleep(0.03)

    def kill(session, chance):
        pid = wait_for_worker(session)
        time.sleep(1.8 + chance.random())
        os.kill(pid, signal.SIGKILL)
        wait_for_worker(session, other_than=pid)

    steps = [write, write, read, read, read, disturb, kill]
    with ThreadPoolExecutor(len(steps)) as pool:
        counts = list(pool.map(repeat, steps, range(len(steps))))
    _, offloaded, fallbacks = calls(db, "index_scan")
    assert min(counts) >= 1 and offloaded > 20 and fallbacks > 0


def test_index_past_the_largest_opencl_buffer_is_split(settings_for, monkeypatch):
    """PoCL's largest buffer is then 256 MB. Other drivers' is too large to reach."""
    monkeypatch.setenv("POCL_MEMORY_LIMIT", "1")
    settings = settings_for("opencl") | {"pgexact.device_memory": "600MB"}
    with Cluster(settings) as cluster, cluster.connect() as db:
        db.run("""CREATE EXTENSION pgexact; CREATE TABLE large AS SELECT id,
                    array_fill(id::real, '{16000}') AS e FROM generate_series(1, 17000) id;
                  CREATE TABLE small AS SELECT * FROM large WHERE id <= 300""")
        wait_for_worker(db)
        for table in ("small", "large"):
            create_index(db, table=table)
            db.run(f"SELECT pgexact_prewarm('{table}_l2')")
        assert db.column("SELECT rows FROM pgexact_resident ORDER BY 1") == [300, 17000]
        db.run(FORCE_INDEX)
        for x in (5, 16990):
            sql = f"SELECT id FROM large ORDER BY e <-> array_fill({x}.1, '{{16000}}') LIMIT 3"
            assert db.column(sql) == [x, x + 1, x - 1] and plan_nodes(db, sql)
