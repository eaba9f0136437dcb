"""Late interaction: `maxsim` beside reading the documents, and its index beside no index."""

import numpy as np

from bench.applications import compare
from bench.common import Bench, duration, heading, race, row, seconds
from harness import data
from harness.data import Matrix

SCORE = "maxsim((SELECT e[:][:] FROM queries WHERE id = {}), e)"  # detoasted, like a parameter
QUERIES = 20


def _matrices(bench: Bench) -> tuple[str, Matrix, Matrix]:
    """From files with three axes, if those were given. Noise is the hardest case for a bound."""
    if bench.rows_file is not None and (rows := np.load(bench.rows_file, "r")).ndim == 3:
        return bench.rows_file.stem, rows, np.load(bench.query_files[0])[:QUERIES]
    random = np.random.default_rng(0)
    shapes = (10_000, 64, 128), (QUERIES, 32, 128)
    documents, queries = (random.standard_normal(shape, "f4") for shape in shapes)
    return "noise", documents, queries


def late_interaction(bench: Bench) -> None:
    name, documents, queries = _matrices(bench)
    db, bench.loaded = bench.db, ""
    data.create_table(db, "items", documents, storage="EXTERNAL")
    data.create_table(db, "queries", queries, storage="EXTERNAL")
    db.run("VACUUM ANALYZE items, queries")
    title = f"{name}, {' × '.join(f'{n:,}' for n in documents.shape)}, {queries.shape[1]} a query"
    sums = (f"SELECT sum({each}) FROM items WHERE id < 3000" for each in ("e[1][1]", SCORE))
    read, scored = race([bench.statement(sql.format(0), "auto") for sql in sums], 1)
    heading(f"3,000 documents of {title}", "reading them", "`maxsim`", "ratio")
    row(duration(read), duration(scored), f"{scored / read:.2f}")

    built = seconds(lambda: db.run("CREATE INDEX exact ON items USING exact (e array_maxsim_ops)"))
    db.run("SELECT pgexact_prewarm('exact'), pgexact_stats_reset()")
    heading(f"Documents of {title}", "", "pgexact", "no index")
    search = f"SELECT id FROM items ORDER BY {SCORE.format('$1')} DESC LIMIT 10"
    compare(bench, "top 10", search, QUERIES)
    verified = db.value("""SELECT rows_verified / (local_calls + offloaded_calls)
                           FROM pgexact_stats WHERE operation = 'index_scan'""")
    print(f"\nA search verified {verified} documents. The index was built in {duration(built)}.")
    db.run("RESET ALL; DROP TABLE items")
