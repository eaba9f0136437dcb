"""A server with no preload beside one with it: the first seconds after a restart, and later."""

import itertools
import time
from collections import defaultdict

import numpy as np

from bench.clients import searches
from bench.common import Bench, duration, heading, row, seconds
from bench.devices import each_device
from bench.embeddings import LONGEST_FIT
from bench.index import load_indexed, top_ten

# So few that their rows are soon in PostgreSQL's buffers, whose warming is not what is measured.
QUERIES = 20
FULL_SPEED = 1.2  # times the final latency
HAS_SHORT_CODES = "SELECT FROM pgexact_resident WHERE short_code_bytes > 0"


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
            deadline = time.perf_counter() + 0.5
    limit = FULL_SPEED * np.median(latencies[-3 * QUERIES :])
    reached = next(
        start
        for i, start in enumerate(starts)
        if max(latencies[i], float(np.median(latencies[i : i + QUERIES]))) <= limit
    )
    return latencies[0], reached - starts[0]


def _measure(bench: Bench, preload: str) -> list[float]:
    _restart(bench, preload)
    first, until_fast = _first_seconds(bench)
    bench.db.run("SELECT pgexact_stats_reset()")
    alone, crowd = searches(bench, "", 1, 200), searches(bench, "", 32, 50)
    if local := bench.db.value("SELECT sum(local_calls) FROM pgexact_stats"):
        print(f"note: {local} searches ran in the backend")
    return [first, until_fast, alone.mean, crowd.rate]


def restarts(bench: Bench) -> None:
    """Each figure is the mean of two restarts. The modes take turns, so that drift cancels."""
    vectors = load_indexed(bench, 1_000_000)
    columns = "first search", "until full speed", "then one client", "32 clients, a second"
    heading(f"Top 10 of {vectors.name} after a restart, with no setting", "", *columns)
    for device in each_device(bench):
        runs = defaultdict(list)
        for preload in ("pgexact", "", "", "pgexact"):
            runs[preload].append(_measure(bench, preload))
        preloaded, on_demand = np.mean(runs["pgexact"], axis=0), np.mean(runs[""], axis=0)
        for name, (*times, rate) in ("preloaded", preloaded), ("no preload", on_demand):
            row(f"{device}, {name}", *map(duration, times), f"{rate:,.0f}")
        row(f"{device}, ratio", *(f"{ratio:.2f}" for ratio in on_demand / preloaded))
