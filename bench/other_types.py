"""The index and the joins on bit strings and sparse vectors, and the index under L1."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bench import sets
from bench.applications import time_prepared
from bench.common import Bench, duration, heading, optional_module, race, row
from bench.index import NO_INDEX, load
from harness import data
from harness.data import Matrix

QUERIES = 20
COLUMNS = "backend", "worker", "pgvector's scan", "scan / backend", "scan / worker"


def _top_ten(bench: Bench, operator_class: str, operator: str) -> tuple[float, float, float]:
    """Seconds in the backend, in the worker and with no index."""
    db, distance = bench.db, f"e {operator} (SELECT e FROM queries WHERE id = $1)"
    sql = f"SELECT {distance} FROM items ORDER BY 1 LIMIT 10"
    db.run(f"CREATE INDEX exact ON items USING exact (e {operator_class})")
    db.run("SELECT pgexact_prewarm('exact')")
    scan = bench.statement(f"{NO_INDEX}; {sql.replace('$1', '0')}")
    expected, times = scan(), []
    for mode in ("off", "required"):
        db.run(f"SET pgexact.offload = {mode}")
        times.append(time_prepared(bench, sql, QUERIES))
        if db.run("EXECUTE q(0)") != expected:
            raise AssertionError(f"the index changes the rows of {sql}")
    db.run("RESET pgexact.offload; DROP INDEX exact")
    return times[0], times[1], race([scan], 0.3)[0]


def _report(name: str, times: tuple[float, float, float], *more: str) -> None:
    backend, worker, scan = times
    row(name, *map(duration, times), f"{scan / backend:.1f}×", f"{scan / worker:.1f}×", *more)


def _load(bench: Bench, sql_type: str, **tables: Iterator[bytes]) -> None:
    bench.loaded = ""
    for table, values in tables.items():
        data.create_table_of(bench.db, table, sql_type, values)
        bench.db.run(f"VACUUM ANALYZE {table}")


def _joins(bench: Bench, metrics: list[str]) -> None:
    heading("`knn_join` of 1,000 rows with 200,000", "metric", "backend", "worker", "auto")
    for metric in metrics:
        sides = ", ".join(f"'TABLE items LIMIT {count}'" for count in (1000, 200_000))
        sql = f"SELECT count(*) FROM knn_join({sides}, 10, '{metric}')"
        actions = [bench.statement(sql, mode) for mode in ("off", "required", "auto")]
        row(metric, *map(duration, race(actions, 0.3)))


def _bit_values(packed: Matrix) -> Iterator[bytes]:
    length = (8 * packed.shape[1]).to_bytes(4, "big")
    return (length + one.tobytes() for one in packed)


def _in_turn(search: Callable[[Matrix], object], queries: Matrix) -> str:
    turns = itertools.cycle(queries)
    return duration(race([lambda: search(next(turns))], 1)[0])


def _faiss(rows: Matrix, queries: Matrix) -> str:
    if not (faiss := optional_module("faiss")):
        return ""
    faiss.omp_set_num_threads(1)
    index = faiss.IndexBinaryFlat(8 * rows.shape[1])
    index.add(rows)
    return _in_turn(lambda query: index.search(query[None], 10), queries)


def random_bits(bench: Bench) -> None:
    count, random = 2_000_000 if bench.device == "cpu" else 10_000_000, np.random.default_rng(0)
    rows, queries = (random.integers(256, size=(n, 128), dtype="u1") for n in (count, QUERIES))
    _load(bench, "bit(1024)", items=_bit_values(rows), queries=_bit_values(queries))
    peer = _faiss(rows, queries)
    heading(f"Top 10 of {count:,} × 1,024 random bits", "", *COLUMNS, "Faiss, one thread")
    _report("Hamming", _top_ten(bench, "bit_hamming_ops", "<~>"), peer)
    _joins(bench, ["hamming", "jaccard"])


def fingerprints(bench: Bench) -> None:
    """Morgan fingerprints of radius 2, as FPSim2 makes them with RDKit."""
    if bench.smiles_file is None or not (fpsim := optional_module("FPSim2")):
        print("skipped: fingerprints, which needs --smiles and FPSim2")
        return
    molecules = bench.smiles_file.read_text().split()
    with tempfile.TemporaryDirectory() as folder:
        file, options = f"{folder}/fingerprints.h5", {"radius": 2, "fpSize": 2048}
        numbered = [[smiles, i] for i, smiles in enumerate(molecules[QUERIES:])]
        optional_module("FPSim2.io").create_db_file(numbered, file, "smiles", "Morgan", options)
        engine = fpsim.FPSim2Engine(file)
    queries = np.array([engine.load_query(smiles) for smiles in molecules[:QUERIES]])
    packed = (np.ascontiguousarray(each[:, 1:-1]).view("u1") for each in (engine.fps, queries))
    rows, own_queries = packed
    _load(bench, "bit(2048)", items=_bit_values(rows), queries=_bit_values(own_queries))
    search = partial(engine.top_k, k=10, threshold=0)
    peer = _in_turn(lambda smiles: search(str(smiles)), np.array(molecules[:QUERIES]))
    heading(f"Top 10 of {len(rows):,} fingerprints of 2,048 bits", "", *COLUMNS, "FPSim2")
    _report("Jaccard", _top_ten(bench, "bit_jaccard_ops", "<%>"), peer)


def _sparse_values(count: int, seed: int, dims: int = 30_000) -> Iterator[bytes]:
    """160 words by Zipf's law, of which some 120 differ. A rarer word weighs more."""
    random = np.random.default_rng(seed)
    place_of = np.random.default_rng(0).permutation(dims)
    rank_of = np.argsort(place_of)
    for first in range(0, count, 10_000):
        shape = min(10_000, count - first), 160
        words = np.sort(place_of[((dims + 1) ** random.random(shape)).astype(int) - 1])
        weights = random.lognormal(0, 0.5, shape) * np.log(rank_of[words] + 2)
        is_new = np.diff(words, prepend=-1) > 0
        ends = (4 * is_new.sum(1).cumsum()).tolist()
        places, values = (
            words[is_new].astype(">i4").tobytes(),
            weights[is_new].astype(">f4").tobytes(),
        )
        for start, end in itertools.pairwise([0, *ends]):
            header = (dims << 64 | (end - start) // 4 << 32).to_bytes(12, "big")
            yield header + places[start:end] + values[start:end]


def sparse(bench: Bench) -> None:
    _load(
        bench, "sparsevec", items=_sparse_values(1_000_000, 1), queries=_sparse_values(QUERIES, 2)
    )
    heading("Top 10 of 1,000,000 rows of about 120 non-zeros in 30,000", "metric", *COLUMNS)
    for metric, operator in {"l2": "<->", "cosine": "<=>", "ip": "<#>", "l1": "<+>"}.items():
        _report(metric, _top_ten(bench, f"sparsevec_{metric}_ops", operator))
    _joins(bench, ["cosine", "l1"])


def l1(bench: Bench) -> None:
    if bench.rows_file is None:
        found = [sets.synthetic(200_000, dims) for dims in (384, 768)]
    else:
        found = [sets.from_files(bench.rows_file, *bench.query_files)]
    heading("Top 10 by L1", "set", *COLUMNS)
    for vectors in found:
        load(bench, vectors, indexed=False)
        _report(vectors.name, _top_ten(bench, "vector_l1_ops", "<+>"))
