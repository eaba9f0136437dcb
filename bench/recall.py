"""Searches under pgexact.recall: their speed beside HNSW's, and how well they meet their target."""

import time
from collections.abc import Iterator

import numpy as np

from bench import plot, sets
from bench.clients import searches
from bench.common import Bench, duration, heading, optional_module, row
from bench.embeddings import load_resident
from bench.index import create_hnsw, load, load_indexed, load_queries, top_ten
from harness import data
from harness.data import Matrix
from harness.database import Connection

TARGETS = 0.9, 0.95, 0.99
WIDTHS = {10: (40, 100, 200, 400), 100: (100, 400)}  # HNSW's ef_search, for each LIMIT
CALIBRATION = 250  # searches, after which the worker meets a target without being exact
CHECKED = 500  # queries
KEPT_SHARES = 1, 0.5, 0.1, 0.01, 0.001

Answers = list[set[int]]


def _search(metric: str, k: int, condition: str = "true") -> str:
    sql = top_ten(metric, ":n").replace("LIMIT 10", f"LIMIT {k}")
    return sql.replace("ORDER BY", f"WHERE {condition} ORDER BY")


def answers(db: Connection, sql: str, setting: str, numbers: range) -> Answers:
    db.run(f"DEALLOCATE ALL; SET {setting}; PREPARE q (integer) AS {sql.replace(':n', '$1')}")
    return [set(db.column(f"EXECUTE q({number})")) for number in numbers]


def recall_of(found: Answers, exact: Answers) -> float:
    pairs = zip(found, exact, strict=True)
    return float(np.mean([len(some & right) / max(len(right), 1) for some, right in pairs]))


def _points(
    bench: Bench, sql: str, settings: dict[str, str], exact: list[Answers]
) -> Iterator[plot.Point]:
    """The table of queries has CHECKED of each kind, and `exact` their answers."""
    kinds = [range(i * CHECKED, (i + 1) * CHECKED) for i in range(len(exact))]
    for name, setting in settings.items():
        crowd = searches(bench, f"-c {setting}", 32, 60, sql)
        alone = searches(bench, f"-c {setting}", 1, 150, sql)
        recalls = [
            recall_of(answers(bench.db, sql, setting, numbers), right)
            for numbers, right in zip(kinds, exact, strict=True)
        ]
        measures = duration(alone.mean), f"{crowd.rate:,.0f}", *(f"{r:.3f}" for r in recalls)
        row(name, *measures)
        yield plot.Point(name, alone.mean, crowd.rate, float(np.mean(recalls)))


def curves(bench: Bench) -> None:
    if bench.rows_file is None:
        print("skipped: recall, which needs --rows and --queries")
        return
    db, vectors = bench.db, load_indexed(bench, 0)
    dims = vectors.rows.shape[1]
    kinds = [np.resize(np.load(file).astype("f4"), (CHECKED, dims)) for file in bench.query_files]
    count = max(sets.QUERIES, len(kinds) * CHECKED)
    load_queries(bench, np.resize(np.vstack(kinds), (count, dims)))
    db.run("ANALYZE queries")
    load_resident(bench)
    columns = (
        "one client",
        "32 clients, a second",
        *(f"recall: {f.stem}" for f in bench.query_files),
    )
    heading(f"Recall and speed on {vectors.name}, through pgbench", "", *columns)
    exact, own, peers = {}, {}, {}
    for k in WIDTHS:
        sql = _search("cosine", k)
        every = answers(db, sql, "pgexact.recall = 1", range(len(kinds) * CHECKED))
        exact[k] = [every[i : i + CHECKED] for i in range(0, len(every), CHECKED)]
        settings = {f"top {k}: pgexact, {t}": f"pgexact.recall={t}" for t in (*TARGETS, 1)}
        own[k] = list(_points(bench, sql, settings, exact[k]))
    audits = db.run("SELECT target, measured, rows_visited FROM pgexact_recall ORDER BY 1")
    if bench.with_hnsw:
        db.run("DROP INDEX exact")
        bench.loaded = ""
        create_hnsw(bench)
        db.run("CHECKPOINT")
        for k, widths in WIDTHS.items():
            settings = {f"top {k}: HNSW, {n}": f"hnsw.ef_search={n}" for n in widths}
            peers[k] = list(_points(bench, _search("cosine", k), settings, exact[k]))
    print()
    for target, measured, visited in audits:
        print(f"At {target}, pgexact_recall measured {measured}, on {visited:.0%} of the rows.")
    db.run("RESET ALL")
    if bench.plot_file is not None:
        lines = {"pgexact": own[10], "HNSW": peers.get(10, [])}
        plot.draw_curves(lines, f"Top 10 of {vectors.name}, 32 clients", bench.plot_file)


def beside_scann(bench: Bench) -> None:
    """Run it with --device cpu --threads 1. Our time is the backend's wait for the worker."""
    if bench.rows_file is None or not (scann := optional_module("scann")):
        print("skipped: scann, which needs --rows, --queries and that package")
        return
    db, vectors, sql = bench.db, load_indexed(bench, 0), _search("cosine", 10)
    load_resident(bench)
    numbers = range(sets.QUERIES)
    db.run("SET pgexact.offload = required")
    exact = answers(db, sql, "pgexact.recall = 1", numbers)
    heading(f"Top 10 of {vectors.name}, on one thread", "", "mean", "recall")
    answers(db, sql, f"pgexact.recall = {TARGETS[0]}", range(CALIBRATION))
    for target in (*TARGETS, 1):
        db.run("SELECT pgexact_stats_reset()")
        found = answers(db, sql, f"pgexact.recall = {target}", numbers)
        waited = db.value("SELECT sum(offloaded_ms) / 1000 FROM pgexact_stats") / len(numbers)
        row(f"pgexact, {target}", duration(waited), f"{recall_of(found, exact):.3f}")
    units = vectors.rows / np.linalg.norm(vectors.rows, axis=1, keepdims=True)
    leaves = len(units) // 500
    tree = scann.scann_ops_pybind.builder(units, 10, "dot_product").tree(
        leaves, leaves, quantize_centroids=True
    )
    peer = tree.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(100).build()
    for searched in (leaves // 20, leaves // 5, 2 * leaves // 5):
        start = time.perf_counter()
        found = [set(peer.search(one, leaves_to_search=searched)[0]) for one in vectors.queries]
        taken = duration((time.perf_counter() - start) / len(found))
        row(f"ScaNN, {searched} of {leaves} leaves", taken, f"{recall_of(found, exact):.3f}")
    db.run("RESET ALL")


def _misses(db: Connection, sql: str, counts: list[int]) -> Iterator[str]:
    """For each target and kind of query. Only the first queries of the first kind calibrate."""
    answers(db, sql, f"pgexact.recall = {TARGETS[0]}", range(CALIBRATION))
    ends = np.cumsum(counts).tolist()
    kinds = [range(start, end) for start, end in zip([CALIBRATION, *ends], ends, strict=False)]
    exact = [answers(db, sql, "pgexact.recall = 1", numbers) for numbers in kinds]
    for target in TARGETS:
        found = (answers(db, sql, f"pgexact.recall = {target}", numbers) for numbers in kinds)
        missed = (1 - recall_of(*pair) for pair in zip(found, exact, strict=True))
        yield " / ".join(f"{share / (1 - target):.2f}" for share in missed)


def _target_sets(bench: Bench) -> Iterator[tuple[sets.VectorSet, list[int]]]:
    """Each comes with how many of its queries are of each kind."""
    if bench.rows_file is not None:
        kinds: list[Matrix] = [np.load(file).astype("f4") for file in bench.query_files]
        vectors = sets.VectorSet(bench.rows_file.stem, np.load(bench.rows_file), np.vstack(kinds))
        yield vectors, [len(kind) for kind in kinds]
    elif bench.fashion_mnist.is_dir():
        rows, queries = (data.fashion_mnist(bench.fashion_mnist, p)[0] for p in ("train", "t10k"))
        yield sets.VectorSet("Fashion-MNIST", rows, queries[: sets.QUERIES], "l2"), [sets.QUERIES]


def targets(bench: Bench) -> None:
    db = bench.db
    for vectors, counts in _target_sets(bench):
        if counts[0] <= CALIBRATION:
            raise SystemExit(f"the first file of queries must have more than {CALIBRATION}")
        load(bench, vectors, indexed=False)
        db.run(f"CREATE INDEX exact ON items USING exact (e vector_{vectors.metric}_ops, bucket)")
        load_resident(bench)
        title = f"The share missed over the share allowed, on {vectors.name}, by kind of query"
        heading(title, "rows kept", "k", *map(str, TARGETS))
        for share in KEPT_SHARES:
            for k in (1, 10, 100):
                sql = _search(vectors.metric, k, f"bucket < {round(10_000 * share)}")
                row(f"{100 * share:g}%", k, *_misses(db, sql, counts))
    db.run("RESET ALL")
