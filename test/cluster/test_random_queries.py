"""Made-up queries give the same rows with the indexes as without them."""

import os

import numpy as np
import pytest

from harness import data
from queries import DIMS, Queries
from scans import OPERATORS, create_index

COUNT = int(os.environ.get("PGEXACT_QUERIES", 100))
NO_INDEX = "SET enable_indexscan = off; SET enable_seqscan = on; SET enable_sort = on"


@pytest.fixture(params=["backend", "cpu"])
def place(request):
    return request.param


@pytest.fixture
def tables(db):
    """Small whole numbers, so that distances often tie, among NULL and zero vectors."""
    for table, rows in {"t": 900, "q": 30}.items():
        vectors = np.random.default_rng(rows).integers(-3, 4, (rows, DIMS)).astype("f4")
        vectors[11::400] = 0
        data.create_table(db, table, vectors)
        db.run(f"""ALTER TABLE {table} ADD g integer; UPDATE {table} SET g = nullif(id % 11, 10);
                   UPDATE {table} SET e = NULL WHERE id % 400 = 12""")
    db.run("""CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
              CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (300);
              CREATE TABLE high (g integer, dropped text, e real[], id integer);
              ALTER TABLE high DROP dropped; ALTER TABLE parted ATTACH PARTITION high DEFAULT;
              INSERT INTO parted TABLE t;
              CREATE TABLE parent AS SELECT * FROM t WHERE id % 2 = 0;
              CREATE TABLE child (more text) INHERITS (parent);
              INSERT INTO child SELECT * FROM t WHERE id % 2 = 1;
              CREATE VIEW plain_view AS SELECT * FROM t WHERE id <> 5;
              CREATE VIEW halves AS TABLE low UNION ALL SELECT id, e, g FROM high""")
    for table in ("t", "parted", "parent", "child"):
        db.run(f"CREATE INDEX ON {table} (id); CREATE INDEX ON {table} (g)")
        for metric in OPERATORS:
            create_index(db, metric, table=table)
    db.run("""ANALYZE t, q, parted; SET jit = off;
              SET min_parallel_table_scan_size = 0; SET parallel_tuple_cost = 0""")
    return db


def outcome(db, settings, sql):
    """Whether the plan has an exact index, and the rows in some order. Changes are undone."""
    db.run(f"BEGIN; {settings}")
    plan = "\n".join(db.column(f"EXPLAIN {sql}"))
    rows = sorted(str(row).replace("-0.0", "0.0") for row in db.run(sql))
    db.run("ROLLBACK")
    return "Exact Scan" in plan or "Order By:" in plan, rows


def test_any_query(tables, place):
    indexed = 0
    for number in range(COUNT):
        queries = Queries(f"{place} {number}")
        sql, settings = queries.query(), queries.settings()
        print(f"{settings};\n{sql};\n")
        used, found = outcome(tables, settings, sql)
        if used:
            assert outcome(tables, NO_INDEX, sql) == (False, found)
            indexed += 1
    assert indexed > COUNT / 2


def test_cursors_go_both_ways(tables, place):
    moves = ["FETCH 4", "FETCH BACKWARD 2", "FETCH 90", "FETCH ABSOLUTE 3", "FETCH LAST"]
    for number in range(COUNT // 5):
        queries = Queries(f"{place} {number}")
        value, direction, _ = queries.measure("t")
        sql = f"SELECT id FROM t WHERE {queries.filters('t')} ORDER BY {value} {direction}, id"
        results = []
        for settings in (f"{queries.settings()}; SET pgexact.enable_scan_node = on", NO_INDEX):
            tables.run(f"BEGIN; {settings}; DECLARE c SCROLL CURSOR FOR {sql}")
            results.append([tables.run(f"{move} c") for move in moves])
            tables.run("ROLLBACK")
        assert results[0] == results[1], sql
