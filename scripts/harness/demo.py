"""Classifies Fashion-MNIST's test images by their nearest training image. See scripts/demo."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness import data
from harness.cluster import Cluster, wait_for_worker, with_worker

JOIN = """\
SELECT query_id, neighbor_id
FROM knn_join('SELECT id, e FROM test', 'SELECT id, e FROM train', 10)
WHERE rank = 1"""


def main(folder: Path) -> None:
    train, train_labels = data.fashion_mnist(folder, "train")
    test, test_labels = data.fashion_mnist(folder, "t10k")
    settings = with_worker() | {"shared_buffers": "512MB"}
    with Cluster(settings) as cluster, cluster.connect() as db, cluster.connect() as watcher:
        db.run("CREATE EXTENSION pgexact")
        print(f"Loading {len(train):,} training and {len(test):,} test images", flush=True)
        data.create_table(db, "train", train, storage="EXTERNAL")
        data.create_table(db, "test", test, storage="EXTERNAL")
        db.run("VACUUM ANALYZE")
        wait_for_worker(db)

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
