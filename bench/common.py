"""Timing and reporting."""

import importlib
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.cluster import Cluster
from harness.database import Connection


@dataclass
class Bench:
    cluster: Cluster
    db: Connection
    fashion_mnist: Path
    device: str
    has_pgvector: bool
    with_hnsw: bool
    threads: int
    rows_file: Path | None
    query_files: list[Path]
    plot_file: Path | None = None
    smiles_file: Path | None = None
    other_devices: list[str] = field(default_factory=list)
    earlier_release: dict[str, str] = field(default_factory=dict)  # the variables that select it
    loaded: str = ""  # the name of the set in "items", while that is unchanged and indexed

    def statement(self, sql: str, offload: str = "off") -> Callable[[], object]:
        return lambda: self.db.run(f"SET pgexact.offload = {offload}; {sql}")


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def race(actions: Sequence[Callable[[], object]], budget: float = 2) -> list[float]:
    """Median seconds of each. They take turns in random order, so that noise touches them alike."""
    first = [seconds(action) for action in actions]
    if sum(first) > 10 * budget:
        return first
    rounds = min(max(int(budget / sum(first)), 3), 300)
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds):
        for i in random.sample(range(len(actions)), len(actions)):
            times[i].append(seconds(actions[i]))
    return [statistics.median(each) for each in times]


def optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        print(f"skipped: {name} is not installed")
        return None


def run_program(name: str, *arguments: str) -> str:
    """Runs one of the benchmarks that are written in C++."""
    return subprocess.check_output([f"{os.environ['PGEXACT_BUILD']}/{name}", *arguments], text=True)


def duration(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
