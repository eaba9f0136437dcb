"""Tables that are as large as the host allows, and tables in shards."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench import clients, sets
from bench.common import Bench, duration, heading, race, row, seconds
from bench.hard_cases import CORES
from bench.index import NO_INDEX, create_index, load_queries, top_ten
from harness import data
from harness.data import Matrix
from harness.shards import has_postgres_fdw, shard

DIMS = 384
ROW_BYTES = 2200  # in the table and the index
MOST_ROWS = 40_000_000


def _real_or_synthetic(bench: Bench, dims: int) -> tuple[Matrix, Matrix]:
    if bench.rows_file:
        return np.load(bench.rows_file)[:, :dims], np.load(bench.query_files[0])[:, :dims]
    vectors = sets.synthetic(200_000, dims)
    return vectors.rows, vectors.queries


def _fill(bench: Bench, copies: range, count: int) -> None:
    """Each copy but the first blends every row of "source" with another, as 0.8 and 0.6."""

    def add(copy: int) -> None:
        other = f"array_fill({0.75 if copy else 0}, '{{{DIMS}}}')::vector"
        with bench.cluster.connect() as db:
            db.run(f"""SET enable_hashjoin = off; SET enable_mergejoin = off;
                INSERT INTO items SELECT a.id + {copy * count}, a.e + b.e * {other} FROM source a
                JOIN source b ON b.id = (a.id::bigint * 7919 + {copy * 104729}) % {count}""")

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(add, copies))
    bench.db.run("VACUUM items")


def large_table(bench: Bench) -> None:
    columns = "build", "index", "cold start", "to short codes", "worker's memory", "one client"
    heading("The largest table", "rows", *columns, "p99", "32 clients", "survived", "no index")
    rows, queries = _real_or_synthetic(bench, DIMS)
    db, bench.loaded = bench.db, ""
    load_queries(bench, queries)
    data.create_table(db, "source", rows, "vector")
    db.run(f"""CREATE INDEX ON source (id); ANALYZE source; DROP TABLE IF EXISTS items;
               CREATE UNLOGGED TABLE items (id integer, e vector({DIMS}))
               WITH (parallel_workers = {CORES - 1});
               SET max_parallel_maintenance_workers = 64; SET maintenance_work_mem = '1GB'""")
    room = min(MOST_ROWS, int(0.9 * shutil.disk_usage(bench.cluster.data).free / ROW_BYTES))
    most = max(10, room // len(rows))
    for copies in (range(most // 10), range(most // 10, most)):
        _fill(bench, copies, len(rows))
        build = seconds(lambda: create_index(bench, "cosine"))
        start = time.perf_counter()
        cold = seconds(bench.statement(top_ten("cosine", 0), "required"))
        held = -1
        while (now := db.value("SELECT short_code_bytes FROM pgexact_resident")) != held or not now:
            held, short = now, time.perf_counter() - start
            time.sleep(1)
            if short > 120:
                break
        one, many = (clients.searches(bench, "-c pgexact.offload=required", n, 50) for n in (1, 32))
        [(memory, survived, size)] = db.run("""SELECT pg_size_pretty(bytes), short_codes_survived,
            pg_size_pretty(pg_relation_size(index)) FROM pgexact_resident""")
        start = time.perf_counter()
        with_index = db.run(top_ten("cosine", 1))
        db.run(f"BEGIN; SET LOCAL max_parallel_workers_per_gather = 64; {NO_INDEX}")
        assert db.run(top_ten("cosine", 1)) == with_index
        plain = time.perf_counter() - start
        db.run("COMMIT; DROP INDEX exact")
        cells = duration(build), size, duration(cold), duration(short), memory, duration(one.mean)
        rest = duration(one.p99), f"{many.rate:,.0f}/s", f"{survived or 1:.3%}", duration(plain)
        row(f"{copies.stop * len(rows):,} × {DIMS}", *cells, *rest)
    db.run("DROP TABLE items")


def shards(bench: Bench) -> None:
    if not has_postgres_fdw(bench.db):
        print("skipped: postgres_fdw is not installed")
        return
    heading("Shards over postgres_fdw", "rows in each", "searched in", "one", "four", "in turn")
    rows, queries = _real_or_synthetic(bench, 768)
    db, bench.loaded = bench.db, ""
    load_queries(bench, queries)
    data.create_table(db, "source", rows, "vector")
    tables = [f"shard{i}" for i in range(4)]
    for i, table in enumerate(tables):
        db.run(f"""CREATE UNLOGGED TABLE {table} AS SELECT * FROM source WHERE id % 4 = {i};
                   CREATE INDEX ON {table} USING exact (e vector_cosine_ops); ANALYZE {table}""")
    shard(db, "sharded", tables, "vector")
    one, four = (top_ten("cosine", 0).replace("items", name) for name in ("sharded_0", "sharded"))
    in_turn = f"SET LOCAL pgexact.enable_scan_node = off; {four}"
    for place, offload in (("the backend", "off"), ("the worker", "required")):
        db.run(f"ALTER DATABASE postgres SET pgexact.offload = {offload}")
        db.run("SELECT postgres_fdw_disconnect_all()")
        times = race([bench.statement(sql) for sql in (one, four, in_turn)], 3)
        row(f"{len(rows) // 4:,} × {rows.shape[1]}", place, *map(duration, times))
    db.run(f"""ALTER DATABASE postgres RESET pgexact.offload;
               DROP EXTENSION postgres_fdw CASCADE; DROP TABLE sharded, {", ".join(tables)}""")
