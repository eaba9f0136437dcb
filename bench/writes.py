"""What the index adds to writes, and how long it takes to build."""

import functools
import os
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench import clients, sets
from bench.common import Bench, duration, heading, race, row, seconds
from bench.index import load_queries, top_ten
from harness import data

DIMENSIONS = (128, 384, 768)
ROWS = 50_000
HNSW_ROWS = 2000
WRITERS = 16
WORKERS = len(os.sched_getaffinity(0)) - 1
INSERT_ONE = "INSERT INTO items (id, e) SELECT id, e FROM queries WHERE id = :n"


def _methods(bench: Bench) -> list[str]:
    return ["", "exact", "hnsw"] if bench.with_hnsw else ["", "exact"]


def _new_items(bench: Bench, dims: int, method: str, rows: int) -> None:
    bench.loaded = ""
    bench.db.run(f"""DROP TABLE IF EXISTS items;
                     CREATE TABLE items (id integer, e vector({dims}), mark integer DEFAULT 0);
                     INSERT INTO items SELECT * FROM source WHERE id < {rows};
                     SET maintenance_work_mem = '1GB'""")
    if method:
        bench.db.run(f"CREATE INDEX ON items USING {method} (e vector_cosine_ops)")
    bench.db.run("CHECKPOINT")


def _logged(bench: Bench, action: Callable[[], object]) -> tuple[float, float]:
    """The seconds that it takes, and the bytes of WAL that it writes."""
    start = bench.db.value("SELECT pg_current_wal_insert_lsn()")
    taken = seconds(action)
    return taken, float(bench.db.value(f"SELECT pg_current_wal_insert_lsn() - '{start}'"))


def _write_once(bench: Bench, dims: int, method: str) -> list[float]:
    """For one row: the seconds of each statement, and then the WAL of the insert."""
    count = HNSW_ROWS if method == "hnsw" else ROWS
    _new_items(bench, dims, method, HNSW_ROWS)
    file = bench.cluster.folder / "rows.bin"
    first, second = (
        f"SELECT * FROM source OFFSET {HNSW_ROWS + i * count} LIMIT {count}" for i in (0, 1)
    )
    bench.db.run(f"DROP TABLE IF EXISTS fresh; CREATE TABLE fresh AS {second}")
    bench.db.run("VACUUM fresh")
    bench.db.run(f"COPY ({first}) TO '{file}' (FORMAT binary)")
    copy = seconds(bench.statement(f"COPY items (id, e) FROM '{file}' (FORMAT binary)"))
    insert, wal = _logged(bench, bench.statement("INSERT INTO items TABLE fresh"))
    # The pages are full, so the update is not HOT and writes to the index.
    update = seconds(bench.statement("UPDATE items SET mark = 1")) / (2 * count + HNSW_ROWS)
    return [copy / count, insert / count, update, wal / count]


def statements(bench: Bench) -> None:
    heading("Writes, for each row", "dimensions", "index", "COPY", "INSERT", "UPDATE", "WAL")
    for dims in DIMENSIONS:
        data.create_table(bench.db, "source", sets.synthetic(3 * ROWS, dims).rows, "vector")
        for method in _methods(bench):
            runs = [_write_once(bench, dims, method) for _ in range(1 if method == "hnsw" else 3)]
            *times, wal = map(statistics.median, zip(*runs, strict=True))
            row(dims, method or "none", *(f"{t * 1e6:.1f} µs" for t in times), f"{wal:,.0f} B")


def _rate(bench: Bench, name: str, sql: str, count: int, time: int) -> float:
    options = f"-c{count}", f"-j{min(count, 4)}", f"-T{time}"
    return len(clients.pgbench(bench, name, sql, "-c synchronous_commit=off", *options)[0]) / time


def many_writers(bench: Bench) -> None:
    heading(
        f"{WRITERS} clients that insert single rows, a second",
        "dimensions",
        "index",
        "rows",
        "searches of one client, alone",
        "beside the writers",
        "beside writers of another table",
    )
    search = top_ten("cosine", ":n")
    for dims in DIMENSIONS:
        vectors = sets.synthetic(4 * ROWS, dims)
        data.create_table(bench.db, "source", vectors.rows, "vector")
        load_queries(bench, vectors.queries)
        for method in _methods(bench):
            _new_items(bench, dims, method, HNSW_ROWS if method == "hnsw" else 4 * ROWS)
            cells = [_rate(bench, "write", INSERT_ONE, WRITERS, 2)]
            if method == "exact":
                _new_items(bench, dims, method, 4 * ROWS)
                cells.append(_rate(bench, "search", search, 1, 2))
                # Copies of the queries would tie with each other, so these writers add others.
                others = INSERT_ONE.replace("id, e FROM", "id, e * e FROM")
                bench.db.run("DROP TABLE IF EXISTS fresh; CREATE TABLE fresh (LIKE items)")
                for sql in (others.replace("items", "fresh"), others):
                    with ThreadPoolExecutor(1) as pool:
                        writing = pool.submit(_rate, bench, "write", sql, WRITERS, 2)
                        cells.insert(2, _rate(bench, "search", search, 1, 2))
                        writing.result()
            row(dims, method or "none", *(f"{rate:,.0f}" for rate in cells))


def builds(bench: Bench) -> None:
    heading("Builds", "rows", "one process", "parallel", "concurrently", "a parallel read")
    rows = np.load(bench.rows_file) if bench.rows_file else sets.synthetic(4 * ROWS).rows
    for dims in (384, rows.shape[1]):
        bench.loaded = ""
        data.create_table(bench.db, "items", rows[:, :dims], "vector")
        bench.db.run("VACUUM ANALYZE items")
        bench.db.run(f"ALTER TABLE items SET (parallel_workers = {WORKERS})")

        def build(workers: int, how: str = "") -> float:
            bench.db.run(f"SET max_parallel_maintenance_workers = {workers}; CHECKPOINT")
            bench.db.run("SET maintenance_work_mem = '1GB'")
            sql = f"CREATE INDEX {how} built ON items USING exact (e vector_cosine_ops)"
            taken = seconds(lambda: bench.db.run(sql))
            bench.db.run("DROP INDEX built")
            return taken

        times = [build(0), statistics.median(build(WORKERS) for _ in range(3))]
        times.append(build(WORKERS, "CONCURRENTLY"))
        read = f"""SET LOCAL max_parallel_workers_per_gather = {WORKERS};
                   SET LOCAL parallel_setup_cost = 0; SELECT sum(vector_norm(e)) FROM items"""
        times += race([bench.statement(read)])
        row(f"{len(rows):,} × {dims}", *map(duration, times))


def churn(bench: Bench) -> None:
    heading("The oldest nine rows in ten deleted", "", "took", "index", "top 10 in the backend")
    vectors = sets.synthetic(4 * ROWS, 384)
    data.create_table(bench.db, "source", vectors.rows, "vector")
    load_queries(bench, vectors.queries)
    _new_items(bench, 384, "exact", 4 * ROWS)
    for sql in (
        f"DELETE FROM items WHERE id < {4 * ROWS * 9 // 10}",
        "VACUUM items",
        "REINDEX TABLE items",
    ):
        taken = seconds(functools.partial(bench.db.run, sql))
        size = bench.db.value("SELECT pg_size_pretty(pg_indexes_size('items'))")
        [search] = race([bench.statement(top_ten("cosine", 0))])
        row(sql.split()[0], duration(taken), size, duration(search))
