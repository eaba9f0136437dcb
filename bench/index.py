"""The exact index in one backend, with no worker."""

import itertools
from collections.abc import Callable

from bench import sets
from bench.common import Bench, duration, heading, optional_module, race, row, seconds
from bench.sets import VectorSet
from harness import data
from harness.cluster import private_memory
from harness.data import Matrix

OPERATORS = {"l2": "<->", "cosine": "<=>"}
NO_INDEX = "SET LOCAL enable_indexscan = off"


def top_ten(metric: str, query_id: object) -> str:
    query = f"(SELECT e FROM queries WHERE id = {query_id})"
    return f"SELECT id FROM items ORDER BY e {OPERATORS[metric]} {query} LIMIT 10"


def create_index(bench: Bench, metric: str) -> None:
    bench.db.run(f"CREATE INDEX exact ON items USING exact (e vector_{metric}_ops)")


def create_hnsw(bench: Bench) -> None:
    bench.db.run("""SET maintenance_work_mem = '12GB'; SET max_parallel_maintenance_workers = 64;
                    ALTER TABLE items SET (parallel_workers = 15)""")
    bench.db.run("CREATE INDEX hnsw ON items USING hnsw (e vector_cosine_ops)")
    bench.db.run("ALTER TABLE items RESET (parallel_workers)")


def load_queries(bench: Bench, queries: Matrix) -> None:
    data.create_table(bench.db, "queries", queries, "vector", "PLAIN")  # like a parameter
    # A subquery that might fail waits for a row that passes the filters, as a parameter does not.
    bench.db.run("ALTER TABLE queries ADD PRIMARY KEY (id)")


def load(bench: Bench, vectors: VectorSet, indexed: bool) -> None:
    load_queries(bench, vectors.queries)
    bench.db.run("DROP TABLE IF EXISTS items")
    bench.loaded = ""
    bench.db.run(f"""CREATE TABLE items (id integer, e vector({vectors.rows.shape[1]}),
                     bucket integer GENERATED ALWAYS AS (id % 10000 * 7919 % 10000) STORED)""")
    if indexed:
        create_index(bench, vectors.metric)
    data.append(bench.db, "items", vectors.rows, "vector")
    bench.db.run("VACUUM ANALYZE items, queries")
    bench.db.run("CHECKPOINT")


def load_indexed(bench: Bench, count: int) -> VectorSet:
    """Leaves the rows of --rows, or else so many synthetic ones, in "items" with their index."""
    if bench.rows_file:
        vectors = sets.from_files(bench.rows_file, *bench.query_files)
    else:
        vectors = sets.synthetic(count)
    if bench.loaded != vectors.name:
        load(bench, vectors, indexed=False)
        create_index(bench, vectors.metric)
        bench.db.run("CHECKPOINT")
        bench.loaded = vectors.name
    return vectors


def _rows_verified(bench: Bench, metric: str) -> float:
    bench.db.run("SELECT pgexact_stats_reset()")
    for query in range(100):
        bench.statement(top_ten(metric, query))()
    return float(bench.db.value("SELECT sum(rows_verified) / 100 FROM pgexact_stats"))


def _faiss_search(vectors: VectorSet) -> Callable[[], object] | None:
    if not (faiss := optional_module("faiss")):
        return None
    faiss.omp_set_num_threads(1)
    index = (faiss.IndexFlatL2 if vectors.metric == "l2" else faiss.IndexFlatIP)(
        vectors.rows.shape[1]
    )
    index.add(vectors.rows)
    queries = itertools.cycle(vectors.queries)
    return lambda: index.search(next(queries)[None], 10)


def _scan_memory(bench: Bench, metric: str) -> int:
    """How much private memory a new backend holds in the middle of a scan."""
    with bench.cluster.connect() as db:
        db.run(
            f"SET pgexact.offload = off; BEGIN; DECLARE c CURSOR FOR {top_ten(metric, 0)}; FETCH c"
        )
        return private_memory(db.pid)


def _measure(bench: Bench, vectors: VectorSet) -> None:
    db, metric = bench.db, vectors.metric
    load(bench, vectors, indexed=True)
    verified_late = _rows_verified(bench, metric)
    db.run("DROP INDEX exact")
    scan = bench.statement(f"{NO_INDEX}; {top_ten(metric, 0)}")
    expected = scan()
    scan_times = [seconds(scan)]
    build_time = seconds(lambda: create_index(bench, metric))
    db.run("CHECKPOINT")
    scan_time = min(*scan_times, seconds(scan))
    if bench.statement(top_ten(metric, 0))() != expected:
        raise AssertionError("the index and the sequential scan disagree")
    verified = _rows_verified(bench, metric)

    queries = itertools.cycle(range(sets.QUERIES))
    faiss = _faiss_search(vectors)
    actions = [lambda: bench.statement(top_ten(metric, next(queries)))()]
    ours, *peer = race([*actions, faiss] if faiss else actions, 5)
    row(
        vectors.name,
        duration(ours),
        f"{duration(scan_time)} ({scan_time / ours:.0f}×)",
        f"{duration(peer[0])} ({peer[0] / ours:.1f}×)" if peer else "",
        f"{verified:.1f} / {verified_late:.1f}",
        f"{duration(build_time)} ({build_time / scan_time:.2f} scans)",
        f"{db.value('SELECT pg_relation_size($1)', 'exact') / vectors.rows.nbytes:.3f}",
        f"{_scan_memory(bench, metric) / 2**20:.1f} MB",
    )


def _heading() -> None:
    columns = "pgexact", "pgvector scan", "Faiss flat", "rows verified: built / filled later"
    heading("Top 10 in one backend", "set", *columns, "build", "size / float32", "backend memory")


def synthetic_sets(bench: Bench) -> None:
    _heading()
    for count, dims in [(100_000, 384), (100_000, 1536), (100_000, 768), (1_000_000, 768)]:
        _measure(bench, sets.synthetic(count, dims))


def real_sets(bench: Bench) -> None:
    given = bench.rows_file and [sets.from_files(bench.rows_file, *bench.query_files)]
    found = given or [sets.fashion(bench.fashion_mnist), *sets.text_sets()]
    _heading()
    for vectors in found:
        _measure(bench, vectors)
