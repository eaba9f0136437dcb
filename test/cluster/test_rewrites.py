"""The planner's rewrites keep a query's rows, and raise no error of their own."""

import math

import pytest

from harness import data
from reference import gaussian, raises
from scans import create_index, plan_nodes, vector_text

QUERY = vector_text(gaussian(1, 64, 5)[0])
DISTANCE = f"(e <-> {QUERY})"


@pytest.fixture
def db(backend_db):
    data.create_table(backend_db, "t", gaussian(6000, 64))
    backend_db.run("""ALTER TABLE t ADD kind integer; UPDATE t SET kind = id % 10;
                      INSERT INTO t VALUES (-1, NULL, 0);
                      CREATE TABLE kinds AS SELECT generate_series(0, 9) AS kind;
                      CREATE TABLE asked AS SELECT id, kind, e FROM t WHERE id BETWEEN 1 AND 5;
                      ANALYZE t, kinds, asked; SET jit = off""")
    create_index(backend_db)
    return backend_db


def same_rows(db, sql):
    """Returns them, and the scan nodes that found them."""
    expected = db.run(f"SET enable_indexscan = off; {sql}")
    assert db.run(f"RESET enable_indexscan; {sql}") == expected
    scans = plan_nodes(db, sql)
    assert scans
    return expected, scans


def test_top_k_over_a_join_of_twelve_tables(db):
    tables = ", ".join(f"kinds k{i}" for i in range(11))
    joins = " AND ".join(f"k{i}.kind = t.kind" for i in range(11))
    assert same_rows(db, f"SELECT id FROM t, {tables} WHERE {joins} ORDER BY {DISTANCE} LIMIT 3")[0]


def test_search_for_each_outer_row_under_the_genetic_optimiser(db):
    db.run("SET geqo_threshold = 2")
    sql = """SELECT t.e <-> a.e FROM asked a JOIN kinds k USING (kind), t
             ORDER BY t.e <-> a.e LIMIT 9"""
    assert same_rows(db, sql)[0]


@pytest.mark.parametrize("key", ["a.kind", "k.kind", "a.kind + t.id", "a.kind DESC, t.id"])
def test_later_sort_key_from_the_join_that_gives_the_query(db, key):
    sql = f"""SELECT t.e <-> a.e, a.kind FROM asked a JOIN kinds k ON k.kind = a.kind, t
              ORDER BY t.e <-> a.e, {key} LIMIT 8"""
    assert len(same_rows(db, sql)[0]) == 8


@pytest.mark.parametrize(
    "condition",
    [
        f"coalesce({DISTANCE} < (SELECT NULL::float8), true)",
        f"coalesce({DISTANCE} < 1, true)",
        f"coalesce({DISTANCE} = 1, true)",
        f"coalesce({DISTANCE} < 99 AND (SELECT NULL::boolean), true)",
        f"coalesce({DISTANCE} < 1 OR (SELECT NULL::boolean), true)",
        f"coalesce(({DISTANCE}, id) > ((SELECT NULL::float8), 0), true)",
        f"coalesce((floor({DISTANCE} / 99), id) > (0, (SELECT NULL::integer)), true)",
        f"CASE WHEN coalesce({DISTANCE} > (SELECT NULL::float8), true) THEN 0 ELSE 9 END < 1",
    ],
    ids=range(8),
)
def test_condition_that_is_null_is_not_taken_for_false(db, condition):
    rows, _ = same_rows(db, f"SELECT id FROM t WHERE {condition} ORDER BY {DISTANCE}, id LIMIT 3")
    assert rows


@pytest.mark.parametrize(
    "rest",
    [
        "ORDER BY CASE WHEN cardinality($1) > 0 THEN e <-> $1 END, id",
        "ORDER BY CASE WHEN (SELECT false) THEN e <-> (SELECT e FROM t) END, id",
        "ORDER BY CASE WHEN cardinality($1) > 0 AND e <-> $1 < 0.7 THEN 0 ELSE 1 END, id",
        "ORDER BY CASE WHEN cardinality($1) > 0 THEN e <-> array_fill(1 / cardinality($1), '{64}')"
        " END, id",
        "WHERE CASE WHEN cardinality($1) > 0 THEN e <-> $1 ELSE 99 END < 100 ORDER BY id + 0",
    ],
    ids=["parameter", "subquery", "and", "failing query", "threshold"],
)
def test_distance_that_a_case_skips_is_not_computed(db, rest):
    db.run(f"PREPARE p (float8[]) AS SELECT id FROM t {rest} LIMIT 3")
    db.run("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off")
    assert db.column("EXECUTE p ('{}')") == [-1, 0, 1] and plan_nodes(db, "EXECUTE p ('{}')")


def test_distance_under_a_case_still_comes_from_the_index(db):
    db.run("SET enable_sort = off")
    key = f"CASE WHEN kind = 7 THEN 99 ELSE {DISTANCE} END"
    rows, [scan] = same_rows(db, f"SELECT id FROM t ORDER BY {key} LIMIT 3")
    assert len(rows) == 3 and scan["Rows Verified"] < 100


def test_distance_that_a_case_skips_does_not_upset_the_order_of_a_join(db):
    key = f"CASE WHEN id < -1 THEN e <-> '{{}}' ELSE {DISTANCE} END"
    assert same_rows(db, f"SELECT id FROM t JOIN kinds USING (kind) ORDER BY {key}, id LIMIT 9")[0]


def test_function_for_a_guarded_query_is_left_to_the_table_scan(db):
    db.run("""CREATE FUNCTION embed() RETURNS float8[] LANGUAGE plpgsql STABLE
                AS 'BEGIN RAISE division_by_zero; END'""")
    sql = "SELECT id FROM t ORDER BY CASE WHEN id < -1 THEN e <-> embed() END, id LIMIT 1"
    assert db.column(sql) == [-1]
    assert "may skip the distance" in db.column(f"EXPLAIN {sql}")[-1]


@pytest.mark.parametrize(
    "rows", ["t JOIN kinds k ON k.kind = t.kind AND k.kind + t.id < 0", "t WHERE e <+> e > 0"]
)
def test_query_that_fails_raises_only_if_a_row_needs_it(db, rows):
    db.run("DELETE FROM t WHERE id < 0; SET app.query = 'none'; SET enable_sort = off")
    order = "ORDER BY e <-> current_setting('app.query')::float8[] LIMIT 1"
    assert same_rows(db, f"SELECT id FROM {rows} {order}")[0] == []
    with raises("22P02"):
        db.run(f"SELECT id FROM t {order}")


def test_error_in_a_subquery_of_a_sort_key_is_not_lost_under_a_join(db):
    weight = "(SELECT 1 / kind FROM kinds LIMIT 1)"
    sql = f"SELECT id FROM t JOIN kinds USING (kind) ORDER BY {DISTANCE} + {weight} LIMIT 3"
    assert plan_nodes(db, sql, options="COSTS")
    with raises("22012"):
        db.run(sql)


@pytest.mark.parametrize(
    "zeros", [["cpu_tuple"], ["cpu_tuple", "cpu_operator", "seq_page", "random_page"]]
)
def test_costs_are_numbers_when_the_planners_are_zero(db, zeros):
    db.run("".join(f"SET {name}_cost = 0; " for name in zeros) + "SET enable_sort = off")
    sql = f"SELECT id FROM t WHERE kind <> 1 ORDER BY {DISTANCE} LIMIT 3"
    [scan] = same_rows(db, sql)[1]
    assert math.isfinite(scan["Total Cost"])


def test_cost_is_a_number_when_another_index_expects_no_row(db):
    db.run("CREATE INDEX ON t (kind); SET enable_sort = off")
    unset = "current_setting('app.unset', true)::integer"
    [scan] = same_rows(db, f"SELECT id FROM t WHERE kind = {unset} ORDER BY {DISTANCE} LIMIT 3")[1]
    assert math.isfinite(scan["Total Cost"])


@pytest.mark.parametrize(
    ("index", "line"),
    [("USING exact (e array_l2_ops, kind)", "Filter in Pass"), ("(kind)", "Rows Listed")],
    ids=["filter column", "b-tree"],
)
def test_each_search_takes_a_stable_functions_value_afresh(db, index, line):
    db.run("UPDATE t SET kind = id % 600; SET app.kind = 0")
    if "exact" in index:
        db.run("DROP INDEX t_l2")
    db.run(f"CREATE INDEX ON t {index}; ANALYZE t")
    sql = """SELECT set_config('app.kind', a.id::text, false),
               (SELECT kind FROM t WHERE kind = current_setting('app.kind')::integer
                ORDER BY t.e <-> a.e LIMIT 1) FROM asked a"""
    rows, [scan] = same_rows(db, sql)
    assert [kind for _, kind in rows] == [1, 2, 3, 4, 5] and any(line in key for key in scan)


def test_keys_of_a_join_follow_a_stable_function(db):
    db.run("""DROP INDEX t_l2; UPDATE t SET kind = id % 600; ANALYZE t;
              CREATE INDEX ON t USING exact (e array_l2_ops, kind); SET app.kind = 0;
              ALTER TABLE kinds ADD name text; UPDATE kinds SET name = kind; ANALYZE kinds;
              SET enable_hashjoin = off; SET enable_material = off; SET enable_memoize = off""")
    sql = """SELECT set_config('app.kind', a.id::text, false),
               (SELECT kind FROM t JOIN kinds k USING (kind)
                WHERE k.name = current_setting('app.kind')
                ORDER BY t.e <-> a.e LIMIT 1) FROM asked a"""
    rows, [scan] = same_rows(db, sql)
    assert [kind for _, kind in rows] == [1, 2, 3, 4, 5] and "Join Key" in scan


def test_searches_under_one_value_of_a_stable_function_share_passes(db):
    db.run(
        "DROP INDEX t_l2; CREATE INDEX ON t USING exact (e array_l2_ops, kind); SET app.kind = 3"
    )
    sql = """SELECT n.id FROM t a, LATERAL (SELECT id FROM t
               WHERE kind = current_setting('app.kind')::integer ORDER BY t.e <-> a.e LIMIT 1) n
             WHERE a.id BETWEEN 1 AND 40"""
    [scan] = same_rows(db, sql)[1]
    assert scan["Passes"] < 5


def test_distinct_scores_of_a_join_may_come_from_past_each_searchs_limit(db):
    sql = "SELECT {} floor(t.e <-> a.e) FROM asked a, t ORDER BY 1 LIMIT 5"
    assert plan_nodes(db, sql.format(""))
    expected = db.run(f"SET enable_indexscan = off; {sql.format('DISTINCT')}")
    assert db.run(f"RESET enable_indexscan; {sql.format('DISTINCT')}") == expected


def test_order_of_the_users_own_is_not_taken_for_the_usual_one(db):
    db.run("""CREATE OPERATOR <<< (LEFTARG = float8, RIGHTARG = float8, FUNCTION = float8gt);
              CREATE FUNCTION reversed(float8, float8) RETURNS integer IMMUTABLE STRICT
                LANGUAGE plpgsql AS 'BEGIN RETURN btfloat8cmp($2, $1); END';
              CREATE OPERATOR CLASS reversed FOR TYPE float8 USING btree
                AS OPERATOR 1 <<<, OPERATOR 3 =, FUNCTION 1 reversed""")
    sql = f"SELECT id FROM t WHERE id >= 0 ORDER BY {DISTANCE} {{}} LIMIT 3"
    farthest = db.run(sql.replace("{}", "DESC"))
    assert db.run(f"SET enable_sort = off; {sql.replace('{}', 'USING <<<')}") == farthest


@pytest.mark.parametrize(
    "rows",
    [
        "t JOIN (SELECT id FROM t WHERE id % 7 = 0) few USING (id)",
        f"t WHERE ({DISTANCE} * 1e6)::integer % 7 = 0",
    ],
    ids=["by a join", "by a condition"],
)
def test_row_that_is_dropped_later_does_not_stand_for_its_group(db, rows):
    sql = f"SELECT kind, min({DISTANCE}) FROM {{}} GROUP BY kind ORDER BY kind"
    expected = db.run(f"SET enable_indexscan = off; {sql.replace('{}', rows)}")
    db.run("RESET enable_indexscan; SET enable_seqscan = off")
    assert "Best Rows By" in plan_nodes(db, sql.replace("{}", "t"))[0]
    assert db.run(sql.replace("{}", rows)) == expected


def test_second_survey_repeats_no_row(backend_db):
    """More rows tie for the best score than the first shortlist holds."""
    backend_db.run("""CREATE TABLE t AS SELECT id, ARRAY[id / 1500, 1]::real[] AS e, 0 AS bonus
                        FROM generate_series(0, 69999) id; ANALYZE t; SET enable_sort = off""")
    create_index(backend_db)
    sql = "SELECT id FROM t ORDER BY (e <-> '{0,0}') - bonus FETCH FIRST 1 ROW WITH TIES"
    assert sorted(backend_db.column(sql)) == list(range(1500))
    assert plan_nodes(backend_db, sql)[0]["Rows Surveyed"] == 2 * 70_000
