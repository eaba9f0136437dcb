"""Vectors from data sets, and their loading into tables."""

import gzip
import itertools
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.database import Connection

Matrix = NDArray[Any]

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def fashion_mnist(folder: Path, part: str) -> tuple[Matrix, Matrix]:
    """The images and labels of "train" or "t10k". The data set is Zalando Research's."""

    def read(name: str, header_bytes: int) -> Matrix:
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 784).astype("f4"), read("labels-idx1", 8)


def _column(vectors: Matrix, sql_type: str) -> Matrix:
    """Each vector in the binary form of its SQL type. An array may hold a matrix instead."""
    count, *lengths = vectors.shape
    dims = lengths[-1]
    if sql_type in ("vector", "halfvec"):
        element = ">f4" if sql_type == "vector" else ">f2"
        column = np.zeros(count, [("header", ">i2", (2,)), ("values", element, (dims,))])
        column["header"], column["values"] = (dims, 0), vectors
        return column
    size, oid = {"real[]": (4, 700), "float8[]": (8, 701)}[sql_type]
    item = [("bytes", ">i4"), ("value", f">f{size}")]
    header = [len(lengths), 0, oid, *(n for length in lengths for n in (length, 1))]
    column = np.zeros(count, [("header", ">i4", (len(header),)), ("items", item, (*lengths,))])
    column["header"] = header
    column["items"]["bytes"], column["items"]["value"] = size, vectors
    return column


def _copy_rows(vectors: Matrix, sql_type: str, first_id: int) -> Iterator[bytes]:
    step = 1 + (1 << 22) // int(np.prod(vectors.shape[1:]))
    for start in range(0, len(vectors), step):
        column = _column(vectors[start : start + step], sql_type)
        layout = [("fields", ">i2"), ("id", ">i4", (2,)), ("bytes", ">i4"), ("e", column.dtype)]
        rows = np.zeros(len(column), layout)
        rows["fields"], rows["bytes"], rows["e"] = 2, column.itemsize, column
        rows["id"][:, 0] = 4
        rows["id"][:, 1] = first_id + start + np.arange(len(column))
        yield rows.tobytes()


def append(
    db: Connection, table: str, vectors: Matrix, sql_type: str = "real[]", first_id: int = 0
) -> None:
    db.copy(f"{table} (id, e)", _copy_rows(vectors, sql_type, first_id))


def create_table(
    db: Connection, table: str, vectors: Matrix, sql_type: str = "real[]", storage: str = ""
) -> None:
    """Makes (id, e), with ids counted from 0."""
    db.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (id integer, e {sql_type})")
    if storage:
        db.run(f"ALTER TABLE {table} ALTER e SET STORAGE {storage}")
    append(db, table, vectors, sql_type)


def create_table_of(db: Connection, table: str, sql_type: str, values: Iterator[bytes]) -> None:
    """The same, from values in the type's binary form."""
    db.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (id integer, e {sql_type})")
    rows = (struct.pack(">hiii", 2, 4, i, len(value)) + value for i, value in enumerate(values))
    db.copy(table, iter(lambda: b"".join(itertools.islice(rows, 10_000)), b""))


def bit_text(bits: Matrix) -> str:
    text: str = (bits.astype("u1") + ord("0")).tobytes().decode()
    return text
