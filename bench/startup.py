"""A server with no preload beside one with it: the first seconds after a restart, and later."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bench.clients import rates_in_turns
from bench.common import Bench, duration, heading, row, seconds
from bench.devices import each_device
from bench.embeddings import LONGEST_FIT
from bench.index import load_indexed, top_ten
from harness.cluster import Cluster, wait_until
from harness.data import Matrix

# So few that their rows are soon in PostgreSQL's buffers, whose warming is not what is measured.
QUERIES = 20
ROUNDS = 4
FULL_SPEED = 1.2  # times the final latency
DROP_SLOT = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
HAS_SHORT_CODES = "SELECT FROM pgexact_resident WHERE short_code_bytes > 0"


@contextmanager
def _twin_of(bench: Bench) -> Iterator[Bench]:
    """A second server with the same rows and settings."""
    with Cluster(bench.cluster.settings, primary=bench.cluster) as cluster:
        twin = replace(bench, cluster=cluster, db=cluster.connect())
        twin.db.run("SELECT pg_promote()")
        slot = cluster.folder.name.replace("-", "_")
        wait_until(
            lambda: bench.db.run(f"{DROP_SLOT} WHERE slot_name = $1 AND NOT active", slot),
            "the standby to disconnect",
        )
        yield twin
        twin.db.close()


def _restart(bench: Bench, preload: str) -> None:
    bench.db.close()
    bench.cluster.stop()
    with open(bench.cluster.data / "postgresql.conf", "a") as file:
        print(f"shared_preload_libraries = '{preload}'", file=file)
    bench.cluster.start()
    bench.db = bench.cluster.connect()


def _first_seconds(bench: Bench) -> tuple[float, float]:
    """Searches until well after the short codes are ready, if the device makes any.

    Returns the first search's latency, and the time until a search runs at full speed and the
    median of the next ones does too.
    """
    starts, latencies = [], []
    deadline, is_fitted = time.perf_counter() + LONGEST_FIT, False
    for number in itertools.cycle(range(QUERIES)):
        starts.append(time.perf_counter())
        latencies.append(seconds(bench.statement(top_ten("cosine", number), "DEFAULT")))
        if number < QUERIES - 1:
            continue
        if time.perf_counter() > deadline:
            break
        if not is_fitted and (is_fitted := bool(bench.db.run(HAS_SHORT_CODES))):
            deadline = time.perf_counter() + 0.3
    limit = FULL_SPEED * np.median(latencies[-3 * QUERIES :])
    reached = next(
        start
        for i, start in enumerate(starts)
        if max(latencies[i], float(np.median(latencies[i : i + QUERIES]))) <= limit
    )
    return latencies[0], reached - starts[0]


def _round(servers: Sequence[Bench], preloads: Sequence[str]) -> Matrix:
    """Returns a row of the table for the preloaded server, and one for the other."""
    starts = []
    for server, preload in zip(servers, preloads, strict=True):
        _restart(server, preload)
        starts.append(_first_seconds(server))
        server.db.run("SELECT pgexact_stats_reset()")
    clusters = [server.cluster for server in servers]
    # The crowd comes first, since it brings every query's rows into PostgreSQL's buffers.
    crowd, alone = (rates_in_turns(clusters, clients).mean(axis=1) for clients in (32, 1))
    for server in servers:
        if local := server.db.value("SELECT sum(local_calls) FROM pgexact_stats"):
            print(f"note: {local} searches ran in the backend")
    rows = np.column_stack([starts, 1 / alone, crowd])
    return rows if preloads[0] else rows[::-1]


def restarts(bench: Bench) -> None:
    """Two servers run side by side, and swap modes at each restart.

    A figure is the mean of the rounds, and a ratio comes with its standard error.
    """
    vectors = load_indexed(bench, 1_000_000)
    columns = "first search", "until full speed", "then one client", "32 clients, a second"
    heading(f"Top 10 of {vectors.name} after a restart, with no setting", "", *columns)
    with _twin_of(bench) as twin:
        for device in each_device(bench):
            twin.db.run(f"ALTER SYSTEM SET pgexact.device = {device}")
            # The first server ends as it began, with the preload.
            modes = [("", "pgexact"), ("pgexact", "")] * (ROUNDS // 2)
            rounds = np.array([_round((bench, twin), preloads) for preloads in modes])
            means = zip(("preloaded", "no preload"), rounds.mean(axis=0), strict=True)
            for name, (*times, rate) in means:
                row(f"{device}, {name}", *map(duration, times), f"{rate:,.0f}")
            ratios = rounds[:, 1] / rounds[:, 0]
            row(
                f"{device}, ratio",
                *(f"{one.mean():.2f} ± {one.std(ddof=1) / ROUNDS**0.5:.2f}" for one in ratios.T),
            )
