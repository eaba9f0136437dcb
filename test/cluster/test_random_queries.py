"""Generated statements give the same results with the indexes as without, and crash nothing."""

import multiprocessing
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from conftest import QUICK_DEVICES
from generator.cases import CHOSEN, SHAPES
from generator.oracle import COMPANIONS, OUR_NODES, check_cases
from generator.schema import create_databases
from harness.cluster import Cluster
from reference import assert_no_trouble

# That many reach every feature.
FULL_COUNT = 5000
COUNT = int(os.environ.get("PGEXACT_QUERIES", FULL_COUNT))
PROCESSES = int(os.environ.get("PGEXACT_PROCESSES", 1))
SLOWEST = int(os.environ.get("PGEXACT_SLOWEST", 0))
ONLY = [int(number) for number in os.environ.get("PGEXACT_ONLY", "").split(",") if number]


@pytest.mark.parametrize("place", ["backend", *QUICK_DEVICES])
def test_an_index_never_changes_an_answer(settings_for, place):
    seed, numbers = os.environ.get("PGEXACT_SEED", place), ONLY or range(COUNT)
    settings = settings_for(place)
    with ExitStack() as stack:
        # Each process has a cluster to itself, so that a crash is laid to the right statement.
        clusters = [
            stack.enter_context(Cluster(settings | {"autovacuum": "off"})) for _ in range(PROCESSES)
        ]
        with ThreadPoolExecutor(PROCESSES) as threads:
            list(threads.map(create_databases, clusters))
        shares = [
            (each.folder, seed, numbers[n::PROCESSES], SLOWEST) for n, each in enumerate(clusters)
        ]
        with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
            results = pool.starmap(check_cases, shares)
        counts = sum((counts for counts, _ in results), Counter())
        print(dict(counts))
        faults = [fault for _, faults in results for fault in faults]
        assert not faults, f"{len(faults)} faults:\n" + "\n".join(faults)
        for cluster in clusters:
            assert_no_trouble(cluster)
    if len(numbers) >= FULL_COUNT:
        assert counts["timed out"] <= COUNT / 1000
    if len(numbers) >= FULL_COUNT and not CHOSEN:
        assert counts["read an index"] > COUNT * 0.4 and counts["same"] > COUNT * 0.85
        shapes = [shape.__name__ for shape, share in SHAPES.items() if share > 1]
        # A worker's measured speed sways the plans, so a rare one may not turn up there.
        features = [*OUR_NODES, *shapes, *COMPANIONS] if place == "backend" else OUR_NODES
        assert [name for name in features if counts[name] == 0] == []
