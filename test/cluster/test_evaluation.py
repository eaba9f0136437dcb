"""The scan node evaluates a query's expressions on no row that PostgreSQL would keep from them,
and a volatile one at most once for each row."""

from collections import Counter

import pytest

from harness import data
from reference import gaussian, raises
from scans import FORCE_INDEX, FORCE_TABLE, plan_nodes, vector_text

DISTANCE = f"(e <-> {vector_text(gaussian(1, 6, 5)[0])})"


@pytest.fixture
def db(backend_db):
    """fail() raises an error. seen() is true for one row in `step`, and notes each that it sees."""
    data.create_table(backend_db, "t", gaussian(6000, 6))
    backend_db.run("""
        ALTER TABLE t ADD kind integer; UPDATE t SET kind = id % 10;
        CREATE INDEX ON t USING exact (e array_l2_ops, kind);
        CREATE TABLE kinds AS SELECT generate_series(0, 9) AS kind;
        CREATE TABLE asked AS SELECT id, e FROM t WHERE id BETWEEN 1 AND 3;
        CREATE UNLOGGED TABLE calls (id integer); ANALYZE; SET jit = off;
        CREATE FUNCTION fail(integer) RETURNS integer LANGUAGE plpgsql STABLE COST 1000
          AS 'BEGIN RAISE division_by_zero; END';
        CREATE FUNCTION seen(id integer, step integer) RETURNS boolean LANGUAGE plpgsql COST 0.001
          AS 'BEGIN INSERT INTO calls VALUES (id); RETURN id % step = 0; END'""")
    return backend_db


def same_rows(db, sql):
    """Returns the scan nodes that found them."""
    expected = db.run(f"{FORCE_TABLE}; {sql}")
    assert db.run(f"{FORCE_INDEX}; {sql}") == expected
    return plan_nodes(db, sql)


@pytest.mark.parametrize(
    ("way", "rest", "falls_back"),
    [
        ("index", f"WHERE seen(id, 2) ORDER BY floor({DISTANCE} / 9), id LIMIT 3000", True),
        (
            "index",
            f"""WHERE seen(id, 1) AND ({DISTANCE} * 1e6)::integer % 3 > 0
                ORDER BY floor({DISTANCE} / 9), id LIMIT 3000""",
            True,
        ),
        ("table", f"WHERE seen(id, 1) ORDER BY {DISTANCE} LIMIT (SELECT 5900)", True),
        ("index", f"WHERE seen(id, 2) ORDER BY {DISTANCE} + kind LIMIT 3000", False),
    ],
    ids=["rejected by it", "rejected later", "past a guessed limit", "blend"],
)
def test_volatile_filter_sees_each_row_once(db, way, rest, falls_back):
    db.run(f"SET work_mem = '64kB'; SET pgexact.debug_way = '{way}'")
    scans = same_rows(db, f"SELECT id FROM t {rest}")
    assert [scan["Finished Sequentially"] for scan in scans] == [1] * falls_back
    db.run(f"TRUNCATE calls; SELECT id FROM t {rest}")
    assert Counter(db.column("SELECT id FROM calls")) == Counter(range(6000))


def test_volatile_filter_of_a_joined_table_is_not_run_for_the_keys(db):
    db.run("SET enable_hashjoin = off; SET enable_mergejoin = off")
    rows = "SELECT id FROM t JOIN kinds k USING (kind) WHERE k.kind < 1"
    order = f"ORDER BY {DISTANCE} LIMIT 90"
    assert "Join Key" in same_rows(db, f"{rows} {order}")[0]
    assert "Join Key" not in same_rows(db, f"{rows} AND seen(k.kind, 1) {order}")[0]


@pytest.mark.parametrize(
    "where",
    [
        "kind >= 0 OR kind = (SELECT fail(1))",
        "kind < 0 AND kind = (SELECT fail(1)) OR kind > 4",
        "id + 0 < 0 AND (kind = (SELECT fail(1)) OR kind = (SELECT 1) OR kind = (SELECT 2))",
    ],
    ids=["or", "and", "costlier subquery"],
)
def test_operand_behind_another_condition_is_not_computed(db, where):
    assert same_rows(db, f"SELECT id FROM t WHERE {where} ORDER BY {DISTANCE} LIMIT 300")


def test_limit_behind_a_threshold_that_fails_only_when_verified_is_not_computed(db):
    """No bound can tell a row's distance from itself from a tiny one."""
    sql = """SELECT t.id FROM t WHERE (t.e <-> (SELECT e FROM asked WHERE id = 1)) * 1e9 = 1
             AND t.e <-> (SELECT e FROM asked WHERE id = 1) < fail((SELECT 1))"""
    [scan] = same_rows(db, sql)
    assert scan["Rows Verified"] > 0


def test_tables_own_conditions_come_before_a_joins(db):
    sql = """SELECT count(*) FROM asked a JOIN t ON t.e <-> a.e < 2 AND a.id / t.kind >= 0
             WHERE t.kind + 0 + 0 + 0 + 0 > 0"""
    assert same_rows(db, sql)


def test_condition_on_the_query_row_is_not_moved_before_another_join(db):
    db.run("DELETE FROM kinds WHERE kind = 0; ANALYZE kinds")
    sql = """SELECT t.id FROM (SELECT * FROM asked LIMIT 1) q, t JOIN kinds USING (kind)
             WHERE {} ORDER BY t.e <-> q.e LIMIT 900"""
    assert same_rows(db, sql.format("t.id <> q.id"))
    assert not plan_nodes(db, sql.format("q.id / t.kind < 9"), options="COSTS")


def test_joins_limit_is_not_computed_for_an_outer_row_with_no_partner(db):
    db.run("""CREATE TABLE limits AS SELECT g % 2 * 99 AS kind FROM generate_series(1, 200) g;
              ANALYZE limits; SET enable_hashjoin = off; SET enable_mergejoin = off""")
    sql = f"""SELECT count(*) FROM limits l JOIN t ON t.kind = l.kind
              AND {DISTANCE} < CASE WHEN l.kind < 99 THEN 1 ELSE fail(l.kind) END"""
    assert same_rows(db, sql)


def test_parallel_way_runs_no_subquery_that_no_row_needs(db):
    db.run("SET min_parallel_table_scan_size = 0; SET pgexact.debug_way = parallel")
    sql = "SELECT id FROM t WHERE id >= 0 OR id = {} ORDER BY {} LIMIT 3"
    db.run("ALTER FUNCTION fail PARALLEL SAFE")
    assert same_rows(db, sql.format(1, DISTANCE))[0]["Finished in Parallel"] == 1
    assert same_rows(db, sql.format("(SELECT fail(1))", DISTANCE))[0]["Finished Sequentially"] == 1


def test_error_in_a_threshold_is_not_lost_under_a_join(db):
    bad = "e <-> '{1,2}'"
    sql = f"SELECT id FROM t JOIN kinds USING (kind) WHERE {bad} < 1 ORDER BY {bad} LIMIT 3"
    db.run(FORCE_INDEX)
    assert "Order By" in plan_nodes(db, sql, options="COSTS")[0]
    with raises("22000"):
        db.run(sql)


def test_users_function_in_a_sort_key_sees_only_rows_that_the_join_keeps(db):
    """Only PostgreSQL's own functions can have an error held back until the join."""
    db.run("""CREATE FUNCTION weight(kind integer) RETURNS integer LANGUAGE plpgsql STABLE
                AS 'BEGIN ASSERT kind < 3; RETURN kind; END'""")
    sql = f"""SELECT id FROM t JOIN kinds k ON k.kind = t.kind AND k.kind + t.kind < 6
              ORDER BY {DISTANCE} + weight(t.kind) LIMIT 3"""
    assert same_rows(db, sql) == []


def test_subquery_computes_no_sort_key_for_rows_that_the_query_above_drops(db):
    sql = """SELECT id FROM (SELECT id, e, random() AS r FROM t) s WHERE {}
             ORDER BY e <-> '{{1,2}}' LIMIT 1"""
    assert db.run(f"{FORCE_INDEX}; {sql.format('r > 2')}") == []
    assert plan_nodes(db, sql.format("true"), options="COSTS")


def test_query_is_computed_for_the_one_row_that_passes(db):
    """The search for such a row begins in the index, and gives up there."""
    db.run("""CREATE FUNCTION origin() RETURNS real[] LANGUAGE plpgsql STABLE
                AS 'BEGIN RETURN array_fill(0, ARRAY[6]); END';
              UPDATE t SET e = array_fill(-9, ARRAY[6]) WHERE id = 4242""")
    sql = "SELECT id FROM t WHERE kind < 9 AND id + 0 = 4242 ORDER BY e <-> origin() LIMIT 1"
    assert same_rows(db, sql)[0]["Actual Rows"] == 1
