"""PostgreSQL's tools and file-level backups work beside a worker, and after a crash."""

import os
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest

from harness import data
from harness.cluster import (
    Cluster,
    create_extensions,
    program,
    wait_for_replay,
    wait_for_worker,
    wait_until,
    with_worker,
    worker_address,
)
from reference import gaussian, kill, parent_of
from scans import assert_nearest, indexed_table

SETTINGS = with_worker("cpu") | {
    "pgexact.offload": "required",
    "wal_log_hints": "on",
    "wal_keep_size": "256MB",
}
COPIES = {
    "tar": "mkdir -m 700 copy && tar -C data -cf - . | tar -C copy -xf -",
    "cp": "cp -a data copy",
    "rsync": "rsync -r --perms data/ copy",
}


@pytest.fixture
def cluster():
    """It has served a search from its worker. `distance` is that search's."""
    with Cluster(SETTINGS) as made:
        with made.connect() as db:
            create_extensions(db)
            wait_for_worker(db)
            made.distance = indexed_table(db)
            made.expected = assert_nearest(db, made.distance)
            db.run("CHECKPOINT")
        yield made


def crash(cluster):
    """Gives neither the worker nor its launcher a chance to clean up."""
    with cluster.connect() as db:
        worker = wait_for_worker(db)
    launcher = parent_of(worker)
    for pid in (cluster.server.pid, launcher):
        os.kill(pid, signal.SIGSTOP)
    kill(worker)
    kill(launcher)
    os.kill(cluster.server.pid, signal.SIGQUIT)
    cluster.stop(signal.SIGCONT)


def leave_old_socket(cluster):
    """As releases before 0.3.0 did, however they ended."""
    cluster.call("mkdir", "data/pgsql_tmp.pgexact").check_returncode()
    os.mknod(cluster.data / "pgsql_tmp.pgexact/worker", stat.S_IFSOCK | 0o700)


def search(cluster):
    with cluster.connect() as db:
        wait_for_worker(db)
        return assert_nearest(db, cluster.distance)


def assert_copy_serves(cluster):
    cluster.stop()
    cluster.data = cluster.folder / "copy"
    (cluster.data / "postmaster.pid").unlink(missing_ok=True)
    cluster.start()
    assert search(cluster) == cluster.expected


@pytest.mark.parametrize("end", [Cluster.stop, crash], ids=["stopped", "crashed"])
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_pg_rewind_after_a_failover(cluster, end, is_upgraded):
    with Cluster(SETTINGS, cluster) as standby:
        standby.distance = cluster.distance
        if is_upgraded:
            standby.stop()
            leave_old_socket(standby)
            standby.start()
        with cluster.connect() as old, standby.connect() as new:
            wait_for_replay(old, new)
            new.run("SELECT pg_promote()")
            data.append(new, "t", gaussian(2000, 24, 1), first_id=5000)
            new.run("CHECKPOINT")
            data.append(old, "t", gaussian(2000, 24, 2), first_id=9000)
        expected = search(standby)
        end(cluster)
        if is_upgraded:
            leave_old_socket(cluster)
        own_settings = (cluster.data / "postgresql.conf").read_text()
        cluster.run("pg_rewind", "-N", "-D", "data", f"--source-server=host={standby.folder}")
    (cluster.data / "postgresql.conf").write_text(own_settings)
    (cluster.data / "postgresql.auto.conf").write_text("")
    cluster.start()
    assert search(cluster) == expected


def test_pg_basebackup_copies_a_server_whose_worker_runs(cluster):
    done = cluster.call(program("pg_basebackup"), "-D", "copy", "-Ncfast")
    assert (done.returncode, done.stderr) == (0, "")
    cluster.run("pg_verifybackup", "copy")
    assert_copy_serves(cluster)


@pytest.mark.parametrize("tool", COPIES)
def test_files_of_a_crashed_server_are_copied_without_complaint(cluster, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    crash(cluster)
    assert all(path.is_dir() or path.is_file() for path in cluster.data.rglob("*"))
    done = cluster.call("sh", "-c", COPIES[tool])
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert_copy_serves(cluster)


def test_pg_checksums_and_pg_upgrade_after_a_crash_of_an_old_release(cluster):
    crash(cluster)
    leave_old_socket(cluster)
    cluster.start()
    assert not any(path.is_socket() for path in cluster.data.rglob("*"))
    cluster.stop()
    cluster.call(program("pg_checksums"), "-N", "--disable", "data")  # fails if they are off
    cluster.run("pg_checksums", "-N", "--enable", "data")
    cluster.run("pg_checksums", "--check", "data")
    with cluster.upgraded() as new:
        new.distance = cluster.distance
        assert search(new) == cluster.expected


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to act as another user")
def test_another_user_can_neither_pose_as_the_worker_nor_block_its_start(cluster):
    with cluster.connect() as db, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as impostor:
        worker, address = wait_for_worker(db), worker_address(cluster)
        # While its launcher is stopped, backends still have the dead worker's address.
        os.kill(launcher := parent_of(worker), signal.SIGSTOP)
        try:
            kill(worker)
            wait_until(lambda: address[1:] not in Path("/proc/net/unix").read_text(), "the address")
            impostor.bind(address)
            impostor.listen()
            answer = "SELECT status, detail FROM pgexact_check() WHERE name = 'worker'"
            assert db.run(answer) == [("failed", "peer belongs to another user")]
            with impostor.accept()[0] as connection:
                assert connection.recv(1024) == b""
        finally:
            os.kill(launcher, signal.SIGCONT)
        wait_for_worker(db, other_than=worker)
        assert search(cluster) == cluster.expected
        assert cluster.call(program("pgexact-worker"), "--check", "--data-dir=data").returncode == 0
