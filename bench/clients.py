"""Loads the server with pgbench's clients."""

import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from bench import sets
from bench.common import Bench
from bench.index import top_ten
from harness.cluster import Cluster, program
from harness.data import Matrix


@dataclass
class Load:
    mean: float
    p99: float
    rate: float


@contextmanager
def _running(
    cluster: Cluster, name: str, sql: str, settings: str, *options: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts pgbench, and waits for it at the end."""
    script = cluster.folder / f"{name}.sql"
    steps = f"\\set i :i + 1\n\\set n (:i + 31 * :client_id) % {sets.QUERIES}\n{sql};\n"
    script.write_text(steps)
    command = [program("pgbench"), "-n", "-M", "prepared", "-f", script.name, "-Di=0"]
    with subprocess.Popen(
        [*command, "-l", f"--log-prefix={name}.log", *options, "postgres"],
        cwd=script.parent,
        env=cluster.environment() | {"PGOPTIONS": settings},
        stdout=subprocess.DEVNULL,
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)


def _take_log(cluster: Cluster, name: str) -> Matrix:
    lines = []
    for log in cluster.folder.glob(f"{name}.log.*"):
        lines += [line.split()[:6] for line in log.read_text().splitlines()]
        log.unlink()
    _, counts, latencies, _, whole, micros = np.array(lines, float).T
    return np.array([counts, latencies / 1e6, whole + micros / 1e6])


def pgbench(bench: Bench, name: str, sql: str, settings: str, *options: str) -> Matrix:
    """Runs the statement with :n counting up. Returns the counts, latencies and end times."""
    with _running(bench.cluster, name, sql, settings, *options):
        pass
    return _take_log(bench.cluster, name)


def rates_in_turns(clusters: Sequence[Cluster], clients: int) -> Matrix:
    """Returns searches a second, with a row for each server and a column for each of its turns.

    A shared host's speed drifts by a quarter within seconds. So all the servers' clients stay
    connected, and all but one server's are stopped at any time.
    """
    seconds, warm_up, turn, settling = 2, 0.6, 0.06, 0.015
    options = f"-c{clients}", f"-j{min(clients, 4)}", f"-T{seconds}"
    windows: list[list[tuple[float, float]]] = [[] for _ in clusters]
    with ExitStack() as stack:
        deadline = time.time() + seconds - (len(clusters) + 1) * turn
        processes = [
            stack.enter_context(_running(cluster, "turns", top_ten("cosine", ":n"), "", *options))
            for cluster in clusters
        ]
        time.sleep(warm_up)
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        while time.time() < deadline:
            for process, own in zip(processes, windows, strict=True):
                process.send_signal(signal.SIGCONT)
                start = time.time() + settling
                time.sleep(turn)
                own.append((start, time.time()))
                process.send_signal(signal.SIGSTOP)
    rates = []
    for cluster, own in zip(clusters, windows, strict=True):
        ends = np.sort(_take_log(cluster, "turns")[2])
        rates.append((np.diff(np.searchsorted(ends, own)) / np.diff(own)).ravel())
    return np.array(rates)


def searches(
    bench: Bench,
    settings: str,
    clients: int,
    warm_up: int = sets.QUERIES,
    sql: str = top_ten("cosine", ":n"),
) -> Load:
    """Leaves out the warm-up, in which a new backend takes a page fault for each buffer it uses."""
    least = (3 if clients > 1 else 6) * warm_up
    for longer in (1, 4, 16, 64):
        options = f"-c{clients}", f"-j{min(clients, 4)}", f"-t{longer * least}"
        counts, latencies, ends = pgbench(bench, "search", sql, settings, *options)
        # While all the clients are warm and none has finished. In a short run, that may be never.
        start, end = ends[counts == warm_up].max(), ends[counts == counts.max()].min()
        kept = latencies[(ends > start) & (ends <= end)]
        if len(kept) >= len(ends) / 4:
            return Load(
                float(kept.mean()), float(np.percentile(kept, 99)), len(kept) / (end - start)
            )
    raise RuntimeError("the clients were never all busy at once for long enough to measure")
