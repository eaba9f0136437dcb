"""Searches Fashion-MNIST's images with a filter, and then joins them. See scripts/demo."""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness import data
from harness.cluster import Cluster, wait_for_worker, with_worker
from harness.database import Connection

SEARCH = """\
SELECT id FROM train WHERE kind = 9  -- ankle boots
ORDER BY e <-> (SELECT e FROM test WHERE id = 0) LIMIT 10"""
INDEX = "CREATE INDEX ON train USING exact (e array_l2_ops, kind)"
JOIN = """\
SELECT query_id, neighbor_id
FROM knn_join('SELECT id, e FROM test', 'SELECT id, e FROM train', 10)
WHERE rank = 1"""


def timed_search(db: Connection) -> tuple[list[int], float]:
    """The rows, and the median seconds."""
    times = []
    for _ in range(9):
        start = time.perf_counter()
        rows = db.column(SEARCH)
        times.append(time.perf_counter() - start)
    return rows, statistics.median(times)


def show_search(db: Connection) -> None:
    print(f"\n{SEARCH};\n", flush=True)
    scanned, slow = timed_search(db)
    print(f"sequential scan: {slow * 1e3:7.2f} ms  {scanned}", flush=True)
    start = time.perf_counter()
    db.run(INDEX)
    print(f"\n{INDEX};  -- {time.perf_counter() - start:.2f} s\n")
    found, fast = timed_search(db)
    print(f"exact index:     {fast * 1e3:7.2f} ms  {found}")
    if found != scanned:
        sys.exit("The two answers differ.")
    print(f"The same rows, {slow / fast:.0f} times as fast.")


def main(folder: Path) -> None:
    train, train_labels = data.fashion_mnist(folder, "train")
    test, test_labels = data.fashion_mnist(folder, "t10k")
    settings = with_worker() | {"shared_buffers": "512MB"}
    with Cluster(settings) as cluster, cluster.connect() as db, cluster.connect() as watcher:
        db.run("CREATE EXTENSION pgexact")
        print(f"Loading {len(train):,} training and {len(test):,} test images", flush=True)
        data.create_table(db, "train", train, storage="EXTERNAL")
        db.run("ALTER TABLE train ADD kind integer")
        db.run("UPDATE train SET kind = ($1::integer[])[id + 1]", train_labels)
        data.create_table(db, "test", test, storage="EXTERNAL")
        db.run("CREATE INDEX ON test (id)")
        db.run("VACUUM ANALYZE")
        wait_for_worker(db)
        show_search(db)
        db.run("SELECT pgexact_stats_reset()")

        print(f"\n{JOIN};\n")
        with ThreadPoolExecutor(1) as pool:
            start = time.perf_counter()
            join = pool.submit(db.run, JOIN)
            while not wait([join], timeout=0.25).done:
                for phase, rows in watcher.run("SELECT phase, rows_done FROM pgexact_progress"):
                    print(f"\r{phase}: {rows / len(train):.0%}".ljust(30), end="", flush=True)
            seconds = time.perf_counter() - start

        device = "the backend"
        if db.value("SELECT sum(offloaded_calls) FROM pgexact_stats"):
            device = db.value("SELECT format('%s (%s)', device, device_name) FROM pgexact_worker")
        right = sum(test_labels[query] == train_labels[row] for query, row in join.result())
        print(f"\rdevice:   {device}".ljust(30))
        print(f"time:     {seconds:.2f} s")
        print(f"accuracy: {right / len(test):.4f} (1 nearest neighbour)")


if __name__ == "__main__":
    if not list(Path(sys.argv[1]).glob("*-ubyte.gz")):
        sys.exit(f"{sys.argv[1]} does not hold Fashion-MNIST's *-ubyte.gz files")
    main(Path(sys.argv[1]))
