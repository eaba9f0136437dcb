"""Copies a sample of a user's own table, for the benchmark's throwaway cluster."""

from pathlib import Path

import numpy as np
import psycopg
from psycopg import sql

from harness.data import Matrix

LEAST_ROWS = 100
_ROW_HEAD = 2 + 4 + 20  # in a binary COPY: the column count, the value's length, the array's header
_COPY_HEAD, _COPY_TAIL = 19, 2


def read_sample(database: str, table: str, column: str, count: int) -> Matrix:
    """Up to so many rows in random order, without NULLs and zero vectors. It only reads."""
    with psycopg.connect(database) as connection:
        connection.read_only = True
        [(name,)] = connection.execute("SELECT %s::regclass::text", [table])
        query = sql.SQL("""COPY (SELECT e::real[] FROM (
            SELECT {0} AS e FROM {1} WHERE {0} IS NOT NULL ORDER BY random() LIMIT {2}) AS sample
            ) TO STDOUT (FORMAT binary)""").format(sql.Identifier(column), sql.SQL(name), count)
        with connection.cursor().copy(query) as copy:
            copied = b"".join(copy)[_COPY_HEAD:-_COPY_TAIL]
    dims = int.from_bytes(copied[_ROW_HEAD - 8 : _ROW_HEAD - 4], "big")
    layout = np.dtype([("head", f"V{_ROW_HEAD}"), ("cells", ">f4", (dims, 2))])
    rows = np.frombuffer(copied, layout, len(copied) // layout.itemsize)
    if len(copied) % layout.itemsize or (rows["head"] != rows["head"][:1]).any():
        raise ValueError("its vectors differ in length, or have NULL elements")
    vectors: Matrix = rows["cells"][:, :, 1].astype("f4")
    vectors = vectors[vectors.any(axis=1)]
    if len(vectors) < LEAST_ROWS:
        raise ValueError(f"it has fewer than {LEAST_ROWS} vectors that are not zero")
    return vectors


def save_sample(vectors: Matrix, folder: Path) -> tuple[Path, Path]:
    """Holds some out as queries. Returns the files of the rows and of the queries."""
    held = min(1000, len(vectors) // 10)
    rows, queries = folder / "your table.npy", folder / "your rows.npy"
    np.save(rows, vectors[held:])
    np.save(queries, vectors[:held])
    return rows, queries
