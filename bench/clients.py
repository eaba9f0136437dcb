"""Loads the server with pgbench's clients."""

import subprocess
from dataclasses import dataclass

import numpy as np

from bench import sets
from bench.common import Bench
from bench.index import top_ten
from harness.cluster import program
from harness.data import Matrix


@dataclass
class Load:
    mean: float
    p99: float
    rate: float


def pgbench(bench: Bench, name: str, sql: str, settings: str, *options: str) -> Matrix:
    """Runs the statement with :n counting up. Returns the counts, latencies and end times."""
    script = bench.cluster.folder / f"{name}.sql"
    steps = f"\\set i :i + 1\n\\set n (:i + 31 * :client_id) % {sets.QUERIES}\n{sql};\n"
    script.write_text(steps)
    command = [program("pgbench"), "-n", "-M", "prepared", "-f", script.name, "-Di=0"]
    subprocess.check_output(
        [*command, "-l", f"--log-prefix={name}.log", *options, "postgres"],
        cwd=script.parent,
        env=bench.cluster.environment() | {"PGOPTIONS": settings},
    )
    lines = []
    for log in script.parent.glob(f"{name}.log.*"):
        lines += [line.split()[:6] for line in log.read_text().splitlines()]
        log.unlink()
    _, counts, latencies, _, whole, micros = np.array(lines, float).T
    return np.array([counts, latencies / 1e6, whole + micros / 1e6])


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
