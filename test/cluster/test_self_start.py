"""Without a preload, the first work that the worker would win starts it."""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from harness import data
from harness.cluster import (
    Cluster,
    create_extensions,
    on_demand,
    program,
    wait_for_worker,
    wait_until,
    with_worker,
)
from harness.shards import has_postgres_fdw
from load import fallbacks, worker
from reference import (
    assert_no_trouble,
    calls,
    distances,
    gaussian,
    kill,
    parent_of,
    raises,
    reload,
    wait_for_end,
)
from scans import FORCE_INDEX, assert_nearest, create_index, indexed_table, plan_nodes, vector_text

pytestmark = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2, reason="on one core, a worker is hardly faster"
)

REPO = Path(__file__).parents[2]
ROWS, QUERY = gaussian(5000, 768), gaussian(1, 768, 1)
SEARCH = f"SELECT id FROM t ORDER BY e <-> {vector_text(QUERY[0])} LIMIT 5"
NEAREST = np.argsort(distances(QUERY, ROWS, "l2")[0])[:5].tolist()


@contextmanager
def server(settings=None, cluster=None):
    """A session of a server whose table t has an index that is worth a worker."""
    cluster = cluster or Cluster(on_demand(with_worker("cpu")) | (settings or {}))
    with cluster, cluster.connect() as db:
        create_extensions(db)
        data.create_table(db, "t", ROWS, storage="EXTERNAL")
        create_index(db)
        db.run("ANALYZE t")
        db.cluster = cluster
        yield db


def search(db):
    assert db.column(SEARCH) == NEAREST


def search_until_offloaded(db):
    db.run("SET pgexact.offload = always")  # whatever a busy host measured
    before = calls(db, "index_scan")[1]
    wait_until(
        lambda: search(db) or calls(db, "index_scan")[1] > before, "the worker's first search"
    )
    db.run("RESET pgexact.offload")


def check(db, name):
    return db.run("SELECT status, detail, hint FROM pgexact_check() WHERE name = $1", name)


def launchers(cluster):
    def is_launcher(pid):
        try:
            return b"pgexact launcher" in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False

    children = (
        p for p in os.listdir("/proc") if p.isdigit() and parent_of(p) == cluster.server.pid
    )
    return [int(pid) for pid in children if is_launcher(pid)]


def test_only_work_that_the_worker_would_win_starts_it():
    with server() as db:
        assert_nearest(db, indexed_table(db, 200, table="small"), table="small")
        db.run("RESET ALL; SELECT batch_distance('{0,0}', '{{3,4}}'); TABLE pgexact_resident")
        db.run("INSERT INTO t VALUES (-1, NULL); SELECT pgexact_verify('t_l2')")
        assert [row[0] for row in check(db, "preload") + check(db, "worker")] == ["ok", "skipped"]
        assert worker(db, "state") == "not started" and launchers(db.cluster) == []
        assert fallbacks(db) == {}

        with db.cluster.connect() as fresh:
            assert plan_nodes(fresh, SEARCH)[0]["Searches"] == ["1 in backend (worker is starting)"]
        wait_until(lambda: worker(db, "state") == "ready", "the worker")
        search_until_offloaded(db)
        assert db.value("SELECT rows FROM pgexact_resident") == len(ROWS)
        assert set(db.column("SELECT status FROM pgexact_check() WHERE name <> 'simd'")) == {"ok"}
        assert_no_trouble(db.cluster)


def test_plans_count_on_a_worker_that_is_yet_to_start():
    with server() as db:

        def cost(offload):
            db.run(f"SET pgexact.offload = {offload}")
            return db.value(f"EXPLAIN (FORMAT json) {SEARCH}")[0]["Plan"]["Total Cost"]

        assert cost("auto") < cost("off") and worker(db, "state") == "not started"


def test_a_large_job_starts_it():
    with server() as db:
        db.run("SELECT FROM knn_join('TABLE t LIMIT 500', 'TABLE t OFFSET 0', 1)")
        wait_until(lambda: worker(db, "state") == "ready", "the worker")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT pgexact_prewarm('t_l2')",
        "SELECT pgexact_calibrate()",
        f"SET pgexact.offload = required; {SEARCH}",
    ],
    ids=["prewarm", "calibrate", "required"],
)
def test_a_call_that_needs_the_worker_waits_for_its_start(sql):
    with server() as db:
        assert db.run(sql) and worker(db, "state") == "ready"


def test_many_sessions_start_one_launcher_and_do_so_again_after_a_crash():
    with server() as db, ThreadPoolExecutor(6) as pool:
        cluster = db.cluster

        def search_afresh(_):
            with cluster.connect() as session:
                search(session)

        list(pool.map(search_afresh, range(6)))
        wait_until(lambda: worker(db, "state") == "ready", "the worker")
        [launcher] = launchers(cluster)
        kill(launcher, signal.SIGTERM)
        search_until_offloaded(db)
        assert worker(db, "restarts") == 1

        kill(*launchers(cluster))
        wait_until(lambda: "redo done" in cluster.log.read_text(), "the recovery")
        wait_until(cluster.accepts_connections, "the restart")
        with cluster.connect() as again:
            assert worker(again, "state") == "not started"
            search_until_offloaded(again)
        assert len(launchers(cluster)) == 1


def test_a_standby_starts_its_own():
    with (
        server() as db,
        Cluster(db.cluster.settings, db.cluster) as standby,
        standby.connect() as reader,
    ):
        search(reader)
        pid = wait_until(lambda: worker(reader, "pid"), "the worker")
        search_until_offloaded(reader)
        assert worker(db, "state") == "not started"
        reader.run("SELECT pg_promote()")
        search_until_offloaded(reader)
        assert worker(reader, "pid") == pid


def test_an_ordinary_role_starts_it_and_chooses_nothing():
    with server() as db:
        db.run("CREATE ROLE app; GRANT SELECT ON t TO app")
        with db.cluster.connect() as app:
            # Before the library is loaded, anyone may set any of its names.
            app.run("""SET ROLE app; SET pgexact.worker_path = '/bin/false';
                       SET pgexact.threads = 7;
                       SET pgexact.device = opencl; SET pgexact.device_memory = 3""")
            search(app)
            pid = wait_until(
                lambda: worker(db, "CASE state WHEN 'ready' THEN pid END"), "the worker"
            )
            with raises("55P02"):
                app.run("SET pgexact.start_worker = off")
        command = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        assert Path(command[0]).name == "pgexact-worker"
        assert {"--device=cpu", "--threads=0", "--device-mb=0"} <= set(command)


def test_the_setting_forbids_a_start_and_stops_a_running_worker(mode):
    with server(cluster=Cluster(mode(with_worker("cpu")) | {"pgexact.start_worker": "off"})) as db:
        search(db)
        assert worker(db, "state") == "disabled" and launchers(db.cluster) == []
        assert check(db, "worker")[0][:2] == ("warning", "pgexact.start_worker is off")
        reload(db, "pgexact.start_worker", "on")
        search_until_offloaded(db)
        pid = wait_for_worker(db)
        reload(db, "pgexact.start_worker", "off")
        wait_for_end(pid)
        wait_until(lambda: worker(db, "state") == "disabled", "the launcher to end")
        search(db)


def assert_searches_without_a_worker(db, cause, cure):
    search(db)
    search(db)
    [(status, detail, hint)] = check(db, "worker")
    assert status == "failed" and cause in detail and cure in hint
    assert worker(db, "state") != "ready"


def test_no_free_slot():
    with server({"max_worker_processes": 0}) as db:
        assert_searches_without_a_worker(db, "no background worker slot", "max_worker_processes")
        assert fallbacks(db) == {"worker cannot be started": 2}


def test_no_spare_shared_memory():
    with server() as db:
        db.cluster.stop()
        db.cluster.start()
        with db.cluster.connect() as greedy, raises("53200"):
            greedy.run("SELECT pg_advisory_xact_lock(n) FROM generate_series(1, 1000000) n")
        with db.cluster.connect() as fresh:
            assert_searches_without_a_worker(
                fresh, "spare shared memory", "shared_preload_libraries"
            )
            fresh.run("SET statement_timeout = 10")  # interrupts work after the caught error
            with raises("57014"):
                fresh.run("SELECT pg_sleep(60)")


def script_for_worker(cluster, script):
    cluster.settings["pgexact.worker_path"] = path = cluster.folder / "worker"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return cluster


def test_worker_of_another_version():
    cluster = Cluster(on_demand(with_worker("cpu")))
    with server(
        cluster=script_for_worker(cluster, r"printf '\377\0\0\0' >&3; exec sleep 60")
    ) as db:
        search(db)
        wait_until(lambda: worker(db, "last_error"), "the refusal")
        assert_searches_without_a_worker(db, "another protocol version", "restart the server")


def test_library_of_another_version():
    with server() as db:
        # The shared state begins with the version of the library that made it.
        offset = db.value("SELECT off FROM pg_shmem_allocations WHERE name = 'pgexact'")
        maps = Path(f"/proc/{db.pid}/maps").read_text()
        start = re.search(r"^(\w+)-\w+ rw-s .* /(dev/zero|anon_hugepage)", maps, re.MULTILINE)[1]
        with open(f"/proc/{db.pid}/mem", "r+b", buffering=0) as memory:
            memory.seek(int(start, 16) + offset)
            memory.write(bytes(4))
        with db.cluster.connect() as newer:
            assert_searches_without_a_worker(
                newer, "another version of pgexact", "restart the server"
            )
        # The old session's launcher loads the newer library too.
        wait_until(lambda: search(db) or check(db, "worker")[0][0] == "failed", "the verdict")
        assert "launcher did not start" in check(db, "worker")[0][1]


def search_until_reported(db):
    """Returns pgexact_check's warning, which the log has once."""
    search(db)
    assert check(db, "searches") == []
    [(status, detail, hint)] = wait_until(
        lambda: time.sleep(0.2) or search(db) or check(db, "searches"), "a report"
    )
    search(db)
    logged = re.findall(
        "run slowly in the backend: (.*)\n.*HINT: +(.*)", db.cluster.log.read_text()
    )
    assert status == "warning" and logged == [(detail.partition("ago: ")[2], hint)]
    return detail, hint


def test_a_slow_start_is_reported_and_not_cut_short():
    cluster = Cluster(on_demand(with_worker("cpu")))
    script = f'until [ -e go ]; do sleep 0.1; done; exec {program("pgexact-worker")} "$@"'
    with server(cluster=script_for_worker(cluster, script)) as db:
        assert search_until_reported(db)[0].endswith("worker is starting")
        time.sleep(1.5)  # longer, in all, than a running worker may be silent
        (cluster.data / "go").touch()
        search_until_offloaded(db)
        assert worker(db, "restarts") == 0 and check(db, "searches") == []


def test_a_lack_of_memory_is_reported_once():
    limits = {"pgexact.device_memory": "8MB", "pgexact.spill_directory": "missing"}
    with server(limits | {"pgexact.offload": "always"}) as db:
        data.append(db, "t", ROWS + 9, first_id=len(ROWS))
        pid = wait_for_worker(db)
        detail, hint = search_until_reported(db)
        assert "no file can be made" in detail and "pgexact.device_memory" in hint
        reload(db, "pgexact.start_worker", "off")
        wait_for_end(pid)
        assert check(db, "searches") == []


def test_check_names_the_setting_that_keeps_work_from_the_worker():
    with server({"pgexact.device_memory": "1MB"}) as db:
        search(db)
        wait_until(lambda: worker(db, "last_error"), "the failure")
        assert_searches_without_a_worker(db, "out of device memory", "pgexact.device_memory")
        db.run("SET pgexact.offload = off")
        assert "pgexact.offload" in check(db, "searches")[0][2]


DISTANCE = "e <-> (SELECT e FROM t WHERE id = 1)"
FIRST_STATEMENTS = {
    "top k": f"SELECT id FROM t ORDER BY {DISTANCE} LIMIT 5",
    "filter": f"SELECT id FROM t WHERE tenant = 3 ORDER BY {DISTANCE} LIMIT 5",
    "threshold": f"SELECT id FROM t WHERE {DISTANCE} < 3",
    "score": f"SELECT id FROM t ORDER BY 1 / (1 + ({DISTANCE})) DESC LIMIT 5",
    "subquery": f"SELECT id FROM (SELECT id, {DISTANCE} d FROM t OFFSET 0) s ORDER BY d LIMIT 5",
    "groups": f"SELECT tenant, min({DISTANCE}) FROM t GROUP BY 1 ORDER BY 2 LIMIT 3",
    "join": f"SELECT id FROM u JOIN t USING (tenant) WHERE wanted ORDER BY {DISTANCE} LIMIT 5",
    "lateral": "SELECT FROM t q, LATERAL (SELECT FROM t ORDER BY t.e <-> q.e LIMIT 1) n LIMIT 16",
}


@pytest.mark.parametrize("sql_type", ["real[]", "vector"], indirect=True)
def test_a_first_statement_gets_the_plan_of_a_later_one(backend_db, sql_type):
    db = backend_db
    data.create_table(db, "t", gaussian(20_000, 24), sql_type)
    family = "array" if sql_type == "real[]" else sql_type
    db.run(f"""ALTER TABLE t ADD tenant integer; UPDATE t SET tenant = id % 500;
               CREATE INDEX ON t USING exact (e {family}_l2_ops, tenant); CREATE INDEX ON t (id);
               CREATE TABLE u AS SELECT DISTINCT tenant, tenant < 200 AS wanted FROM t; ANALYZE""")
    for name, sql in FIRST_STATEMENTS.items():
        with db.another() as fresh:
            fresh.run(FORCE_INDEX)
            assert "pgexact.so" not in Path(f"/proc/{fresh.pid}/maps").read_text()
            first, later = (fresh.column(f"EXPLAIN (COSTS off) {sql}") for _ in range(2))
            assert first == later, name
            assert name == "subquery" or "Exact Scan" in "".join(first), name


def test_check_names_the_cure_for_a_coordinator(backend_db):
    db = backend_db
    if not has_postgres_fdw(db):
        pytest.skip("postgres_fdw is not installed")
    db.run("""CREATE EXTENSION postgres_fdw; CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw;
              CREATE TABLE t (id integer, e real[]) PARTITION BY HASH (id);
              CREATE FOREIGN TABLE part (id integer, e real[]) SERVER s""")
    assert check(db, "preload")[0][0] == "ok"
    db.run("ALTER TABLE t ATTACH PARTITION part FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
    [(status, _, hint)] = check(db, "preload")
    assert status == "warning" and "session_preload_libraries" in hint
    db.run(f"ALTER DATABASE {db.name} SET session_preload_libraries = pgexact")
    with db.another() as fresh:
        assert check(fresh, "preload")[0][0] == "ok"


def test_extension_image_mounted_away_from_the_server(backend_db):
    db = backend_db
    if int(db.value("SHOW server_version_num")) < 180000:
        pytest.skip("extension_control_path needs PostgreSQL 18")
    cluster = Cluster(on_demand(with_worker("cpu")))
    image = cluster.folder / "image"
    library = Path(program("pgexact-worker")).resolve().parent
    share = db.value("SHOW extension_control_path").split(":")[0]
    subprocess.run([REPO / "docker/extension-tree.sh", library, share, image], check=True)
    assert not any(path.is_symlink() for path in image.rglob("*"))
    cluster.settings |= {
        "dynamic_library_path": f"{image}/lib:$libdir",
        "extension_control_path": f"{image}/share:$system",
    }
    cluster.wrapper = ["env", f"LD_LIBRARY_PATH={image}/system"]
    with server(cluster=cluster) as mounted:
        search_until_offloaded(mounted)
        mapped = Path(f"/proc/{wait_for_worker(mounted)}/maps").read_text()
        assert f"{image}/lib/pgexact-worker" in mapped and f"{image}/system/libhwy" in mapped
