"""A table with a column of each type that a filter column may have.

Each list of values has those that are equal without being alike, the ends of the type's range, and
times at which the clocks change.
"""

from harness import data
from reference import gaussian

ROWS = 3000
CLOCK_CHANGES = ["2026-03-29 02:30", "2026-03-29 03:00", "2026-10-25 02:30", "2018-11-04 00:00"]
TIMES = [*CLOCK_CHANGES, "2026-03-29", "2026-10-25", "1999-12-31 23:59", "infinity", "-infinity"]
WHOLE = ["0", "1", "2", "-1", "7", "32767", "-32768"]
FLOATS = [
    "0",
    "-0",
    "0.1",
    "1",
    "-2.5",
    "NaN",
    "Infinity",
    "-Infinity",
    "1e-30",
    "0.1234567",
    "-0.7654321",
]
WORDS = ["", "a", "A", "a ", "ab", "é", "postgres"]
VALUES = {
    "smallint": WHOLE,
    "integer": WHOLE,
    "positive": ["1", "2", "7"],
    "bigint": [*WHOLE, *(str(n - 2**63) for n in range(4)), str(2**63 - 1)],
    "real": FLOATS,
    "float8": FLOATS,
    "numeric": ["0", "0.00", "1", "1.0", "10", "1e1", "-0.5", "NaN", "Infinity"],
    "boolean": ["true", "false"],
    "date": [*TIMES, "2026-10-26", "4000-01-01 BC"],
    "timestamp": TIMES,
    "timestamptz": [*TIMES, "2026-10-25 00:45+00", "2026-10-25 01:15+00"],
    "text": WORDS,
    "varchar": WORDS,
    "name": WORDS,
    "uuid": [f"00000000-0000-0000-0000-00000000000{n}" for n in range(4)],
    "mood": ["sad", "ok", "happy"],
}
INTEGERS = ["smallint", "integer", "bigint", "numeric"]
DATES = ["date", "timestamp", "timestamptz"]
# Each column's type, and the types that it is compared with.
SCALARS = {
    "i2": ("smallint", INTEGERS),
    "i4": ("positive", INTEGERS),
    "i8": ("bigint", INTEGERS),
    "f4": ("real", ["real", "float8", "integer"]),
    "f8": ("float8", ["real", "float8", "numeric"]),
    "n": ("numeric", ["numeric", "integer"]),
    "flag": ("boolean", ["boolean"]),
    "day": ("date", DATES),
    "clock": ("timestamp", DATES),
    "at": ("timestamptz", DATES),
    "word": ("text", ["text", "varchar", "name"]),
    "short": ("varchar", ["text", "varchar"]),
    "token": ("uuid", ["uuid"]),
    "feeling": ("mood", ["mood"]),
}
ARRAYS = {"tags": "text", "numbers": "integer", "weights": "float8", "amounts": "numeric"}
INDEXES = {
    "l2": "(e array_l2_ops, i2, i4, i8, f4, f8, n, flag, tags)",
    "cosine": "(day, clock, at, e array_cosine_ops, numbers, (lower(word))) INCLUDE (feeling, id)",
    "ip": "(e array_ip_ops) INCLUDE (word, short, token, feeling, weights, amounts, tags)",
}


def _picked(sql_type, salt):
    """One of the type's values or NULL, by the row's id."""
    values = VALUES[sql_type]
    listed = ", ".join(f"'{value}'" for value in values)
    place = f"1 + abs(hashint4(id * 31 + {salt})) % {len(values) + 1}"
    return f"(ARRAY[{listed}]::{sql_type}[])[{place}]"


def assignments(salt):
    scalars = {name: _picked(of[0], salt + i) for i, (name, of) in enumerate(SCALARS.items())}
    arrays = {
        name: f"(ARRAY[{_picked(of, salt + 20)}, {_picked(of, salt + 21)}])[1:nullif(id % 4, 3)]"
        for name, of in ARRAYS.items()
    }
    return scalars | arrays


def create_typed_table(db, dims):
    data.create_table(db, "bare", gaussian(ROWS, dims).round())
    columns = ", ".join(f"{value} AS {name}" for name, value in assignments(0).items())
    db.run(f"""CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
               CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
               CREATE TABLE typed WITH (fillfactor = 80) AS
                 SELECT id, CASE WHEN id % 500 <> 7 THEN e END AS e, id / 10 AS document,
                   id % 300 AS owner, jsonb_build_object('k', id % 40) AS metadata, {columns}
                 FROM bare;
               CREATE TABLE access AS SELECT id * 7 % 300 AS document, id % 60 AS reader,
                   {_picked("text", 3)} AS word FROM bare WHERE id < 900;
               CREATE INDEX ON typed (owner); CREATE INDEX ON typed (document);
               CREATE INDEX ON typed USING gin (metadata);
               CREATE INDEX ON typed USING brin (id) WITH (pages_per_range = 2);
               CREATE INDEX ON typed USING gist (point(owner, document));
               CREATE INDEX ON access (reader)""")
    for metric, definition in INDEXES.items():
        db.run(f"CREATE INDEX typed_{metric} ON typed USING exact {definition}")
    # Updates within a page leave chains, whose first TID is the one that every index has.
    db.run("UPDATE typed SET owner = owner WHERE id % 7 = 0; ANALYZE typed, access")
    # Under this collation unlike strings are equal, if the server has ICU.
    has_icu = db.value("SELECT count(*) > 1 FROM pg_collation WHERE collprovider = 'i'")
    rules = "provider = icu, locale = 'und-u-ks-level1', deterministic = false"
    db.run(f"CREATE COLLATION loose ({rules if has_icu else 'locale = ' + repr('C')})")
