"""Compares an index scan with the sequential scan."""

from harness import data
from harness.pq import literal
from reference import gaussian

OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>"}
FORCE_INDEX = "SET enable_indexscan = on; SET enable_seqscan = off; SET enable_sort = off"
FORCE_TABLE = "SET enable_indexscan = off; SET enable_seqscan = on; SET enable_sort = on"


def vector_text(vector, sql_type="real[]"):
    text = literal(vector)
    return f"'{text}'" if sql_type.endswith("[]") else f"'[{text[1:-1]}]'"


def create_index(db, metric="l2", sql_type="real[]", table="t", options=""):
    family = "array" if sql_type.endswith("[]") else sql_type
    name = f"{table}_{metric}"
    db.run(f"CREATE INDEX {name} ON {table} USING exact (e {family}_{metric}_ops) {options}")


def indexed_table(db, rows=2000, dims=24, metric="l2", table="t"):
    """Makes the table, and returns its distance from a fixed query as SQL."""
    data.create_table(db, table, gaussian(rows, dims))
    create_index(db, metric, table=table)
    return f"e {OPERATORS[metric]} {vector_text(gaussian(1, dims, 99)[0])}"


def uses_index(db, sql, *parameters):
    return any("Order By:" in line for line in db.column(f"EXPLAIN {sql}", *parameters))


def both_ways(db, sql, *parameters):
    db.run(FORCE_TABLE)
    assert not uses_index(db, sql, *parameters)
    expected = db.run(sql, *parameters)
    db.run(FORCE_INDEX)
    assert uses_index(db, sql, *parameters)
    return db.run(sql, *parameters), expected


def _comparable(distances):
    """As PostgreSQL compares them: NaN equals NaN, and -0 equals 0."""
    return tuple("NaN" if value != value else value for value in distances)


def assert_same_rows(db, sql, *parameters):
    """For a query that returns a unique key, then distances. Equal distances may swap."""
    found, expected = both_ways(db, sql, *parameters)
    found, expected = (
        [(row[0], _comparable(row[1:])) for row in rows] for rows in (found, expected)
    )
    assert [distance for _, distance in found] == [distance for _, distance in expected]
    assert len({key for key, _ in found}) == len(found)
    if found:
        cut = {found[0][1], found[-1][1]}  # OFFSET and LIMIT may split a tie either way
        assert {r for r in found if r[1] not in cut} == {r for r in expected if r[1] not in cut}
    return [key for key, _ in found]


def assert_nearest(db, distance, rest="LIMIT 10", table="t"):
    return assert_same_rows(db, f"SELECT id, {distance} FROM {table} ORDER BY 2 {rest}")
