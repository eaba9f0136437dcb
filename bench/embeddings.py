"""A top 10 by cosine distance of embeddings from NumPy files, in the worker, beside its peers."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench import plot, sets
from bench.clients import searches
from bench.common import Bench, duration, heading, optional_module, row, run_program, seconds
from bench.devices import each_device
from bench.index import create_hnsw, create_index, load, load_queries, top_ten
from bench.tables import join_at_worker, vector_file
from harness.data import Matrix

CHECKED = 200  # queries whose answers are compared with the reference
LONGEST_FIT = 30  # seconds
Answers = list[set[int]]


def _reference(rows: Matrix, queries: Matrix) -> Answers:
    """In float64. Each answer has every row that is within float32's rounding of the tenth."""
    chosen = queries[:CHECKED].astype("f8")
    chosen /= np.linalg.norm(chosen, axis=1, keepdims=True)
    parts = (part.astype("f8") for part in np.array_split(rows, len(rows) // 20_000 + 1))
    cosines = np.hstack([chosen @ part.T / np.linalg.norm(part, axis=1) for part in parts])
    return [set(np.flatnonzero(one >= np.partition(one, -10)[-10] - 1e-6)) for one in cosines]


def _measure(bench: Bench, file: Path, name: str, setting: str, reference: Answers) -> plot.Point:
    found = (bench.db.column(f"SET {setting}; {top_ten('cosine', n)}") for n in range(CHECKED))
    hits = np.array([len({*a} & b) for a, b in zip(found, reference, strict=True)])
    right, recall = np.mean(hits == 10), np.mean(hits) / 10
    alone = searches(bench, f"-c {setting}", 1, 250)
    crowd = searches(bench, f"-c {setting}", 32, 100)
    rate = f"{crowd.rate:,.0f}"
    times = duration(alone.mean), duration(alone.p99)
    row(f"{file.stem}: {name}", *times, rate, f"{right:.1%}", f"{recall:.1%}")
    return plot.Point(f"{name}\nall ten right: {right:.0%}", alone.mean, crowd.rate)


def _gain(own: plot.Point, peer: plot.Point) -> str:
    def than(ratio: float) -> str:
        return f"{ratio:.1f}× as fast" if ratio >= 1 else f"{1 / ratio:.1f}× as slow"

    alone, crowd = than(peer.latency / own.latency), than(own.rate / peer.rate)
    return f"pgexact is {alone} for one client, and {crowd} for 32"


def _panorama(rows: Matrix, query_sets: dict[Path, Matrix]) -> None:
    """Faiss's fastest exact index. On unit vectors, its Euclidean order is the cosine's."""
    if not (faiss := optional_module("faiss")):
        return
    dims = rows.shape[1]
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    index = faiss.index_factory(dims, f"PCA{dims},FlatL2Panorama8_512")
    index.train(rows[:50_000])
    index.add(rows)
    faiss.omp_set_num_threads(1)
    for file, queries in query_sets.items():
        units = queries / np.linalg.norm(queries, axis=1, keepdims=True)
        times = [seconds(partial(index.search, unit[None], 10)) for unit in units[:CHECKED]]
        mean, p99 = float(np.mean(times)), float(np.percentile(times, 99))
        name = f"{file.stem}: Faiss Panorama, one thread, no SQL"
        row(name, duration(mean), duration(p99), "", "", "")


def load_resident(bench: Bench) -> str:
    """Waits for the short codes too, if the device makes any."""
    bench.db.run("SELECT pgexact_evict('exact'), pgexact_prewarm('exact')")
    start = time.perf_counter()
    share = """SELECT short_code_bytes::float8 / (bytes - short_code_bytes)
               FROM pgexact_resident WHERE index = 'exact'::regclass"""
    while (waited := time.perf_counter() - start) < LONGEST_FIT:
        if added := bench.db.value(share):
            return f"{added:.0%} more memory, ready in {duration(waited)}"
        time.sleep(0.02)
    return "none"


def _each_query_set(bench: Bench, query_sets: dict[Path, Matrix]) -> Iterator[Path]:
    for file, queries in query_sets.items():
        load_queries(bench, queries)
        bench.db.run("ANALYZE queries")
        yield file


def at_the_worker(bench: Bench) -> None:
    if bench.rows_file is None:
        print("skipped: embeddings-worker, which needs --rows and --queries")
        return
    rows = np.load(bench.rows_file).astype("f4")
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    queries = np.vstack([np.load(file) for file in bench.query_files]).astype("f4")
    columns = "rows", "queries in a pass", "a query: int8", "short codes", "rows that survive"
    heading(f"Passes over {bench.rows_file.stem}, with no SQL", *columns)
    with vector_file(bench, queries, rows) as arguments:
        for times in [1] if bench.device == "cpu" else [1, 10]:
            command = bench.device, str(bench.threads), *arguments, str(times)
            for line in run_program("short_bench", *command).splitlines():
                width, noise, plain, short, share = map(float, line.split())
                kind = f"{width:.0f}{', of noise' if noise else ''}"
                row(
                    f"{times * len(rows):,}", kind, duration(plain), duration(short), f"{share:.2%}"
                )
    chosen = np.zeros(len(rows), bool)
    chosen[np.linspace(0, len(rows) - 1, min(10_000, len(rows) // 2), dtype=int)] = True
    join_at_worker(bench, bench.rows_file.stem, rows[chosen], rows[~chosen])


def beyond_the_device(bench: Bench) -> None:
    """A hundred times the rows, with three fifths of the host's memory for what does not fit."""
    if bench.rows_file is None or bench.device == "cpu":
        print("skipped: beyond, which needs --rows, --queries and a GPU")
        return
    rows = np.load(bench.rows_file).astype("f4")
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    queries = np.vstack([np.load(file) for file in bench.query_files]).astype("f4")
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 5 >> 20
    times = "load", "short codes", "full pass", "a search", "p99", "one of 12"
    heading("One large index, with no SQL", "rows", "device", "host", *times, "survived")
    with vector_file(bench, queries, rows) as arguments:
        for count in (len(rows), 100 * 10 ** round(np.log10(len(rows)))):
            line = run_program("scale_bench", bench.device, *arguments, str(count), "0", str(host))
            load, short, on_device, on_host, *passes, _, share = map(float, line.split())
            sizes = (f"{size / 1e9:.1f} GB" for size in (on_device, on_host))
            row(f"{count:,}", *sizes, *map(duration, [load, short, *passes]), f"{share:.4%}")


def from_files(bench: Bench) -> None:
    if bench.rows_file is None:
        print("skipped: embeddings, which needs --rows and --queries")
        return
    shape = np.load(bench.rows_file, "r").shape
    query_sets = {}
    for file in bench.query_files:
        queries = np.load(file).astype("f4")
        if len(shape) != 2 or queries.shape[1:] != shape[1:]:
            raise SystemExit(f"{file} has the shape {queries.shape}, and the rows {shape}")
        query_sets[file] = np.resize(queries, (sets.QUERIES, shape[1]))
    vectors = sets.from_files(bench.rows_file, *bench.query_files)
    rows, name = vectors.rows, vectors.name
    references = {file: _reference(rows, queries) for file, queries in query_sets.items()}
    notes = []
    # The section tenants leaves these rows with their HNSW index, which takes minutes to build.
    if bench.loaded != f"{name}, with HNSW":
        load(bench, vectors, indexed=False)
        if bench.with_hnsw:
            notes.append(f"HNSW was built in {duration(seconds(lambda: create_hnsw(bench)))}.")
    bench.loaded = ""

    def measure(label: str, setting: str) -> list[plot.Point]:
        """A point for each file of queries."""
        files = _each_query_set(bench, query_sets)
        return [_measure(bench, file, label, setting, references[file]) for file in files]

    columns = "one client: mean", "p99", "32 clients, a second", "all ten right", "recall"
    heading(f"Top 10 of {name}, through pgbench", "", *columns)
    widths = (40, 200) if bench.with_hnsw else ()
    peers = {n: measure(f"HNSW, ef_search {n}", f"hnsw.ef_search={n}") for n in widths}
    bench.db.run("DROP INDEX IF EXISTS hnsw")
    built = seconds(lambda: create_index(bench, "cosine"))
    notes.append(f"The exact index was built in {duration(built)}.")
    bench.db.run("CHECKPOINT")
    own = []
    for device in each_device(bench):
        short_codes = load_resident(bench)
        own.append(measure(f"pgexact, {device}", "pgexact.offload=required"))
        if survived := bench.db.value("SELECT short_codes_survived FROM pgexact_resident"):
            short_codes += f"; {survived:.1%} of the rows survive"
        notes.append(f"Short codes on the {device} device: {short_codes}.")
    bench.db.run("DROP INDEX exact")
    _panorama(rows, query_sets)
    for width, points in peers.items():
        notes.append(f"Beside HNSW, ef_search {width}, {_gain(own[0][0], points[0])}.")
    print("", *notes, sep="\n")
    if bench.plot_file is not None:
        firsts = [points[0] for points in [*own, *peers.values()]]
        plot.draw(firsts, f"Top 10 of {name}, through SQL", bench.plot_file)
