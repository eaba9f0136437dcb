"""The whole-table functions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bench import sets
from bench.common import Bench, duration, heading, optional_module, race, row, run_program, seconds
from bench.index import load_indexed
from bench.releases import installations, own_cluster, restarted
from harness import data

ITEMS = "'SELECT id, e FROM items'"
JOBS = {
    "reading the vectors alone": "sum(vector_dims(e)) FROM items",
    "10,000 queries, top 10": f"count(*) FROM knn_join('TABLE batch', {ITEMS}, 10, 'cosine')",
    "every row's top 10": f"count(*) FROM knn_join({ITEMS}, {ITEMS}, 10, 'cosine', true)",
    "duplicate_groups, 0.05": f"count(*) FROM duplicate_groups({ITEMS}, 0.05, 'cosine')",
    "kmeans, k = 1,000, 25 rounds": f"sum(inertia) FROM kmeans({ITEMS}, 1000)",
}
PARALLEL_WORKERS = 2, 12  # PostgreSQL's default, and most of a large host


def fashion_kmeans(bench: Bench) -> None:
    rows = data.fashion_mnist(bench.fashion_mnist, "train")[0]
    data.create_table(bench.db, "train", rows, "vector")
    bench.db.run("VACUUM ANALYZE train")
    inertias: dict[str, float] = {}

    def ours(memory: str) -> None:
        inertias["ours"] = bench.db.value(f"""SET LOCAL pgexact.batch_memory = {memory};
            SET pgexact.offload = off; SELECT sum(inertia) FROM kmeans('TABLE train', 100)""")

    if not (faiss := optional_module("faiss")):
        return
    faiss.omp_set_num_threads(1)
    peer = faiss.Kmeans(rows.shape[1], 100, niter=25, max_points_per_centroid=len(rows))
    times = race([lambda: ours("DEFAULT"), lambda: ours("'256MB'"), lambda: peer.train(rows)], 9)
    inertias["peer"] = float(peer.index.search(rows, 1)[0].sum(dtype="f8"))
    columns = "backend", "with the rows in memory", "Faiss, one thread", "inertia", "of Faiss's"
    heading("k-means of Fashion-MNIST, k = 100, 25 rounds", *columns)
    quality = f"{inertias['ours']:.4g}", f"{inertias['ours'] / inertias['peer']:.4f}"
    row(*map(duration, times), *quality)


def _time_job(bench: Bench, sql: str) -> list[str]:
    bench.db.run("SELECT pgexact_stats_reset()")
    taken = seconds(bench.statement(f"CREATE TEMP TABLE result AS SELECT {sql}", "required"))
    waited = bench.db.value("SELECT sum(offloaded_ms) / 1000 FROM pgexact_stats")
    result = bench.db.value("TABLE result; DROP TABLE result")
    return [duration(taken), duration(waited), f"{result:,.0f}"]


def whole_tables(given: Bench) -> None:
    with own_cluster(given) as bench:
        vectors = load_indexed(bench, 30_000 if bench.device == "cpu" else 1_000_000)
        data.create_table(bench.db, "batch", vectors.batch(10_000), "vector")
        columns = "", "parallel workers", "job", "time", "of it on the worker", "result"
        heading(f"Whole tables on {vectors.name}", *columns)
        for name, installation in installations(bench).items():
            with restarted(bench, installation):
                bench.db.run("SELECT pgexact_prewarm('exact')")
                for helpers in (0,) if installation else PARALLEL_WORKERS:
                    bench.db.run(f"SET max_parallel_workers_per_gather = {helpers}")
                    for job, sql in JOBS.items():
                        row(name, helpers, job, *_time_job(bench, sql))


def loaded_join(bench: Bench) -> None:
    vectors = sets.synthetic(30_000 if bench.device == "cpu" else 1_000_000)
    join_at_worker(bench, vectors.name, sets.clustered(10_000, 2), vectors.rows)


@contextmanager
def vector_file(bench: Bench, queries: data.Matrix, rows: data.Matrix) -> Iterator[list[str]]:
    """The arguments that describe the vectors to a benchmark in C++."""
    path = bench.cluster.folder / "vectors"
    with open(path, "wb") as file:
        queries.tofile(file)
        rows.tofile(file)
    yield [str(path), str(queries.shape[1]), str(len(queries))]
    path.unlink()


def join_at_worker(bench: Bench, title: str, queries: data.Matrix, rows: data.Matrix) -> None:
    """Of unit vectors, with both sides on the device."""
    with vector_file(bench, queries, rows) as arguments:
        first, later, dims, *nearest = run_program("join_bench", bench.device, *arguments).split()
    cosines = rows @ queries[-1]
    if not np.allclose(cosines[[*map(int, nearest)]], -np.sort(-cosines)[:10], atol=1e-6):
        raise AssertionError("the join and NumPy disagree")
    heading(f"Top 10 of {title} for {len(queries):,} queries, data loaded", "", "time")
    row("pgexact, exact; the first run", duration(float(first)))
    row(f"later runs, on {dims} dimensions", duration(float(later)))
    if bench.device != "cpu" and (torch := optional_module("torch")):
        for name, kind in {"float32": torch.float32, "float16, inexact": torch.float16}.items():
            a, b = (torch.from_numpy(side).cuda().to(kind) for side in (queries, rows))

            def search(a: Any = a, b: Any = b) -> object:
                return torch.cat([(part @ b.T).topk(10).indices for part in a.split(2000)]).cpu()

            row(f"PyTorch {name}", duration(race([search], 0.3)[0]))
