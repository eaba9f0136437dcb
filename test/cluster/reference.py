"""Float64 answers from NumPy, and small helpers for the tests."""

import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from harness.cluster import wait_until
from harness.database import DatabaseError

METRICS = ["l2", "cosine", "inner_product", "l1"]
DTYPES = {"real[]": "f4", "float8[]": "f8", "vector": "f4", "halfvec": "f2"}


def gaussian(rows, dims, seed=0, sql_type="real[]"):
    return np.random.default_rng(seed).standard_normal((rows, dims)).astype(DTYPES[sql_type])


def distances(a, b, metric):
    a, b = a.astype("f8"), b.astype("f8")
    if metric == "inner_product":
        return -a @ b.T
    if metric == "cosine":
        return 1 - a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return np.array([np.linalg.norm(b - row, 2 if metric == "l2" else 1, axis=1) for row in a])


def assert_neighbours(rows, expected, k):
    """Checks (query, neighbour, rank, distance) rows against a matrix of distances."""
    nearest = np.argsort(expected, axis=1, kind="stable")[:, :k]
    wanted = [
        (q, n, rank + 1) for q, ns in enumerate(nearest.tolist()) for rank, n in enumerate(ns)
    ]
    assert [row[:3] for row in rows] == wanted
    values = np.take_along_axis(expected, nearest, 1).ravel()
    np.testing.assert_allclose([row[3] for row in rows], values, rtol=1e-12, atol=1e-12)


def components(close):
    """{row: its group's first row}, for groups of two or more."""
    labels = np.arange(len(close))
    close = close | np.eye(len(close), dtype=bool)
    while (labels != (lower := np.where(close, labels, len(close)).min(axis=1))).any():
        labels = lower[lower]
    return {i: int(g) for i, g in enumerate(labels) if (labels == g).sum() > 1}


def calls(db, operation):
    """(local, offloaded, fallbacks)"""
    columns = "local_calls, offloaded_calls, fallbacks"
    return db.run(f"SELECT {columns} FROM pgexact_stats WHERE operation = $1", operation)[0]


def assert_no_trouble(cluster):
    """The log tells of no restart, no sanitizer's report and no resource left behind.

    Each line is judged once, so that a crash in a shared cluster fails only its own test.
    """
    warning = "WARNING: .*(?:leak|not closed|still|chunk|alloc set).*"
    trouble = f"reinitializing|Sanitizer.*|runtime error.*|{warning}"
    assert re.findall(trouble, cluster.unread_log()) == []


def crash_reports(log):
    """What each failed assertion or sanitizer wrote to that file."""
    report = r"(?s)(?:TRAP:|ERROR: AddressSanitizer|\S+ runtime error:).{,2500}"
    return re.findall(report, log.read_text(errors="replace"))


def reload(db, name, value):
    db.run(f"ALTER SYSTEM SET {name} = '{value}'")
    db.run("SELECT pg_reload_conf()")


def _state_and_parent(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
    except OSError:
        return "Z", 0


def is_running(pid):
    return _state_and_parent(pid)[0] != "Z"


def parent_of(pid):
    return int(_state_and_parent(pid)[1])


def wait_for_end(pid):
    wait_until(lambda: not is_running(pid), "the process to end")


def kill(pid, how=signal.SIGKILL):
    """Waits for the process to end, since it can answer a request until the signal arrives."""
    os.kill(pid, how)
    wait_for_end(pid)


def freeze(pid):
    """Waits for SIGSTOP to reach every thread, since one could still answer a request."""
    os.kill(pid, signal.SIGSTOP)
    threads = f"/proc/{pid}/task"
    wait_until(
        lambda: all(_state_and_parent(f"{pid}/task/{t}")[0] in "TZ" for t in os.listdir(threads)),
        "the process to stop",
    )


@contextmanager
def raises(sqlstate, match=None):
    with pytest.raises(DatabaseError, match=match) as caught:
        yield
    assert caught.value.sqlstate == sqlstate, caught.value
