"""Conditions on an index's filter columns run inside the pass, and change no answer."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from harness import data
from reference import gaussian, raises
from scans import FORCE_INDEX, FORCE_TABLE, assert_same_rows, create_index, plan_nodes, vector_text
from typed_filters import create_typed_table

DIMS = 24
QUERY = vector_text(gaussian(1, DIMS, 99)[0])


def tenant_table(db, rows=6000, dims=DIMS, columns="e array_l2_ops, tenant"):
    """Tenant 0 has 60% of the rows, and 400 others share the rest."""
    data.create_table(db, "t", gaussian(rows, dims))
    db.run(f"""ALTER TABLE t ADD tenant integer;
               UPDATE t SET tenant = CASE WHEN id % 10 < 6 THEN 0 ELSE 1 + id % 1000 END;
               CREATE INDEX t_l2 ON t USING exact ({columns})""")
    db.run("VACUUM ANALYZE t")


def nearest(db, where, table="t", distance=f"e <-> {QUERY}", limit=5):
    """Checks the answer against the sequential scan's, and returns the node's figures."""
    sql = f"SELECT id, {distance} FROM {table} WHERE {where} ORDER BY 2 LIMIT {limit}"
    assert_same_rows(db, sql)
    [node] = plan_nodes(db, sql)
    return node


def assert_sifted(db, where, table="t", distance=f"e <-> {QUERY}"):
    """The pass kept exactly the rows that the condition does."""
    node = nearest(db, where, table, distance)
    coded = f"SELECT count(*) FROM {table} WHERE e IS NOT NULL AND ({where})"
    assert (node.get("Rows Kept in Pass"), node["Passes"]) == (db.value(coded), 1), where


def test_every_listed_condition_runs_inside_the_pass(db):
    create_typed_table(db, DIMS)
    db.run("SET TimeZone = 'Europe/Berlin'")
    conditions = {
        "<->": [
            *(f"i2 {operator} 1::bigint" for operator in ("=", "<>", "<", "<=", ">", ">=")),
            "7 > i4",
            "i8 = ANY ('{0,1,2,7,-1,32767,-32768,5,NULL}')",
            "i8 NOT IN (1, 2)",
            "f4 = 0 OR f4 > 0.1::float8",
            "f8 >= 'NaN' OR f8 IS NULL",
            "n = 1.00 AND flag",
            "n IN (10, 'NaN') AND flag IS NOT TRUE",
            "tags && '{a,é}' OR (NOT flag AND i2 IS NOT NULL)",
            "tags @> '{a,ab}'",
            "'postgres' = ANY (tags)",
        ],
        "<=>": [
            "day > '2026-03-29 12:00'::timestamp",
            "clock < '2020-01-01'::timestamptz",
            "at >= '2026-06-01'::date",
            "at > now() - interval '100 years'",
            "lower(word) = 'a' AND feeling = 'ok'",
            "numbers @> ARRAY[7]",
        ],
        "<#>": [
            "word = current_user",
            "short IN ('a', 'A')",
            "token = '00000000-0000-0000-0000-000000000002'",
            "weights && '{-0,NaN}' OR amounts @> '{1.000}'",
        ],
    }
    for operator, each in conditions.items():
        for where in each:
            assert_sifted(db, where, "typed", f"e {operator} {QUERY}")


@pytest.mark.parametrize("is_newer", [False, True])
def test_of_two_indexes_the_one_with_the_filter_column_is_used(backend_db, is_newer):
    definitions = ["e array_l2_ops, tenant", "e array_l2_ops"][:: -1 if is_newer else 1]
    tenant_table(backend_db, columns=definitions[0])
    backend_db.run(f"CREATE INDEX ON t USING exact ({definitions[1]})")
    assert_sifted(backend_db, "tenant = 7")
    assert_sifted(backend_db, "tenant = 0")


def test_other_conditions_run_outside_the_pass(backend_db):
    db = backend_db
    create_typed_table(db, DIMS)
    outside = ["word < 'ab'", "feeling > 'sad'", "word = 'a' OR id % 2 = 0", "tags <@ '{a,A}'"]
    if db.value("SELECT 'a' = 'A' COLLATE loose"):
        outside += ["word = 'a' COLLATE loose", "tags && '{a}' COLLATE loose"]
    for where in outside:
        assert "Filter in Pass" not in nearest(db, where, "typed", f"e <#> {QUERY}")
    node = nearest(db, "word = 'a' AND id % 2 = 0", "typed", f"e <#> {QUERY}")
    assert node["Filter in Pass"] == "(word = 'a'::text)"


@pytest.mark.parametrize(
    "value",
    [
        "(SELECT current_setting('app.tenant')::integer)",
        "current_setting('app.tenant')::integer",
        "current_tenant()",
        "ANY (ARRAY(SELECT current_tenant()))",
        "ANY (SELECT current_tenant())",
    ],
)
def test_a_policy_runs_inside_the_pass(db, value):
    tenant_table(db)
    db.run(f"""CREATE FUNCTION current_tenant() RETURNS integer STABLE LANGUAGE plpgsql
                 AS $$BEGIN RETURN current_setting('app.tenant'); END$$;
               ALTER TABLE t ENABLE ROW LEVEL SECURITY;
               CREATE POLICY p ON t USING (tenant = {value});
               SET ROLE pg_read_all_data""")
    for tenant in (0, 7, 5):
        db.run(f"SET app.tenant = {tenant}")
        assert_sifted(db, "true")
        db.run("RESET enable_seqscan; RESET enable_sort")
        assert plan_nodes(db, f"SELECT id FROM t ORDER BY e <-> {QUERY} LIMIT 5")


def test_a_generic_plan_sifts_by_each_value(db):
    tenant_table(db)
    db.run(f"""CREATE INDEX ON t (tenant); SET plan_cache_mode = force_generic_plan;
               PREPARE q (integer) AS SELECT id FROM t WHERE $1 IS NULL OR tenant = $1
                 ORDER BY e <-> {QUERY} LIMIT 5""")
    kept = [plan_nodes(db, f"EXECUTE q({n})")[0].get("Rows Kept in Pass") for n in (0, 7, "NULL")]
    assert kept == [3600, 6, None]


def test_each_outer_row_has_its_own_sieve_or_all_share_one(db):
    tenant_table(db)
    data.create_table(db, "q", gaussian(30, DIMS, 5))
    for where, kept, most_passes in [("tenant = q.id", 3600 + 11 * 6, 30), ("tenant = 7", 180, 4)]:
        sql = f"""SELECT q.id, n.id FROM q, LATERAL (
                    SELECT id FROM t WHERE {where} ORDER BY t.e <-> q.e LIMIT 3) n"""
        expected = db.run(f"SET enable_indexscan = off; {sql}")
        assert db.run(f"RESET enable_indexscan; {sql}") == expected
        [node] = plan_nodes(db, sql)
        assert node["Rows Kept in Pass"] == kept and node["Passes"] <= most_passes


def test_the_other_side_raises_no_error_that_no_row_would(db):
    tenant_table(db)
    db.run(f"""CREATE FUNCTION fails(integer) RETURNS integer STABLE LANGUAGE plpgsql
                 AS 'BEGIN RAISE data_exception; END';
               SET plan_cache_mode = force_generic_plan; {FORCE_INDEX}""")
    for other in ("1 / $1", "(SELECT fails(0))", "fails($1)", "(SELECT id FROM t)"):
        for where, rows in [("id < 0 AND tenant = {}", 0), ("id + 0 >= 0 OR tenant = {}", 5)]:
            db.run(f"""DEALLOCATE ALL; PREPARE q (integer) AS SELECT id FROM t
                       WHERE {where.format(other)} ORDER BY e <-> {QUERY} LIMIT 5""")
            assert plan_nodes(db, "EXECUTE q(0)")[0]["Actual Rows"] == rows


def test_the_query_is_computed_only_if_the_sieve_keeps_a_row_that_passes(db):
    tenant_table(db)
    db.run(f"UPDATE t SET e = NULL WHERE tenant = 8; {FORCE_INDEX}")
    sql = "SELECT id FROM t WHERE {} ORDER BY e <-> (SELECT e FROM t) LIMIT 5"
    assert db.run(sql.format("tenant = 5")) == db.run(sql.format("tenant = 7 AND id + 0 < 0")) == []
    for tenant in (7, 8):
        with raises("21000"):
            db.run(sql.format(f"tenant = {tenant}"))


@pytest.mark.parametrize(("rows", "dims"), [(6000, 1), (6000, DIMS), (300, 9000)])
def test_filter_columns_follow_updates_deletes_and_reused_slots(db, rows, dims):
    tenant_table(db, rows, dims, "tenant, (-id), (id % 3), (id % 5), (id % 7), e array_l2_ops")
    distance = f"e <-> {vector_text(gaussian(1, dims, 99)[0])}"
    for change in [
        "UPDATE t SET tenant = 7 WHERE id % 20 = 0",
        "UPDATE t SET tenant = NULL WHERE id % 40 = 0",
        "INSERT INTO t SELECT -id, NULL, 7 FROM generate_series(1, 1100) id",
        "DELETE FROM t WHERE id % 3 = 0 OR id < 0",
        "INSERT INTO t SELECT id + 10000, e, 7 FROM t WHERE id % 2 = 0",
    ]:
        db.run(change)
        nearest(db, "tenant = 7", distance=distance)
        db.run("VACUUM (INDEX_CLEANUP on) t")
        # For 3 ms after an update, the worker's copy may lag, and count rows that VACUUM removed.
        db.run("SELECT pg_sleep(0.004)")
        for where in ("tenant = 7 AND id % 5 < 3", "tenant IS NULL"):
            assert_sifted(db, where, distance=distance)
        assert "failed" not in db.column("SELECT status FROM pgexact_verify('t_l2')")


def test_searches_that_share_a_pass_keep_their_own_tenants(worker_db):
    db = worker_db
    tenant_table(db)

    def search(tenant):
        with db.another() as reader:
            reader.run(FORCE_INDEX)
            sql = f"SELECT id FROM t WHERE tenant = {tenant} ORDER BY e <-> {QUERY} LIMIT 3"
            return {tuple(reader.column(sql)) for _ in range(60)}

    tenants = [0, 7, 8, 9, 10, 5]
    with ThreadPoolExecutor(len(tenants)) as pool:
        found = list(pool.map(search, tenants))
    db.run("DROP INDEX t_l2")
    assert found == [search(tenant) for tenant in tenants]


def test_verify_finds_a_wrong_filter_value(backend_db):
    db = backend_db
    define = "CREATE OR REPLACE FUNCTION f(integer) RETURNS integer IMMUTABLE LANGUAGE plpgsql AS "
    db.run(f"{define} 'BEGIN RETURN $1; END'")
    tenant_table(db, 100, columns="e array_l2_ops, f(id)")
    db.run(f"{define} 'BEGIN RETURN least($1, 96); END'")
    assert "3 of 100 rows differ" in db.column("SELECT detail FROM pgexact_verify('t_l2')")[1]


def test_unsuitable_definitions_are_refused(backend_db):
    db = backend_db
    db.run("CREATE TABLE t (id integer, e real[], f real[], j jsonb, c point, k jsonb[])")
    for columns, hint in [
        ("(id)", "Name an operator class"),
        ("(e)", "Name an operator class"),
        ("(id) INCLUDE (e)", "Name an operator class"),
        ("(e array_l2_ops, f array_ip_ops)", "an index for each"),
        ("(e array_l2_ops, k)", "Index an expression"),
        ("(e array_l2_ops) INCLUDE (c)", "Index an expression"),
    ]:
        with raises("42804", hint):
            db.run(f"CREATE INDEX ON t USING exact {columns}")
    with raises("54011"):
        db.run(f"CREATE INDEX ON t USING exact (e array_l2_ops{', id' * 9})")
    db.run(f"CREATE INDEX ON t USING exact (e array_l2_ops, f, (j ->> 'lang'){', id' * 6})")
    create_index(db)


@pytest.mark.parametrize("columns", ["(e array_l2_ops) INCLUDE (c)", "(e array_l2_ops, c)"])
def test_a_column_may_change_only_to_a_type_that_the_index_takes(backend_db, columns):
    db = backend_db
    data.create_table(db, "t", gaussian(3000, DIMS))
    db.run(f"""ALTER TABLE t ADD c text; UPDATE t SET c = id % 50; ANALYZE t;
               CREATE INDEX ON t USING exact {columns}""")
    if "INCLUDE" in columns:
        with raises("42804", "cannot have type character"):
            db.run("ALTER TABLE t ALTER c TYPE bpchar")
    else:
        db.run("ALTER TABLE t ALTER c TYPE char(9)")
        assert_sifted(db, "c = '7 '")
    db.run("ALTER TABLE t ALTER c TYPE varchar; INSERT INTO t SELECT -1, e, c FROM t WHERE id = 7")
    assert_sifted(db, "c = '7'")


@pytest.mark.parametrize(
    ("zone", "change"), [("Europe/Berlin", "2026-10-25"), ("America/Sao_Paulo", "2018-11-04")]
)
def test_unlike_kinds_of_time_compare_rightly_where_the_clocks_change(backend_db, zone, change):
    db, columns = backend_db, ["day", "clock", "at"]
    db.run(f"""SET TimeZone = '{zone}';
               CREATE TABLE t AS SELECT n AS id, ARRAY[n, 0]::real[] AS e, at::date AS day,
                   at::timestamp AS clock, at
                 FROM generate_series(-12, 12) n,
                   LATERAL (SELECT '{change}'::timestamptz + n * interval '30 min') s (at);
               CREATE INDEX ON t USING exact (e array_l2_ops, day, clock, at);
               SET pgexact.debug_way = index""")
    for column, other in permutations(columns, 2):
        tests = [f"{operator} o.{other}" for operator in ("<", "<=", "=", "<>", ">=", ">")]
        for test in [*tests, "= ANY (o.later)"]:
            sql = f"""SELECT ARRAY(SELECT id FROM t WHERE {column} {test}
                                   ORDER BY e <-> '{{-99,0}}' LIMIT 25)
                      FROM (SELECT *, array_agg({other}) OVER (ORDER BY id DESC) AS later FROM t) o
                      ORDER BY id"""
            expected = db.run(f"{FORCE_TABLE}; {sql}")
            assert db.run(f"{FORCE_INDEX}; {sql}") == expected, (column, test)
            [node] = plan_nodes(db, sql)
            assert "Filter in Pass" in node and node["Finished Sequentially"] == 0
