"""The shapes that applications write use the scan node, and give the rows that no index gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import data
from harness.cluster import wait_until
from reference import DTYPES, calls, gaussian, raises
from scans import (
    FORCE_INDEX,
    FORCE_TABLE,
    OPERATORS,
    assert_same_order,
    create_index,
    indexed_table,
    plan_nodes,
    vector_text,
)


def run_both(db, sql):
    """The rows with the node and with no index, and the node's lines of EXPLAIN ANALYZE."""
    db.run(FORCE_TABLE)
    assert not plan_nodes(db, sql, options="VERBOSE")
    expected = db.run(sql)
    db.run(FORCE_INDEX)
    nodes = plan_nodes(db, sql)
    assert nodes, "\n".join(db.column(f"EXPLAIN {sql}"))
    return db.run(sql), expected, nodes


def check(db, sql):
    """For rows of a unique key and then sort keys. Returns the first node, with its rows."""
    found, expected, nodes = run_both(db, sql)
    if "ORDER BY" not in sql:
        found, expected = sorted(found), sorted(expected)
    assert_same_order(found, expected)
    return nodes[0] | {"rows": found}


def never_fell_back(node):
    return not any(count for name, count in node.items() if name.startswith("Finished"))


def table_with_edge_cases(db, sql_type):
    """Rows -1 and -2 are NULL, -3 and -4 zero, and -5 and -6 too large or small for a bound."""
    vectors = gaussian(6000, 12, 0, sql_type)
    extreme = 1e3 if sql_type == "halfvec" else 1e25
    odd = np.array([[1 / extreme] * 12, [extreme] * 12, [0] * 12, [0] * 12], DTYPES[sql_type])
    data.create_table(db, "t", vectors, sql_type)
    data.append(db, "t", odd, sql_type, -6)
    db.run("INSERT INTO t VALUES (-1, NULL), (-2, NULL); ANALYZE t")
    for metric in OPERATORS:
        create_index(db, metric, sql_type)
    return vector_text(vectors[7], sql_type)


def test_every_spelling_of_an_order_uses_the_node(db, sql_type):
    q = table_with_edge_cases(db, sql_type)
    typed = f"{q}::{sql_type}"
    orders = [
        (f"1 - (e <=> {q})", "DESC"),
        (f"(e <#> {q}) * -1", "DESC"),
        (f"-(e <-> {q})", "DESC NULLS LAST"),
        (f"(e <=> {q}) / 2 + 7", "NULLS FIRST"),
        (f"100 * (1 - (e <=> {q})) - 1e17", "DESC"),
        (f"cosine_similarity(e, {q})", "DESC"),
        (f"dot_product({typed}, e)", "DESC"),
        (f"l2_distance(e, {q})", ""),
        (f"cosine_distance(e, {typed})", ""),
        (f"{typed} <-> e", ""),
    ]
    if not sql_type.endswith("[]"):
        orders.append((f"inner_product(e, {q})", "DESC"))
    for value, direction in orders:
        select = f"SELECT id, {value} FROM t ORDER BY 2 {direction}"
        node = check(db, f"{select} LIMIT 12")
        assert node["Rows Verified"] < 60 and never_fell_back(node), value
        found, expected, _ = run_both(db, f"{select}, id DESC LIMIT 12")
        assert str(found) == str(expected)
    for direction in ("DESC", "DESC NULLS LAST"):
        check(db, f"SELECT id, 1 - (e <=> {q}) FROM t ORDER BY 2 {direction} LIMIT 7000")


def test_other_orders_are_left_alone(backend_db):
    distance = indexed_table(backend_db, 100)
    backend_db.run(FORCE_INDEX)
    for rest in [
        f"ORDER BY {distance} DESC",
        f"ORDER BY 1 - ({distance})",
        f"ORDER BY 1 / ({distance})",
        f"ORDER BY sin({distance})",
        f"ORDER BY {distance.replace('<->', '<=>')}",
        "ORDER BY e <-> e",
        "ORDER BY e <-> array_fill(random(), '{24}')",
        f"WHERE {distance} > 1",
        f"WHERE {distance} < id",
        f"WHERE {distance} < 1 OR id = 1",
    ]:
        assert not plan_nodes(backend_db, f"SELECT id FROM t {rest} LIMIT 3"), rest


def test_threshold_reads_few_more_candidates_than_it_returns(db, sql_type):
    q = table_with_edge_cases(db, sql_type)
    third = db.column(f"SELECT e <-> {q} FROM t ORDER BY 1 LIMIT 3")[2]
    for condition, least in [
        (f"e <-> {q} < 0", 0),
        (f"e <-> {q} < {third}", 2),
        (f"{third} >= l2_distance(e, {q})", 3),
        (f"e <-> {q} < 2.5::real AND id <> 7", 1),
        (f"e <-> {q} < (SELECT NULL::float8)", 0),
        (f"e <=> {q} < 1 - 0.8 AND e <=> {q} < 1", 1),
        (f"1 - (e <=> {q}) > 0.8", 3),  # the zero vectors pass
        (f"dot_product(e, {q}) >= 9", 1),
    ]:
        node = check(db, f"SELECT id FROM t WHERE {condition}")
        assert least <= len(node["rows"]) <= node["Candidates"] < len(node["rows"]) + 25, condition
    assert len(check(db, f"SELECT id FROM t WHERE e <=> {q} <= 'NaN'")["rows"]) == 6004
    assert len(check(db, f"SELECT id FROM t WHERE e <-> {q} < 5")["rows"]) > 1000


def test_threshold_combines_with_an_order(db, sql_type):
    q = table_with_edge_cases(db, sql_type)
    third = db.column(f"SELECT e <-> {q} FROM t ORDER BY 1 LIMIT 3")[2]
    same, other = (f"(SELECT e FROM t WHERE id = {n})" for n in (7, 8))
    nearest = f"SELECT id, e <-> {same} FROM t WHERE e <-> {{}} < {{}} ORDER BY 2 LIMIT 10"
    node = check(db, nearest.format(same, third))
    assert len(node["rows"]) == 2 and node["Candidates"] < 10
    assert len(check(db, nearest.format(other, 4))["rows"]) == 10


def wide_table(db, rows=8000):
    """The vectors are stored out of line, so the planner chooses the node by cost."""
    data.create_table(db, "t", gaussian(rows, 520), storage="EXTERNAL")
    db.run("ALTER TABLE t ADD tenant integer; UPDATE t SET tenant = id % 1000")
    db.run("VACUUM t")
    create_index(db)
    return f"e <-> {vector_text(gaussian(1, 520, 9)[0])}"


def test_filters_run_before_verifying_and_fall_back_when_too_selective(db):
    distance = wide_table(db)

    def nearest(where):
        return check(db, f"SELECT id, {distance} FROM t WHERE {where} ORDER BY 2 LIMIT 10")

    node = nearest(f"{distance} < 99 AND tenant % 5 = 0")
    assert never_fell_back(node) and node["Rows Verified"] < node["Candidates"] / 3
    for where, rows in [("tenant + 0 < 2", 16), ("tenant + 0 < 0", 0)]:
        node = nearest(where)
        assert (node["Finished Sequentially"], node["Rows Verified"]) == (1, rows)
        assert node["Candidates"] < 1000

    db.run("CREATE INDEX ON t (tenant)")
    for bound, passes, finished in [(500, 1, 0), (1, 0, 1), (0, 0, 0)]:
        node = nearest(f"tenant < (SELECT {bound})")
        assert (node["Passes"], node["Finished by Other Index"]) == (passes, finished)


def test_fallback_repeats_and_skips_no_rows(db):
    distance = indexed_table(db, 9000, 6)
    db.run("CREATE INDEX ON t (id); UPDATE t SET e = e WHERE id % 3 = 0; SET work_mem = '64kB'")
    db.run("CREATE TABLE keep AS SELECT id FROM t WHERE id % 50 = 0")
    for where in ("id % 7 = 0", "id < (SELECT 3000)", f"{distance} < 4"):
        for limit in ("LIMIT 1500", "LIMIT (SELECT 8000)"):
            node = check(db, f"SELECT id, {distance} FROM t WHERE {where} ORDER BY 2 {limit}")
            assert not never_fell_back(node)
    # The fallback sorts only as many rows as the LIMIT needs, but the join then drops most.
    lost = "NOT EXISTS (SELECT FROM keep k WHERE k.id > t.id AND k.id < t.id + 50)"
    db.run("SET enable_hashjoin = off; SET enable_mergejoin = off")
    node = check(db, f"SELECT id, {distance} FROM t WHERE {lost} ORDER BY 2 LIMIT 60")
    assert node["Rows Verified"] > 9000


def test_fallback_evaluates_a_volatile_filter_once_for_each_row(db):
    distance = indexed_table(db, 9000, 6)
    db.run("CREATE INDEX ON t (id); UPDATE t SET e = e WHERE id % 3 = 0; SET work_mem = '64kB'")
    db.run(FORCE_INDEX)
    db.run("CREATE SEQUENCE calls")
    coin = f"SELECT id FROM t WHERE nextval('calls') % 90 = 0 ORDER BY {distance} LIMIT 500"
    assert len(set(db.column(coin))) == 100 and db.value("SELECT currval('calls')") == 9000
    assert plan_nodes(db, coin)[0]["Finished Sequentially"] == 1


def test_policies_run_before_a_leaky_function_and_the_distance(db):
    distance = indexed_table(db, 3000)
    db.run("""CREATE INDEX ON t (id);
              ALTER TABLE t ENABLE ROW LEVEL SECURITY;
              CREATE FUNCTION allowed(integer) RETURNS boolean LANGUAGE plpgsql STABLE COST 9999
                AS 'BEGIN RETURN $1 % 10 = 0; END';
              CREATE POLICY p ON t USING (allowed(id));
              CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM t WHERE allowed(id);
              CREATE FUNCTION leak(integer) RETURNS boolean LANGUAGE plpgsql COST 0.0001
                AS $$BEGIN ASSERT $1 % 10 = 0, 'saw a hidden row'; RETURN $1 % 20 = 0; END$$;
              SET ROLE pg_read_all_data""")
    for volatility in ("VOLATILE", "STABLE"):
        db.run(f"RESET ROLE; ALTER FUNCTION leak {volatility}; SET ROLE pg_read_all_data")
        for where in ("true", "id < (SELECT 90)", f"{distance} < 6"):
            for limit in (3, 999):
                rest = f"WHERE leak(id) AND {where} ORDER BY 2 LIMIT {limit}"
                node = check(db, f"SELECT id, {distance} FROM t {rest}")
                assert 0 < node["Rows Verified"] <= 150
    assert db.value(f"SELECT count(*) FROM barrier WHERE leak(id) AND {distance} < 99") == 150


def test_planner_chooses_the_node_for_framework_queries(db):
    distance = wide_table(db)
    q = distance.removeprefix("e <-> ")
    db.run("""ALTER TABLE t ADD meta jsonb DEFAULT '{"lang": "en"}';
              CREATE TABLE collection AS SELECT generate_series(0, 999) AS tenant, 'docs' AS name;
              CREATE FUNCTION match(q float8[], threshold float8, n integer)
                RETURNS TABLE (id integer, d float8) LANGUAGE sql STABLE
                AS 'SELECT id, e <-> q FROM t WHERE e <-> q < 40 - threshold
                    ORDER BY e <-> q LIMIT least(n, 200)';
              ANALYZE; SET plan_cache_mode = force_generic_plan""")
    for number, (sql, arguments) in enumerate(
        [
            (
                """SELECT id, e <-> $1 AS distance FROM t JOIN collection c USING (tenant)
                   WHERE meta @> $2 ORDER BY distance LIMIT $3""",
                f"""{q}, '{{"lang": "en"}}', 4""",
            ),
            ("SELECT * FROM match($1, $2, $3)", f"{q}, 10, 10"),
            ("SELECT id FROM t WHERE e <-> $1 < 29.5", q),
            (
                "SELECT id FROM t WHERE e IS NOT NULL AND id <> $2 ORDER BY e <-> $1 LIMIT 5",
                q + ",1",
            ),
            ("SELECT id FROM t ORDER BY e <-> $1, id LIMIT 5 OFFSET 5", q),
        ]
    ):
        db.run(f"PREPARE a{number} AS {sql}; PREPARE b{number} AS {sql}")
        expected = db.run(f"SET enable_indexscan = off; EXECUTE a{number}({arguments})")
        execute = f"EXECUTE b{number}({arguments})"
        found = db.run(f"RESET enable_indexscan; {execute}")
        assert found and (found == expected or number == 2 and sorted(found) == sorted(expected))
        nodes = plan_nodes(db, execute)
        assert nodes and never_fell_back(nodes[0]) and nodes[0]["Rows Verified"] < 400, sql


def test_each_partition_uses_the_node(db):
    for table in ("t", "u"):
        db.run(f"CREATE TABLE {table} (id integer, e real[]) PARTITION BY HASH (id)")
        for i in range(3):  # with their columns in another order
            db.run(f"""CREATE TABLE {table}{i} (e real[], id integer); ALTER TABLE {table}
                       ATTACH PARTITION {table}{i} FOR VALUES WITH (MODULUS 3, REMAINDER {i})""")
    data.append(db, "t", gaussian(6000, 4))
    data.append(db, "u", gaussian(40, 4, 1))
    create_index(db, "cosine")
    db.run("ANALYZE; SET enable_partitionwise_join = on")
    similarity = "1 - (e <=> '{1,2,3,4}')"
    for sql in [
        f"SELECT id, {similarity} FROM t WHERE id % 3 > 0 ORDER BY 2 DESC, id LIMIT 20",
        f"SELECT id FROM t WHERE {similarity} > 0.99",
        "SELECT (u.id, t.id) FROM u JOIN t ON t.e <=> u.e < 0.002",
        """SELECT (u.id, n.id), d FROM u, LATERAL
           (SELECT id, t.e <=> u.e AS d FROM t ORDER BY d LIMIT 3) n ORDER BY 2""",
    ]:
        found, expected, nodes = run_both(db, sql)
        assert found and sorted(found) == sorted(expected) and len(nodes) == 3
    db.run("SET enable_hashjoin = off; SET enable_mergejoin = off")
    assert check(db, "SELECT t.id FROM u JOIN t ON t.id = u.id AND t.e <=> u.e < 1")["rows"]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT id, e FROM t WHERE {near} ORDER BY e <-> '{{0,0}}' LIMIT 2 FOR UPDATE",
        "WITH u AS (UPDATE t SET e = e WHERE {near} RETURNING id, e) TABLE u ORDER BY 1",
        """SELECT t.id, t.e FROM (VALUES ('{{0,0}}'::real[]), ('{{-9,0}}')) q (e)
           JOIN t ON t.e <-> q.e < 3.5 ORDER BY 1 FOR UPDATE OF t""",
    ],
)
def test_locking_under_a_concurrent_update(db, statement):
    data.create_table(db, "t", np.array([[n + 1, 0] for n in range(3000)], "f4"))
    create_index(db)
    sql = statement.format(near="e <-> '{0,0}' < 3.5")
    db.run(FORCE_INDEX)
    assert plan_nodes(db, sql, options="COSTS")
    with db.another() as other, ThreadPoolExecutor(1) as pool:
        other.run("""BEGIN; UPDATE t SET e = '{50,50}' WHERE id = 0;
                     UPDATE t SET e = '{0,2.5}' WHERE id = 1""")
        waiting = pool.submit(db.run, sql)
        wait_until(lambda: other.run("SELECT FROM pg_locks WHERE NOT granted"), "the lock")
        other.run("COMMIT")
        assert waiting.result() == [(1, [0, 2.5]), (2, [3, 0])]


def test_row_that_a_concurrent_update_takes_out_of_the_filter_is_not_locked(backend_db):
    """Two workers claim the nearest job, and must get different ones."""
    db = backend_db
    data.create_table(db, "t", np.array([[n, 0] for n in range(3000)], "f4"))
    db.run(f"ALTER TABLE t ADD claimed boolean DEFAULT false; {FORCE_INDEX}")
    create_index(db)
    sql = "SELECT id FROM t WHERE NOT claimed ORDER BY e <-> '{0,0}' LIMIT 1 FOR UPDATE"
    assert plan_nodes(db, sql, options="COSTS")
    with db.another() as other, ThreadPoolExecutor(1) as pool:
        other.run("BEGIN; UPDATE t SET claimed = true WHERE id = 0")
        waiting = pool.submit(db.column, sql)
        wait_until(lambda: other.run("SELECT FROM pg_locks WHERE NOT granted"), "the lock")
        other.run("COMMIT")
        assert waiting.result() == [1]


def test_joins_search_many_queries_in_a_pass(db, sql_type, place):
    data.create_table(db, "t", gaussian(2000, 20, 1, sql_type), sql_type)
    data.create_table(db, "q", gaussian(90, 20, 2, sql_type), sql_type)
    db.run("INSERT INTO q SELECT 1000 + id, e FROM q WHERE id < 9")
    db.run(f"INSERT INTO q VALUES (-1, NULL), (-2, {vector_text([0] * 20, sql_type)}); ANALYZE")
    db.run("SET enable_memoize = off; SET jit = off")
    for (metric, operator), limit in zip(OPERATORS.items(), (3.6, 0.35, -17, 11.5), strict=True):
        create_index(db, metric, sql_type)
        distance = f"t.e {operator} q.e"
        for sql in [
            f"""SELECT q.id, n.* FROM q, LATERAL (SELECT t.id, {distance} FROM t
                WHERE t.id <> q.id ORDER BY 2, 1 LIMIT 3) n""",
            f"SELECT q.id, t.id, {distance} FROM q LEFT JOIN t ON {distance} < {limit}",
        ]:
            found, expected, [node] = run_both(db, sql)
            assert sorted(map(str, found)) == sorted(map(str, expected))
            assert node["Passes"] < 6 and node["Rows Verified"] < 5000, sql
            assert len(plan_nodes(db, sql, "Exact Lookahead", "VERBOSE")) == 1
    assert (calls(db, "index_scan")[1] > 1000) == (place != "backend")


def test_lookahead_changes_no_rows_or_errors(db):
    indexed_table(db, 3000, 4)
    data.create_table(db, "q", gaussian(100, 4, 2))
    db.run("INSERT INTO q VALUES (100, '{1,2}'), (101, '{NaN,1,1,1}'), (102, '{NULL,1,1,1}')")
    lateral = "LATERAL (SELECT t.id FROM t {} ORDER BY t.e <-> q.e LIMIT 2) n"
    plain = lateral.format("")
    for sql in [
        f"SELECT q.id, n.id FROM q, {plain} LIMIT 200",
        f"SELECT q.id, n.id FROM q, {lateral.format('WHERE q.id % 9 = 0 AND q.id < 100')}",
        f"""SELECT (SELECT sum(n.id) FROM q, {plain} WHERE q.id BETWEEN low AND high)
            FROM (VALUES (1, 3), (8, 24), (15, 45), (22, 66), (29, 87)) g (low, high)""",
    ]:
        found, expected, _ = run_both(db, sql)
        assert found == expected and plan_nodes(db, sql, "Exact Lookahead")
    with raises("22000", "dimensions"):
        db.run(f"SELECT n.id FROM q, {plain}")


def test_no_lookahead_over_locking_or_volatile_rows(db):
    indexed_table(db, 3000, 4)
    data.create_table(db, "q", gaussian(100, 4, 2))
    plain = "LATERAL (SELECT t.id FROM t ORDER BY t.e <-> q.e LIMIT 2) n"
    db.run(FORCE_INDEX)
    db.run("CREATE SEQUENCE s")
    for outer in ("TABLE q FOR UPDATE", "SELECT *, nextval('s') FROM q"):
        sql = f"SELECT * FROM ({outer}) q, {plain} LIMIT 1"
        assert plan_nodes(db, sql) and not plan_nodes(db, sql, "Exact Lookahead")


def test_explain_says_where_the_search_ran_and_why(db, place):
    sql = (
        f"SELECT id FROM t WHERE {(distance := indexed_table(db))} < 6 ORDER BY {distance} LIMIT 3"
    )
    db.run(FORCE_INDEX)
    text = "\n".join(db.column(f"EXPLAIN ANALYZE {sql}"))
    where = "backend (pgexact.start_worker is" if place == "backend" else "worker (pgexact.offload"
    for line in ("Index: t_l2", "Threshold: ((e <->", f"Searches: 1 in {where}", "Worker Wait: "):
        assert line in text
    [node] = plan_nodes(db, sql)
    assert (node["Worker Wait"] > 0) == (place != "backend")
    db.run("SET pgexact.offload = off")
    assert plan_nodes(db, sql)[0]["Searches"] == ["1 in backend (pgexact.offload is off)"]


def test_disabling_the_node_gives_a_plain_index_scan(db):
    distance = indexed_table(db)
    sql = f"SELECT id FROM t WHERE {distance} < 6 ORDER BY {distance} LIMIT 3"
    db.run(FORCE_INDEX)
    db.run("SET pgexact.enable_scan_node = off")
    assert "Index Scan using t_l2" in "".join(db.column(f"EXPLAIN {sql}"))


def test_first_statement_of_a_session_without_the_preload(backend_db):
    indexed_table(backend_db, 3000)
    with backend_db.another() as fresh:
        fresh.run(FORCE_INDEX)
        lateral = "SELECT FROM t q, LATERAL (SELECT FROM t ORDER BY t.e <-> q.e LIMIT 1) n LIMIT 16"
        assert [node["Passes"] for node in plan_nodes(fresh, lateral)] == [1]


def test_statistics_count_the_nodes_reads(db):
    sql = f"SELECT id FROM t WHERE id % 20 = 0 ORDER BY {indexed_table(db, 20000)} LIMIT 10"
    counts = """SELECT idx_scan, idx_tup_read, idx_tup_fetch, (SELECT heap_blks_hit + idx_blks_hit
                  FROM pg_statio_user_tables) FROM pg_stat_user_indexes"""

    def flushed_counts():
        db.run("SELECT pg_stat_force_next_flush()")
        return np.array(db.run(counts)[0])

    db.run(f"{FORCE_INDEX}; {sql}")  # finds the buffers that the next search will guess
    before = flushed_counts()
    [node] = plan_nodes(db, sql, options="ANALYZE, BUFFERS")
    scans, read, fetched, hits = flushed_counts() - before
    assert (scans, read, fetched) == (1, node["Candidates"], node["Candidates"])
    assert 0 <= hits - node["Shared Hit Blocks"] < 5  # the planner reads the metapage
