"""A small PostgreSQL client for trusted local sockets, so that an offline host needs no driver."""

import json
import socket
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


def _number_array(text: bytes) -> Any:
    return json.loads(text.replace(b"{", b"[").replace(b"}", b"]").replace(b"NULL", b"null"))


# By type OID. Any other type stays text.
PARSERS: dict[int, Callable[[bytes], Any]] = {
    16: lambda text: text == b"t",
    114: json.loads,
    **dict.fromkeys([20, 21, 23, 26], int),
    **dict.fromkeys([700, 701, 1700], float),
    **dict.fromkeys([1007, 1016, 1021, 1022], _number_array),
}


def literal(value: Any) -> str:
    """A parameter's text form. Lists and NumPy arrays become array literals."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return "{" + ",".join(map(literal, value)) + "}"
    return str(value)


class DatabaseError(Exception):
    def __init__(self, message: str, sqlstate: str = "") -> None:
        super().__init__(f"{sqlstate} {message}".strip())
        self.sqlstate = sqlstate


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!i", len(body) + 4) + body


def _error(body: bytes) -> DatabaseError:
    fields = {field[:1]: field[1:] for field in body.decode().split("\0")}
    return DatabaseError(" ".join(fields[key] for key in "MDH" if key in fields), fields["C"])


def _column_parsers(body: bytes) -> list[Callable[[bytes], Any]]:
    parsers, offset = [], 2
    while offset < len(body):
        offset = body.index(0, offset) + 19  # past the name and six numbers
        parsers.append(PARSERS.get(struct.unpack_from("!I", body, offset - 12)[0], bytes.decode))
    return parsers


def _row(body: bytes, parsers: list[Callable[[bytes], Any]]) -> tuple[Any, ...]:
    values, offset = [], 2
    for parse in parsers:
        (size,) = struct.unpack_from("!i", body, offset)
        offset += 4 + max(size, 0)
        values.append(None if size < 0 else parse(body[offset - size : offset]))
    return tuple(values)


class Connection:
    def __init__(self, path: Path, user: str, database: str) -> None:
        self.pid = 0
        self._socket = socket.socket(socket.AF_UNIX)
        self._input = self._socket.makefile("rb")
        try:
            self._socket.connect(str(path))
            names = f"user\0{user}\0database\0{database}\0\0".encode()
            self._exchange(_message(b"", struct.pack("!hh", 3, 0) + names))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def run(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """The rows of the last query. With parameters ($1, …) there can be only one statement."""
        if not parameters:
            return self._exchange(_message(b"Q", sql.encode() + b"\0"))
        values = struct.pack("!h", len(parameters))
        for value in parameters:
            text = b"" if value is None else literal(value).encode()
            values += struct.pack("!i", -1 if value is None else len(text)) + text
        return self._exchange(
            _message(b"P", b"\0" + sql.encode() + bytes(3))
            + _message(b"B", bytes(4) + values + bytes(2))
            + _message(b"D", b"P\0")
            + _message(b"E", bytes(5))
            + _message(b"S")
        )

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.run(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        [(value,)] = self.run(sql, *parameters)
        return value

    def copy(self, table: str, chunks: Iterable[bytes]) -> None:
        """Loads rows in the binary COPY format, less its header and trailer."""
        self.run(f"COPY {table} FROM STDIN (FORMAT binary)")
        self._socket.sendall(_message(b"d", b"PGCOPY\n\xff\r\n\0" + bytes(8)))
        for chunk in chunks:
            self._socket.sendall(_message(b"d", chunk))
        self._exchange(_message(b"d", b"\xff\xff") + _message(b"c"))

    def _exchange(self, request: bytes) -> list[tuple[Any, ...]]:
        """Sends, then reads until the server waits for the client again."""
        self._socket.sendall(request)
        rows: list[tuple[Any, ...]] = []
        parsers: list[Callable[[bytes], Any]] = []
        error = None
        while len(header := self._input.read(5)) == 5:
            kind, size = struct.unpack("!ci", header)
            body = self._input.read(size - 4)
            if kind == b"D":
                rows.append(_row(body, parsers))
            elif kind == b"T":
                rows, parsers = [], _column_parsers(body)
            elif kind == b"K":
                (self.pid,) = struct.unpack_from("!i", body)
            elif kind == b"E":
                error = _error(body)
            elif kind in b"ZG":
                if error:
                    raise error
                return rows
        raise error or DatabaseError("the server closed the connection")
