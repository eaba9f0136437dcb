"""The functions of one pair, over a stored column."""

import numpy as np

from bench.common import Bench, duration, heading, race, row
from harness import data
from harness.database import literal

ROWS = 50_000


def pair_functions(bench: Bench) -> None:
    heading(f"One pair, {ROWS:,} rows", "dimensions", "storage", "", "pgexact", "pgvector", "ratio")
    for dims, storage in [
        (128, "PLAIN"),
        *((d, s) for s in ("EXTERNAL", "PLAIN") for d in (768, 1536)),
    ]:
        vectors = np.random.default_rng(0).standard_normal((ROWS + 1, dims), dtype="f4")
        data.create_table(bench.db, "ours", vectors[1:], "real[]", storage)
        data.create_table(bench.db, "theirs", vectors[1:], "vector", storage)
        bench.db.run("VACUUM ANALYZE ours, theirs")
        query = literal(vectors[0])[1:-1]
        for operator in ("<->", "<=>", "<#>", "<+>"):
            ours, theirs = race(
                [
                    bench.statement(f"SELECT sum(e {operator} '{{{query}}}') FROM ours"),
                    bench.statement(f"SELECT sum(e {operator} '[{query}]') FROM theirs"),
                ],
                0.7,
            )
            times = duration(ours), duration(theirs), f"{ours / theirs:.2f}"
            row(dims, storage.lower(), f"`{operator}`", *times)
    bench.db.run("DROP TABLE ours, theirs")
