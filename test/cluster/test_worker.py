"""How statements behave when the worker is lost, absent or restarted."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import data
from harness.cluster import Cluster, wait_for_worker, wait_until, with_worker
from reference import (
    assert_neighbours,
    calls,
    distances,
    freeze,
    gaussian,
    is_running,
    kill,
    raises,
    reload,
)

SMALL = "SELECT batch_distance('{0,0}', '{{3,4}}')"
Q, C = gaussian(30, 1024, 1), gaussian(5000, 1024, 2)


def join_interrupted_by(db, action, at_row):
    """Holds the join's input at a row while `action` runs."""
    data.create_table(db, "q", Q)
    data.create_table(db, "c", C)
    gated = f"SELECT id, e FROM c WHERE id <> {at_row} OR pg_advisory_xact_lock(1)::text = ''"
    with db.another() as gate, ThreadPoolExecutor(1) as pool:
        gate.run("SELECT pg_advisory_lock(1)")
        join = pool.submit(db.run, "SELECT * FROM knn_join('TABLE q', $1, 5)", gated)
        try:
            wait_until(lambda: gate.run("SELECT FROM pg_locks WHERE NOT granted"), "the join")
            progress = gate.run("SELECT pid, operation, phase FROM pgexact_progress")
            assert progress == [(db.pid, "knn_join", "comparing")]
            action()
        finally:
            gate.run("SELECT pg_advisory_unlock(1)")
        return join.result()


@pytest.mark.parametrize(
    ("how", "at_row"),
    [(signal.SIGKILL, 10), (signal.SIGKILL, 1500), (signal.SIGSEGV, 4999), (signal.SIGSTOP, 2500)],
)
def test_worker_lost_mid_call_changes_no_answer(worker_db, how, at_row):
    db, pid = worker_db, wait_for_worker(worker_db)
    db.run("SET pgexact.offload = always; SET pgexact.request_timeout = '2s'")
    stops = how == signal.SIGSTOP
    found = join_interrupted_by(db, lambda: freeze(pid) if stops else kill(pid, how), at_row)
    assert_neighbours(found, distances(Q, C, "l2"), 5)
    if at_row > 1024:  # before the first tile, the next worker may be in time
        assert calls(db, "knn_join") == (1, 0, 1)

    wait_for_worker(db, other_than=pid)
    assert not is_running(pid)
    expected = "stopped responding" if stops else f"signal {how.value}"
    assert expected in db.value("SELECT last_error FROM pgexact_worker")
    db.run("SET pgexact.offload = required")
    assert db.run("SELECT * FROM knn_join('TABLE q', 'TABLE c', 5)") == found


def test_required_raises_when_the_worker_is_lost(worker_db):
    pid = wait_for_worker(worker_db)
    with raises("55000"):
        join_interrupted_by(worker_db, lambda: kill(pid), 1500)
    wait_for_worker(worker_db, other_than=pid)


def test_cancel_while_waiting_drops_the_connection(worker_db):
    db, pid = worker_db, wait_for_worker(worker_db)
    db.run(SMALL)
    db.run("SET statement_timeout = 100")
    freeze(pid)
    try:
        with raises("57014"):
            db.run("SELECT batch_distance('{1}', '{{9}}')")
    finally:
        os.kill(pid, signal.SIGCONT)
    db.run("RESET statement_timeout")
    assert db.value(SMALL) == [5]


def test_with_a_forbidden_worker_always_falls_back_and_required_raises(backend_db):
    db = backend_db
    assert db.run("SELECT state, pid, restarts FROM pgexact_worker") == [("disabled", None, 0)]
    db.run("SET pgexact.offload = always")
    assert db.value(SMALL) == [5]
    assert calls(db, "batch_distance") == (1, 0, 1)
    db.run("SET pgexact.offload = required")
    with raises("55000", "pgexact.start_worker"):
        db.run(SMALL)


def test_off_and_auto_keep_small_work_in_the_backend(worker_db):
    for mode in ("off", "auto", "always"):
        worker_db.run(f"SET pgexact.offload = {mode}")
        assert worker_db.value(SMALL) == [5]
    assert calls(worker_db, "batch_distance") == (2, 1, 0)


def test_worker_without_its_device_starts_after_a_reload(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("VK_DRIVER_FILES", "/nonexistent.json")
    with Cluster(with_worker("cuda")) as cluster, cluster.connect() as db:
        db.run("CREATE EXTENSION pgexact; SET pgexact.offload = always")
        wait_until(lambda: db.value("SELECT restarts > 2 FROM pgexact_worker"), "restarts")
        assert "CUDA" in db.value("SELECT last_error FROM pgexact_worker")
        assert db.value(SMALL) == [5]
        assert cluster.log.read_text().count("pgexact worker is down") == 1

        reload(db, "pgexact.device", "auto")
        wait_for_worker(db)
        assert db.value("SELECT device FROM pgexact_worker") == "cpu"
        assert db.value("SELECT status FROM pgexact_check() WHERE name = 'driver'") == "warning"


def test_reloaded_device_memory_restarts_the_worker_with_that_limit():
    with Cluster(with_worker("cpu")) as cluster, cluster.connect() as db:
        db.run("CREATE EXTENSION pgexact; SET pgexact.offload = always")
        pid = wait_for_worker(db)
        reload(db, "pgexact.device_memory", "32MB")
        wait_for_worker(db, other_than=pid)
        db.run("SELECT pgexact_stats_reset()")
        big = "SELECT maxsim(array_fill(1::real, '{10000,1000}'), array_fill(2::real, '{1,1000}'))"
        assert db.value(big) == 2e7
        assert calls(db, "maxsim") == (0, 1, 0)
        assert db.value("SELECT device_limit FROM pgexact_worker") == 32 << 20
