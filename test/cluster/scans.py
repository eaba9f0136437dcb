"""Compares the scan node, and a plain index scan, with the sequential scan."""

from harness import data
from harness.database import literal
from reference import gaussian

OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>", "l1": "<+>"}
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


def plan_nodes(db, sql, name="Exact Scan", options="ANALYZE"):
    """The plan's custom nodes of that name."""

    def walk(node):
        yield from [node] if node.get("Custom Plan Provider") == name else []
        for child in node.get("Plans", []):
            yield from walk(child)

    return list(walk(db.value(f"EXPLAIN ({options}, FORMAT JSON) {sql}")[0]["Plan"]))


def every_way(db, sql, *parameters):
    """The rows of the sequential scan, then those of a plain index scan and of the scan node."""
    db.run(FORCE_TABLE)
    assert not uses_index(db, sql, *parameters)
    results = [db.run(sql, *parameters)]
    for node in (False, True):
        db.run(f"{FORCE_INDEX}; SET pgexact.enable_scan_node = {node}")
        plan = "".join(db.column(f"EXPLAIN {sql}", *parameters))
        assert "Order By:" in plan and ("Exact Scan" in plan) == node
        results.append(db.run(sql, *parameters))
    return results


def _comparable(distances):
    """As PostgreSQL compares them: NaN equals NaN, and -0 equals 0."""
    return tuple("NaN" if value != value else value for value in distances)


def assert_same_order(found, expected):
    """For rows of a unique key, then distances. Equal distances may swap."""
    found, expected = (
        [(row[0], _comparable(row[1:])) for row in rows] for rows in (found, expected)
    )
    assert [distance for _, distance in found] == [distance for _, distance in expected]
    assert len({key for key, _ in found}) == len(found)
    if found:
        cut = {found[0][1], found[-1][1]}  # OFFSET and LIMIT may split a tie either way
        assert {r for r in found if r[1] not in cut} == {r for r in expected if r[1] not in cut}


def assert_same_rows(db, sql, *parameters):
    expected, *others = every_way(db, sql, *parameters)
    for found in others:
        assert_same_order(found, expected)
    return [row[0] for row in found]


def assert_nearest(db, distance, rest="LIMIT 10", table="t"):
    return assert_same_rows(db, f"SELECT id, {distance} FROM {table} ORDER BY 2 {rest}")


def assert_verified(db, index):
    verdicts = db.run(f"SELECT status, detail FROM pgexact_verify('{index}')")
    assert [status for status, _ in verdicts[:2]] == ["ok", "ok"], verdicts
    assert verdicts[2][0] != "failed", verdicts


def build_in_parallel(db, table, statement, cluster=None):
    """Runs a statement that builds an index, and asserts that workers took part."""
    db.run(f"ALTER TABLE {table} SET (parallel_workers = 2); SET log_min_messages = debug1")
    log = (cluster or db.cluster).log
    start = log.stat().st_size
    try:
        db.run(statement)
    finally:
        db.run(f"RESET log_min_messages; ALTER TABLE {table} RESET (parallel_workers)")
    assert b"with 2 parallel workers" in log.read_bytes()[start:]
