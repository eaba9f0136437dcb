"""An index larger than the worker's memory keeps its int8 codes in a file that has no name."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, wait_for_worker, wait_until
from load import fallbacks, worker
from reference import assert_no_trouble, gaussian, raises, reload
from scans import assert_nearest, assert_verified, indexed_table


@contextmanager
def server(settings, memory, **options):
    limits = {"pgexact.device_memory": memory, "pgexact.host_memory": memory}
    with Cluster(settings | limits, **options) as cluster, cluster.connect() as db:
        create_extensions(db)
        db.cluster, db.worker_pid = cluster, wait_for_worker(db)
        yield db
        assert_no_trouble(cluster)


@pytest.fixture
def small(settings_for, mode):
    """Its table's index, of 9 MB, is not loaded yet."""
    with server(mode(settings_for("cpu")), "8MB") as db:
        db.distance = indexed_table(db, 18_000, 500)
        yield db


def spill_files(db):
    """The worker's descriptors of files in the data directory."""
    found = Path(f"/proc/{db.worker_pid}/fd").iterdir()
    return [fd for fd in found if os.path.realpath(fd).startswith(f"{db.cluster.data}/#")]


def test_spilled_index_follows_writes_and_leaves_with_its_file(small):
    db, names = small, set(os.listdir(small.cluster.data))
    assert_nearest(db, db.distance)
    data.append(db, "t", gaussian(6000, 500, 5), first_id=20_000)
    db.run("DELETE FROM t WHERE id % 11 = 0")
    db.run("VACUUM t")
    assert_nearest(db, db.distance, "LIMIT 300")
    assert_verified(db, "t_l2")
    assert sum(file.stat().st_blocks * 512 for file in spill_files(db)) >= 24_000 * 500
    advice = db.value("SELECT detail || hint FROM pgexact_check() WHERE name = 'index'")
    assert advice.startswith("t_l2: it does not fit") and "pgexact.device_memory" in advice
    assert db.value("SELECT spilled_bytes FROM pgexact_resident") >= 24_000 * 500
    assert set(os.listdir(db.cluster.data)) == names
    db.run("SELECT pgexact_evict('t_l2')")
    assert spill_files(db) == []


@pytest.mark.parametrize("cause", ["no folder", "file too large"])
def test_search_runs_in_the_backend_if_no_file_can_be_had(small, cause):
    db = small
    if cause == "no folder":
        reload(db, "pgexact.spill_directory", "missing")
        db.worker_pid = wait_for_worker(db, other_than=db.worker_pid)
    else:
        assert db.cluster.call("prlimit", f"--pid={db.worker_pid}", "--fsize=4096").returncode == 0
    with raises("55000", "does not fit"):
        assert_nearest(db, db.distance)
    db.run("SET pgexact.offload = always")
    assert_nearest(db, db.distance)
    assert set(fallbacks(db)) == {"no device memory"} and spill_files(db) == []
    assert worker(db, "(pid, breaker)") == f"({db.worker_pid},closed)"


def test_page_that_cannot_be_read_is_only_a_fallback(small):
    db = small
    assert_nearest(db, db.distance)
    [file] = spill_files(db)
    os.truncate(file, 0)  # reading the mapping now raises SIGBUS, as a failed disk would
    db.run("SET pgexact.offload = always")
    for _ in range(2):
        assert_nearest(db, db.distance)
    assert set(fallbacks(db)) == {"no device memory"} and spill_files(db) == []
    assert worker(db, "(pid, breaker)") == f"({db.worker_pid},closed)"


def test_killed_worker_leaves_no_file(small):
    db, names = small, set(os.listdir(small.cluster.data))
    assert_nearest(db, db.distance)
    [file] = spill_files(db)
    assert file.stat().st_nlink == 0
    os.kill(db.worker_pid, signal.SIGKILL)
    db.worker_pid = wait_for_worker(db, other_than=db.worker_pid)
    assert set(os.listdir(db.cluster.data)) == names and spill_files(db) == []


def test_files_leave_room_on_the_disk_and_give_way_when_it_fills(settings_for, mode):
    mount = 'mount -t tmpfs -o size=32m tmpfs /mnt && exec "$@"'
    wrapper = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", mount, "sh"]
    probe = Cluster({}, wrapper=wrapper)
    can_mount = probe.call(*wrapper, "true").returncode == 0
    probe.remove()
    if not can_mount:
        pytest.skip("no user and mount namespaces")
    settings = mode(settings_for("cpu")) | {"pgexact.spill_directory": "/mnt"}
    with server(settings, "8MB", wrapper=wrapper) as db:
        distance = indexed_table(db, 18_000, 500)
        assert_nearest(db, distance)
        disk = Path(f"/proc/{db.worker_pid}/root/mnt")
        free = os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize
        db.run(f"COPY (SELECT repeat('x', {free - 100_000})) TO '/mnt/filler'")
        wait_until(lambda: db.run("TABLE pgexact_resident") == [], "the eviction")
        with raises("55000", "does not fit"):  # though the file's own space is free again
            assert_nearest(db, distance)
