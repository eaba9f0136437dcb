"""A thin layer over psycopg for the tests and benchmarks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.pq import ExecStatus
from psycopg.types.numeric import FloatLoader
from psycopg.types.string import TextLoader

_COPY_HEADER, _COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def literal(value: Any) -> str:
    """A parameter's text form. Lists and NumPy arrays become array literals."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return "{" + ",".join(map(literal, value)) + "}"
    return str(value)


class DatabaseError(Exception):
    """Its text has the message, detail and hint. `sqlstate` is empty if the server sent none."""

    def __init__(self, error: psycopg.Error) -> None:
        self.sqlstate = error.sqlstate or ""
        message = error.diag.message_primary or str(error)
        parts = self.sqlstate, message, error.diag.message_detail, error.diag.message_hint
        super().__init__(" ".join(filter(None, parts)))


@contextmanager
def _as_database_error() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise DatabaseError(error) from None


class Connection:
    """In autocommit mode, with no automatic prepared statements.

    Values of type numeric are returned as floats, and row values as text.
    """

    def __init__(self, socket_folder: Path, port: str, user: str, database: str) -> None:
        with _as_database_error():
            self._connection = psycopg.connect(
                host=str(socket_folder),
                hostaddr="",  # or PGHOSTADDR would lead to another server
                port=port,
                user=user,
                dbname=database,
                options="",  # ignores PGOPTIONS
                client_encoding="UTF8",
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.RawCursor,
            )
        self._connection.adapters.register_loader("numeric", FloatLoader)
        self._connection.adapters.register_loader("record", TextLoader)
        self.pid = self._connection.info.backend_pid

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """The rows of the last statement that returns rows.

        Parameters ($1, …) are sent as untyped text. With them there can be only one statement.
        """
        texts = [None if value is None else literal(value) for value in parameters]
        with _as_database_error():
            cursor, rows = self._connection.execute(sql, texts or None), []
            while True:
                if cursor.pgresult and cursor.pgresult.status == ExecStatus.TUPLES_OK:
                    rows = cursor.fetchall()
                if not cursor.nextset():
                    return rows

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.run(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        [(value,)] = self.run(sql, *parameters)
        return value

    def copy(self, table: str, chunks: Iterable[bytes]) -> None:
        """Loads rows in the binary COPY format. The chunks omit its header and trailer."""
        sql = f"COPY {table} FROM STDIN (FORMAT binary)"
        with _as_database_error(), self._connection.cursor().copy(sql) as copy:
            copy.write(_COPY_HEADER)
            for chunk in chunks:
                copy.write(chunk)
            copy.write(_COPY_TRAILER)
