"""Whatever happens to the worker or its device, statements succeed with the right rows."""

import ctypes
import os
import random
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from conftest import QUICK_DEVICES
from harness.cluster import (
    Cluster,
    private_memory,
    program,
    wait_for_worker,
    wait_until,
    worker_address,
)
from harness.database import DatabaseError
from load import NEAREST, QUERIES, fallbacks, join, recovers, search, tables_in, under_load, worker
from reference import is_running, parent_of, raises, reload, wait_for_end
from scans import FORCE_INDEX, vector_text


@pytest.fixture(params=QUICK_DEVICES)
def settings(request, settings_for, mode):
    return mode(settings_for(request.param))


@pytest.fixture
def faulty(settings):
    return settings | {"pgexact.worker_path": program("faulty_worker")}


def set_fault(db, word):
    (db.cluster.data / "fault").write_text(word)


def become_subreaper():
    assert ctypes.CDLL(None).prctl(36, 1) == 0  # PR_SET_CHILD_SUBREAPER


@pytest.mark.parametrize("before_exec", [None, become_subreaper], ids=["plain", "subreaper"])
def test_statements_succeed_while_the_worker_is_killed_repeatedly(settings, before_exec):
    chance, kills = random.Random(0), int(os.environ.get("PGEXACT_KILLS", 50))
    with under_load(Cluster(settings, before_exec=before_exec)) as db:
        pid, interrupted = wait_for_worker(db), set()
        failed = "SELECT operation FROM pgexact_fallbacks WHERE reason = 'worker failed'"
        for kill in range(kills):
            time.sleep(chance.random() * 0.08)
            if kill % 35 == 9:
                os.kill(parent_of(pid), signal.SIGTERM)  # the launcher
            else:
                os.kill(pid, chance.choice([signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM]))
            wait_until(lambda dying=pid: worker(db, "pid") != dying, "the end")
            db.run("SELECT pg_reload_conf()")  # cuts the launcher's back-off short
            pid = wait_for_worker(db, other_than=pid)  # resets the counts if it starts a launcher
            interrupted |= set(db.column(failed))
        assert worker(db, "restarts") == kills
        assert interrupted == {"index_scan", "knn_join"}
        recovers(db)


def test_stopped_worker_is_replaced(settings):
    with under_load(Cluster(settings)) as db:
        os.kill(pid := wait_for_worker(db), signal.SIGSTOP)
        waiting = "SELECT wait_event FROM pg_stat_activity WHERE wait_event_type = 'Extension'"
        events = wait_until(lambda: db.column(f"{waiting} AND state = 'active'"), "a wait")
        named = int(db.value("SHOW server_version_num")) >= 170000
        assert set(events) == {"PgexactWorker" if named else "Extension"}
        wait_for_worker(db, other_than=pid)
        assert not is_running(pid)
        recovers(db)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (None, "No such file"),
        ("kill -KILL $$", "signal 9"),
        (r"printf '\377\0\0\0' >&3; exec sleep 60", "another protocol version"),
    ],
    ids=["missing", "crashing", "newer"],
)
def test_worker_that_cannot_start(settings, script, complaint):
    cluster = Cluster(settings)
    cluster.settings["pgexact.worker_path"] = path = cluster.folder / "worker"
    if script:
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    with under_load(cluster, needs_worker=False) as db:
        wait_until(lambda: worker(db, "restarts") >= 4, "restarts")
        assert complaint in worker(db, "last_error") and worker(db, "breaker") == "open"
        assert set(fallbacks(db)) - {"worker is starting"} == {"worker is down"}
        assert cluster.log.read_text().count("pgexact worker") == 1
        verdicts = db.run("SELECT status, detail FROM pgexact_check() WHERE name = 'worker'")
        assert verdicts[0][0] == "failed" and complaint in verdicts[0][1]
        reload(db, "pgexact.worker_path", "")
        recovers(db)


def test_device_out_of_memory_falls_back_and_keeps_the_worker(faulty):
    with under_load(Cluster(faulty)) as db:
        pid = wait_for_worker(db)
        set_fault(db, "memory")
        wait_until(lambda: fallbacks(db).get("no device memory", 0) > 9, "fallbacks")
        assert worker(db, "(pid, breaker)") == f"({pid},closed)"
        set_fault(db, "")
        recovers(db)


def test_device_error_restarts_the_worker(faulty):
    with under_load(Cluster(faulty)) as db:
        pid = wait_for_worker(db)
        set_fault(db, "error")
        wait_until(lambda: worker(db, "last_error LIKE '%failed on demand'"), "the error")
        wait_for_end(pid)
        set_fault(db, "")
        recovers(db)


def test_breaker_opens_logs_once_and_closes(faulty):
    with under_load(Cluster(faulty | {"pgexact.request_timeout": "300ms"})) as db:
        pid, log = wait_for_worker(db), db.cluster.log.read_text
        recovers(db)
        earlier = len(log())
        set_fault(db, "hang")
        wait_until(lambda: "breaker is open" in log()[earlier:], "the breaker")
        wait_until(lambda: fallbacks(db).get("circuit breaker is open", 0) > 20, "fallbacks")
        assert worker(db, "(state, breaker)") == "(ready,open)"
        assert fallbacks(db)["request timed out"] >= 3
        set_fault(db, "")
        wait_until(lambda: "breaker is closed" in log()[earlier:], "the breaker to close")
        assert log()[earlier:].count("pgexact") == 2 and worker(db, "pid") == pid


def test_hung_device_gets_a_new_worker(faulty):
    with tables_in(Cluster(faulty | {"pgexact.request_timeout": "20ms"})) as db:
        pid = wait_for_worker(db)
        set_fault(db, "hang")
        for _ in range(8):
            with raises("55000", "request_timeout"):
                join(db, 1)
        wait_for_worker(db, other_than=pid)
        assert "keeps failing" in worker(db, "last_error")


def large_search(db):
    """The fault "slow" draws its pass out."""
    db.run(FORCE_INDEX)
    query = vector_text(QUERIES[0])
    assert db.column(f"SELECT id FROM t ORDER BY e <-> {query} LIMIT 5000")[:5] == NEAREST[0]


def test_long_passes_hold_up_no_small_search_and_open_no_breaker(faulty):
    cluster = Cluster(faulty | {"pgexact.request_timeout": "1s"})
    with tables_in(cluster) as db, ThreadPoolExecutor(4) as pool, ExitStack() as stack:
        wait_for_worker(db)
        db.run(f"{FORCE_INDEX}; SELECT pgexact_prewarm('t_l2')")
        set_fault(db, "slow")
        sessions = [stack.enter_context(cluster.connect()) for _ in range(4)]
        stack.callback(set_fault, db, "")
        running = [pool.submit(large_search, sessions[0])]
        wait_until(lambda: worker(db, "passes") == 1, "the long pass")
        running += [pool.submit(large_search, session) for session in sessions[1:]]
        wait_until(lambda: worker(db, "queue_depth") == 3, "the queue")
        search(db, 0)
        time.sleep(1.2)  # past the timeout
        assert not any(one.done() for one in running)
        set_fault(db, "")
        for one in running:
            one.result()
        assert worker(db, "breaker") == "closed" and fallbacks(db) == {}


def test_cancelled_searches_leave_the_queue_and_the_device(faulty):
    with tables_in(Cluster(faulty)) as db, ThreadPoolExecutor(2) as pool:
        wait_for_worker(db)
        db.run("SELECT pgexact_prewarm('t_l2')")
        set_fault(db, "slow")
        with db.cluster.connect() as first, db.cluster.connect() as second:
            under_way = pool.submit(large_search, first)
            wait_until(lambda: worker(db, "passes") == 1, "the long pass")
            queued = pool.submit(large_search, second)
            wait_until(lambda: worker(db, "queue_depth") == 1, "the queue")
            for session, running, left in (second, queued, 2), (first, under_way, 1):
                db.run(f"SELECT pg_cancel_backend({session.pid})")
                assert running.exception().sqlstate == "57014"
                wait_until(lambda n=left: worker(db, "connections") == n, "the request's end")
        assert worker(db, "(queue_depth, passes, breaker)") == "(0,1,closed)"


def test_joins_are_offloaded_when_pinned_memory_is_used_up(settings):
    with under_load(Cluster(settings | {"pgexact.pinned_memory": "1MB"})) as db:
        db.load.go_on(12)  # enough that the joins would have pinned their shared area
        recovers(db)
        assert worker(db, "(pinned_bytes, pinned_limit)") == f"(0,{1 << 20})"


def test_shared_areas_need_no_room_in_dev_shm(settings):
    mount = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    wrapper = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", mount, "sh"]
    cluster = Cluster(settings, wrapper=wrapper)
    if cluster.call(*wrapper, "true").returncode != 0:
        cluster.remove()
        pytest.skip("no user and mount namespaces")
    with under_load(cluster) as db:
        sessions = [cluster.connect() for _ in range(12)]  # each with a shared area of 24 MB
        for session in sessions:
            join(session, 1)
        wait_until(lambda: worker(db, "connections") >= 12, "the connections")
        for session in sessions:
            session.close()


def test_worker_restarts_in_a_folder_too_long_for_a_socket_address(settings):
    with under_load(Cluster(settings, data_name="d" * 200)) as db:
        os.kill(pid := wait_for_worker(db), signal.SIGKILL)
        wait_for_worker(db, other_than=pid)
        recovers(db)


def test_killing_one_clusters_worker_leaves_the_others_running(settings):
    with under_load(Cluster(settings)) as first, under_load(Cluster(settings)) as second:
        pids = [wait_for_worker(first), wait_for_worker(second)]
        os.kill(pids[0], signal.SIGKILL)
        wait_for_worker(first, other_than=pids[0])
        recovers(first)
        recovers(second)
        assert worker(second, "pid") == pids[1]


def connect_as(uid, cluster):
    """Connects to the socket of the cluster's worker as that user."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(30)
    address, own = worker_address(cluster), os.geteuid()
    os.seteuid(uid)
    try:
        connection.connect(address)
    finally:
        os.seteuid(own)
    return connection


def test_bad_messages_close_their_own_connection(settings):
    with under_load(Cluster(settings)) as db:
        recovers(db)
        pid = wait_for_worker(db)
        for packet, complaint in [
            (b"\0\0", b"wrong size"),
            (bytes(9000), b"too long"),
            (struct.pack("<II", 999, 1), b"unknown message"),
            (struct.pack("<I", 1) + b"\xff" * 48, b"job out of range"),
            (struct.pack("<II", 0, 999), b"another protocol version"),
        ]:
            with connect_as(db.cluster.data.stat().st_uid, db.cluster) as connection:
                connection.send(packet)
                assert complaint in connection.recv(1024) and connection.recv(1024) == b""
        db.load.go_on()
        assert worker(db, "pid") == pid and set(fallbacks(db)) <= {"index is being loaded"}


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to act as another user")
def test_another_user_cannot_reach_the_worker(settings):
    with tables_in(Cluster(settings)) as db:
        wait_for_worker(db)
        for stranger in (0, 1):
            with connect_as(stranger, db.cluster) as connection:
                assert connection.recv(1024) == b""
        join(db, 1)


def resources(db, pid):
    """The worker's descriptors, threads, shared areas, connections and memory."""
    process = Path(f"/proc/{pid}")
    return (
        len(list((process / "fd").iterdir())),
        len(list((process / "task").iterdir())),
        (process / "maps").read_text().count("memfd:"),
        worker(db, "(connections, device_bytes, pinned_bytes)"),
    )


def settled(db, pid):
    idle = "connections = 0 AND pinned_bytes = 0"
    time.sleep(0.25)  # for a new report
    wait_until(lambda: worker(db, idle), "the worker to free its resources")
    return resources(db, pid)


ENDLESS = """SELECT FROM knn_join('TABLE t LIMIT 50',
                                  'SELECT id, e FROM t, generate_series(1, 99999)', 9)"""


def test_abandoned_requests_leave_nothing_behind(settings):
    with tables_in(Cluster(settings)) as db, ThreadPoolExecutor(1) as pool:
        pid = wait_for_worker(db)

        def abandon(how, pause):
            with db.cluster.connect() as victim:
                running = pool.submit(victim.run, ENDLESS)
                wait_until(
                    lambda: db.run("SELECT FROM pgexact_progress WHERE rows_done > 0"), "rows"
                )
                time.sleep(pause)
                db.run(f"SELECT pg_{how}_backend({victim.pid})")
                assert running.exception().sqlstate in ("57014", "57P01")
                if how == "cancel":
                    join(victim, 1)

        abandon("cancel", 0)
        before = settled(db, pid)
        for turn in range(8):
            abandon(["cancel", "terminate"][turn % 2], turn / 50)
        assert settled(db, pid) == before and db.run("TABLE pgexact_progress") == []
        assert worker(db, "(restarts, breaker)") == "(0,closed)"


@pytest.mark.parametrize("how", ["smart", "fast", "immediate", "killed", "crash"])
def test_server_ends_in_the_middle_of_a_request(settings, how):
    cluster, shared = Cluster(settings), set(os.listdir("/dev/shm"))
    with cluster, ThreadPoolExecutor(1) as pool:
        with cluster.connect() as db, cluster.connect() as busy:
            db.run("""CREATE EXTENSION pgexact; CREATE TABLE t AS
                      SELECT id, array_fill(id::real, '{99}') e FROM generate_series(1, 3000) id""")
            pid = wait_for_worker(db)
            running = pool.submit(busy.run, f"SET statement_timeout = '1s'; {ENDLESS}")
            wait_until(lambda: db.run("SELECT FROM pgexact_progress WHERE rows_done > 0"), "rows")
            server = cluster.server.pid
            children = [p for p in os.listdir("/proc") if p.isdigit() and parent_of(p) == server]
            signals = {"smart": "TERM", "fast": "INT", "immediate": "QUIT"}
            victim = busy.pid if how == "crash" else server
            os.kill(victim, signal.Signals[f"SIG{signals.get(how, 'KILL')}"])
            assert isinstance(running.exception(), DatabaseError)
        wait_for_end(pid)
        if how == "crash":
            wait_until(cluster.accepts_connections, "the recovery")
        else:
            cluster.server.wait()
            wait_until(lambda: not any(map(is_running, children)), "the server's processes")
            cluster.start()
        with cluster.connect() as db:
            wait_for_worker(db, other_than=pid)
            assert db.value("SELECT batch_distance('{0,0}', '{{3,4}}')") == [5]
    others = ("PostgreSQL.", "sem.mp-")  # the second are Python's, in tests that run meanwhile
    assert all(name.startswith(others) for name in set(os.listdir("/dev/shm")) - shared)


def test_memory_stays_flat(settings):
    calls = """DO $$ BEGIN FOR i IN 1..{} LOOP
                 PERFORM batch_distance(ARRAY[i, 1], '{{{{1,2}},{{3,4}}}}');
                 PERFORM FROM small ORDER BY e <-> ARRAY[i, 1] LIMIT 1;
               END LOOP; END $$"""
    with tables_in(Cluster(settings)) as db, db.cluster.connect() as lasting:
        pid = wait_for_worker(db)
        db.run("""CREATE TABLE small AS SELECT ARRAY[i, 0]::real[] e FROM generate_series(1, 50) i;
                  CREATE INDEX ON small USING exact (e array_l2_ops)""")

        def run(connections):
            for _ in range(connections):
                with db.cluster.connect() as brief:
                    brief.run(f"{FORCE_INDEX}; {calls.format(10)}")
                    search(brief, 0)
                lasting.run(f"{FORCE_INDEX}; {calls.format(240)}")
            time.sleep(0.25)
            return private_memory(pid), private_memory(lasting.pid), resources(db, pid)

        before, after = run(20), run(200)
        assert db.value("SELECT sum(offloaded_calls) FROM pgexact_stats") > 100_000
        assert after[0] - before[0] < 2 << 20 and after[1] - before[1] < 1 << 20
        assert after[2] == before[2]


def test_verify_finds_a_corrupt_resident_index(faulty):
    with tables_in(Cluster(faulty)) as db:
        wait_for_worker(db)
        set_fault(db, "flip")
        db.run("SELECT pgexact_prewarm('t_l2')")
        verdicts = "SELECT status FROM pgexact_verify('t_l2')"
        assert db.column(verdicts) == ["ok", "ok", "failed"]
        set_fault(db, "")
        db.run("SELECT pgexact_evict('t_l2'), pgexact_prewarm('t_l2')")
        assert db.column(verdicts) == ["ok", "ok", "ok"]


@pytest.mark.parametrize("fault", ["gpu_error", "gpu_memory", "gpu_blind"])
def test_auto_skips_a_gpu_that_fails_its_first_kernel(settings_for, mode, fault):
    settings = mode(settings_for("cpu")) | {"pgexact.worker_path": program("faulty_worker")}
    with tables_in(Cluster(settings)) as db:
        pid = wait_for_worker(db)
        set_fault(db, fault)
        reload(db, "pgexact.device", "auto")
        wait_for_worker(db, other_than=pid)
        join(db, 1)
        driver = db.value("SELECT detail FROM pgexact_check() WHERE name = 'driver'")
        assert "no GPU is used: cuda failed its test" in driver and worker(db, "restarts") == 1


def test_host_searches_an_index_that_the_device_has_no_kernel_for(faulty):
    with tables_in(Cluster(faulty)) as db:
        wait_for_worker(db)
        set_fault(db, "no_kernel")
        db.run(f"{FORCE_INDEX}; SET pgexact.offload = always")
        search(db, 0)
        assert worker(db, "breaker") == "closed"
        if faulty["pgexact.device"] == "cpu":
            assert fallbacks(db) == {"no device memory": 1}
        else:  # beside a GPU, the worker's threads take the index
            assert fallbacks(db) == {}
            assert db.value("SELECT scans > 0 AND host_bytes = bytes FROM pgexact_resident")
