"""The functions on matrices, and those on one vector, beside their floors and peers."""

import functools
from collections.abc import Callable

import numpy as np

from bench.common import Bench, duration, heading, race, row
from harness import data
from harness.data import Matrix

# The rows of the two arguments, and their dimensions.
SHAPES = [(1, 100, 128), (1, 20_000, 768), (100, 1000, 384), (2000, 2000, 768), (20_000, 50, 64)]
COLUMN_ROWS = 50_000
K = 10


def _cosines(a: Matrix, m: Matrix) -> Matrix:
    a, m = (one / np.linalg.norm(one, axis=1, keepdims=True) for one in (a, m))
    return np.dot(a, m.T)  # type: ignore[no-any-return]


def _distances(a: Matrix, m: Matrix) -> Matrix:
    """By the expanded square, which is quicker than pgexact's sum and loses near rows' digits."""
    squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", m, m) - 2 * a @ m.T
    return np.sqrt(np.maximum(squares, 0))  # type: ignore[no-any-return]


# Each function's SQL on the columns a, m and transposed, and its peer.
BATCHES: dict[str, tuple[str, Callable[[Matrix, Matrix], object]]] = {
    "batch_dot_product": ("cardinality(batch_dot_product(a, m))", lambda a, m: a @ m.T),
    "batch_cosine_similarity": ("cardinality(batch_cosine_similarity(a, m))", _cosines),
    "batch_distance": ("cardinality(batch_distance(a, m))", _distances),
    "batch_knn": (
        f"(SELECT count(*) FROM batch_knn(a, m, {K}))",
        lambda a, m: _distances(a, m).argpartition(K),
    ),
    "matmul": ("cardinality(matmul(a, transposed))", lambda a, m: a @ m.T),
}


def batches(bench: Bench) -> None:
    """NumPy has float64, as pgexact does, and its arguments are in memory already."""
    db, random = bench.db, np.random.default_rng(0)
    modes = "off", "required", "auto"
    columns = "reading", "NumPy", "no worker", "worker", "auto", "auto / floor", "auto / best"
    heading("Functions on stored matrices", "rows × rows × dimensions", "function", *columns)
    for left, right, dims in SHAPES:
        a, m = (random.standard_normal((rows, dims), dtype="f4") for rows in (left, right))
        for table, matrix in {"lefts": a, "rights": m, "turned": m.T}.items():
            data.create_table(db, table, matrix[None], storage="EXTERNAL")
        source = "FROM lefts l (i, a), rights r (j, m), turned t (k, transposed)"
        read = bench.statement(f"SELECT cardinality(a), cardinality(m) {source}")
        for name, (sql, peer) in BATCHES.items():
            calls = (bench.statement(f"SELECT {sql} {source}", mode) for mode in modes)
            reading, *times = race([read, *calls], 1)
            [theirs] = race([functools.partial(peer, a.astype("f8"), m.astype("f8"))], 0.3)
            ratios = times[2] / (reading + theirs), times[2] / min(times[:2])
            cells = *map(duration, [reading, theirs, *times]), *(f"{r:.2f}" for r in ratios)
            row(f"{left:,} × {right:,} × {dims}", f"`{name}`", *cells)
    db.run("DROP TABLE lefts, rights, turned; RESET pgexact.offload")


# On the column e: pgexact's SQL for arrays, and the nearest that pgvector has.
ARITHMETIC = {
    "l2_norm": ("count(l2_norm(e))", "count(vector_norm(e))"),
    "l2_normalize": ("count(l2_normalize(e))", "count(l2_normalize(e))"),
    "scale": ("count(scale(e, 2))", "count(l2_normalize(e))"),
    "sum": ("sum(e) IS NULL", "sum(e) IS NULL"),
    "avg": ("avg(e) IS NULL", "avg(e) IS NULL"),
    "weighted_avg": ("weighted_avg(e, id) IS NULL", "avg(e) IS NULL"),
}


def arithmetic(bench: Bench) -> None:
    columns = "dimensions", "type", "function", "reading", "pgexact", "pgvector's vector", "ratio"
    heading(f"Arithmetic on {COLUMN_ROWS:,} stored rows", *columns)
    for dims in (8, 384, 1536):
        vectors = np.random.default_rng(0).standard_normal((COLUMN_ROWS, dims), dtype="f4")
        data.create_table(bench.db, "theirs", vectors, "vector")
        for sql_type in ("real[]", "float8[]"):
            data.create_table(bench.db, "ours", vectors, sql_type, "EXTERNAL")
            bench.db.run("VACUUM ANALYZE ours, theirs")
            [reading] = race([bench.statement("SELECT count(cardinality(e)) FROM ours")], 0.2)
            for name, pair in ARITHMETIC.items():
                both = zip(pair, ("ours", "theirs"), strict=True)
                times = race([bench.statement(f"SELECT {sql} FROM {t}") for sql, t in both], 0.4)
                cells = *map(duration, [reading, *times]), f"{times[0] / times[1]:.2f}"
                row(f"{dims:,}", f"`{sql_type}`", f"`{name}`", *cells)
    bench.db.run("DROP TABLE ours, theirs; RESET pgexact.offload")
