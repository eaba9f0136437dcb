"""How long a small search takes while another session keeps the worker busy."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.common import Bench, duration, heading, row, seconds
from harness import data
from harness.database import Connection, DatabaseError

SECONDS = 4  # for each kind of work
SMALL = "SELECT id FROM small ORDER BY e <-> (SELECT e FROM small LIMIT 1) LIMIT 10"
NEAREST = "SELECT id FROM large ORDER BY e <-> {} LIMIT {}"
MAXSIM = "SELECT id FROM documents ORDER BY maxsim((SELECT e[:][:] FROM tokens), e) DESC LIMIT 1"
BATCHES = f"SELECT count(*) FROM (TABLE large LIMIT 256) q, LATERAL ({NEAREST.format('q.e', 10)}) n"
MANY = NEAREST.format("(SELECT e FROM large LIMIT 1)", 50_000)
RELOAD = "SELECT pgexact_evict('large_l2'), pgexact_prewarm('large_l2')"
HEAVY = {
    "nothing": "SELECT pg_sleep(0.1)",
    "`maxsim` of 4,000 tokens": MAXSIM,
    "the same, cancelled after 100 ms each": f"SET statement_timeout = 100; {MAXSIM}",
    "256 searches in a batch": BATCHES,
    "a top 50,000": f"SELECT count(*) FROM ({MANY}) n",
    "`knn_join`": "SELECT count(*) FROM knn_join('TABLE large', 'TABLE large OFFSET 0', 10)",
    "`kmeans`": "SELECT count(*) FROM kmeans('TABLE large', 1000)",
    "`graph_traverse`": "SELECT count(*) FROM graph_traverse('edges', 'SELECT 0')",
    "loading an index": RELOAD,
    "loading it and making its short codes": f"{RELOAD}; SELECT pg_sleep({SECONDS})",
}


def _load(db: Connection, rows: int) -> None:
    """The large table's rows vary along few axes, so that they get short codes."""
    random = np.random.default_rng(0)
    axes = random.standard_normal((24, 384), "f4")
    tables = {
        "small": random.standard_normal((40_000, 64), "f4"),
        "large": random.standard_normal((rows, len(axes)), "f4") @ axes,
        "documents": random.standard_normal((3000, 100, 128), "f4"),
        "tokens": random.standard_normal((1, 4000, 128), "f4"),
    }
    tables["documents"][0] *= 2  # a clear winner, so that a search spends its time in the pass
    for name, vectors in tables.items():
        data.create_table(db, name, vectors, storage="EXTERNAL")
    db.run(f"""
        CREATE TABLE edges AS SELECT abs(hashint4(i) % {rows}) AS source, i % {rows} AS target
          FROM generate_series(1, 10 * {rows}) i;
        CREATE INDEX small_l2 ON small USING exact (e array_l2_ops);
        CREATE INDEX large_l2 ON large USING exact (e array_l2_ops);
        CREATE INDEX documents_maxsim ON documents USING exact (e array_maxsim_ops);
        ANALYZE small, large, documents;
        SELECT pgexact_prewarm('small_l2'), pgexact_prewarm('documents_maxsim');
        {RELOAD}; SELECT pg_sleep(2)""")


def _times_beside(bench: Bench, sql: str) -> list[float]:
    """Those of small searches, 2 ms apart, while another session repeats the statement."""
    end = time.monotonic() + SECONDS

    def repeat(other: Connection) -> None:
        other.run("SET pgexact.offload = required; SET enable_seqscan = off")
        while time.monotonic() < end:
            try:
                other.run(sql)
            except DatabaseError as error:
                if error.sqlstate != "57014":
                    raise

    times = []
    with bench.cluster.connect() as other, ThreadPoolExecutor(1) as pool:
        heavy = pool.submit(repeat, other)
        while time.monotonic() < end:
            times.append(seconds(lambda: bench.db.run(SMALL)))
            time.sleep(0.002)
        bench.db.run("SELECT pg_cancel_backend($1)", other.pid)
        heavy.result()
    return times


def behind_heavy_work(bench: Bench) -> None:
    db, rows = bench.db, 200_000 if bench.device == "cpu" else 500_000
    _load(db, rows)
    db.run(f"SET pgexact.offload = required; SET enable_seqscan = off; {SMALL}")
    title = f"A top 10 of 40,000 × 64 beside work on {rows:,} × 384, or on 3,000 documents"
    heading(title, "beside", "median", "p99", "longest")
    for name, sql in HEAVY.items():
        row(name, *map(duration, np.percentile(_times_beside(bench, sql), [50, 99, 100])))
    db.run("RESET ALL; DROP TABLE small, large, documents, tokens, edges")
