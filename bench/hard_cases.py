"""Searches where the index has little to offer, or no worker to help it."""

import os

import numpy as np

from bench import sets
from bench.common import Bench, duration, heading, race, row
from bench.index import NO_INDEX, create_index, load, load_queries, top_ten
from bench.sets import VectorSet
from harness import data

CORES = len(os.sched_getaffinity(0))
PARTITIONS = 2000


def _without_bounds(dims: int) -> list[VectorSet]:
    random = np.random.default_rng(0)
    rows = random.standard_normal((200_000 * 128 // dims, dims), dtype="f4")
    swamped = rows.copy()
    swamped[:, 0] = random.choice([-1e5, 1e5], len(rows))
    return [
        VectorSet("one dimension swamps the others", swamped[1:], swamped[:1], "l2"),
        VectorSet(
            "all rows are as far", rows / np.linalg.norm(rows, axis=1)[:, None], 0 * rows[:1], "l2"
        ),
        VectorSet("all rows are equal", np.tile(rows[0], (len(rows), 1)), rows[1:2], "l2"),
    ]


def useless_bounds(bench: Bench) -> None:
    heading("Where bounds rule nothing out", "rows", "no index", "backend", "worker")
    sql = top_ten("l2", 0)
    for dims in (128, 384, 768):
        for vectors in _without_bounds(dims):
            load(bench, vectors, indexed=True)
            plain, *others = race(
                [bench.statement(f"{NO_INDEX}; {sql}")]
                + [bench.statement(sql, offload) for offload in ("off", "required")]
            )
            row(f"{dims}: {vectors.name}", duration(plain), *(f"{t / plain:.2f}×" for t in others))


def small_partitions(bench: Bench) -> None:
    heading(
        f"{PARTITIONS:,} partitions", "rows in each", "statement", "no index", "a b-tree", "exact"
    )
    bench.loaded = ""
    for each, dims in ((10, 128), (100, 128), (50, 768)):
        vectors = sets.synthetic(each * PARTITIONS, dims)
        data.create_table(bench.db, "source", vectors.rows, "vector")
        load_queries(bench, vectors.queries)
        tables = ("plain", "keyed", "indexed")
        for table in tables:
            bench.db.run(f"CREATE TABLE {table} (LIKE source) PARTITION BY RANGE (id)")
            if table == "keyed":
                bench.db.run("CREATE INDEX ON keyed (id)")
            if table == "indexed":
                bench.db.run("CREATE INDEX ON indexed USING exact (e vector_cosine_ops)")
            for i in range(PARTITIONS):
                bench.db.run(f"""CREATE TABLE {table}_{i} PARTITION OF {table}
                                 FOR VALUES FROM ({i * each}) TO ({(i + 1) * each})""")
            bench.db.run(f"INSERT INTO {table} TABLE source")
            bench.db.run(f"VACUUM ANALYZE {table}")
            bench.db.run(f"PREPARE {table} AS {top_ten('cosine', 0).replace('items', table)}")
        for kind, statement in (
            ("planned each time", top_ten("cosine", 0)),
            ("prepared", "EXECUTE items"),
        ):
            times = race([bench.statement(statement.replace("items", t), "auto") for t in tables])
            row(f"{each} × {dims}", kind, *map(duration, times))
        for table in tables:
            bench.db.run(f"DEALLOCATE {table}; DROP TABLE {table}")


def parallel_passes(bench: Bench) -> None:
    counts = sorted({0, 1, min(2, CORES - 1), min(4, CORES - 1), min(8, CORES - 1), CORES - 1})
    heading("A top 10 with no worker, by parallel workers allowed", "rows", *map(str, counts))
    whole = sets.synthetic(400_000)
    if bench.rows_file:
        whole = VectorSet("", np.load(bench.rows_file), np.load(bench.query_files[0]))
    for count in (len(whole.rows) // 10, len(whole.rows)):
        load(bench, VectorSet("", whole.rows[:count], whole.queries), indexed=False)
        create_index(bench, "cosine")
        sql = top_ten("cosine", 0)
        allow = "SET LOCAL max_parallel_workers_per_gather ="
        times = race([bench.statement(f"{allow} {workers}; {sql}") for workers in counts])
        row(f"{count:,} × {whole.rows.shape[1]}", *map(duration, times))
