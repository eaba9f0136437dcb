"""Each framework's own filtered search, on an exact index and on HNSW with its defaults."""

import itertools
import statistics
import warnings
from contextlib import closing

from bench import sets
from bench.common import Bench, duration, heading, optional_module, row, seconds
from bench.index import load
from harness.frameworks import FRAMEWORKS, Framework, Vector

ROWS, TENANTS, QUERIES = 50_000, 100, 200


def _search_all(framework: Framework, queries: list[Vector]) -> tuple[float, list[list[int]]]:
    """The median seconds of a second round, and the rows."""
    found: list[list[int]] = []

    def search(number: int) -> None:
        found.append(framework.search(queries[number], "tenant", f"t{number % TENANTS}"))

    numbers = itertools.cycle(range(len(queries)))
    times = [seconds(lambda: search(next(numbers))) for _ in range(2 * len(queries))]
    return statistics.median(times[len(queries) :]), found[len(queries) :]


def filtered_searches(bench: Bench) -> None:
    db = bench.db
    whole = (
        sets.from_files(bench.rows_file, *bench.query_files)
        if bench.rows_file
        else sets.synthetic(ROWS)
    )
    vectors = sets.VectorSet(whole.name, whole.rows[:ROWS], whole.queries)
    load(bench, vectors, indexed=False)
    queries = vectors.queries[:QUERIES].tolist()
    metadata = (
        f"jsonb_build_object('tenant', 't' || id % {TENANTS}, 'year', 2000 + id % 25, 'source', id)"
    )
    title = f"One tenant of {TENANTS}, in the first {len(vectors.rows):,} rows of {vectors.name}"
    heading(title, "framework", "no index", "pgexact", "HNSW", "HNSW's recall")
    warnings.filterwarnings("ignore", "Query does not have a covering index")
    db.run("SET maintenance_work_mem = '4GB'")
    for kind in FRAMEWORKS:
        if not optional_module(kind.module):
            continue
        with closing(kind(bench.cluster.folder, "postgres", vectors.rows.shape[1])) as framework:
            framework.add(queries[:1], [{}])
            columns, values = kind.copy
            db.run(f"""TRUNCATE {kind.table}; DROP INDEX IF EXISTS mem0_hnsw_idx;
                       INSERT INTO {kind.table} ({columns}) SELECT {values}
                       FROM (SELECT id AS n, e, {metadata} AS m FROM items) s""")
            db.run(f"VACUUM ANALYZE {kind.table}")
            plain, expected = _search_all(framework, queries)
            db.run(f"CREATE INDEX ours ON {kind.table} USING exact ({kind.columns}); CHECKPOINT")
            ours, found = _search_all(framework, queries)
            if [set(rows) for rows in found] != [set(rows) for rows in expected]:
                print(f"{kind.__name__}: some rows differ, which only equal distances allow")
            hnsw = ["skipped"] * 2
            if bench.with_hnsw:
                schema, _, _ = kind.table.rpartition(".")
                db.run(f"DROP INDEX {schema or 'public'}.ours")
                db.run(f"CREATE INDEX ON {kind.table} USING hnsw ({kind.columns.split(',')[0]})")
                theirs, found = _search_all(framework, queries)
                hits = sum(len({*a} & {*b}) for a, b in zip(found, expected, strict=True))
                hnsw = [duration(theirs), f"{hits / (10 * QUERIES):.2f}"]
            row(kind.__name__, duration(plain), duration(ours), *hnsw)
            db.run(f"DROP TABLE {kind.table}")
