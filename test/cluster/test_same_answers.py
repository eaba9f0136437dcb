"""With an index, a query gives the rows that it gave without one, and raises no new error."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import QUICK_DEVICES
from harness import data
from harness.cluster import Cluster, program, wait_until
from reference import gaussian, raises
from scans import FORCE_INDEX, FORCE_TABLE, create_index, plan_nodes, uses_index, vector_text

QUERY = vector_text(gaussian(1, 8, 5)[0])
LATERAL = "SELECT u.id, n.* FROM users u, LATERAL ({}) n"


@pytest.fixture(params=["backend", *QUICK_DEVICES])
def place(request):
    return request.param


@pytest.fixture
def shop(db):
    """Only items of kind 1 have a number as their price, and only user 1 likes any."""
    data.create_table(db, "t", gaussian(3000, 8))
    db.run("""ALTER TABLE t ADD kind integer, ADD price text;
              UPDATE t SET kind = id % 10,
                price = CASE id % 10 WHEN 1 THEN id % 7 || '' ELSE 'n/a' END;
              CREATE TABLE users AS SELECT id, e FROM t WHERE id BETWEEN 1 AND 3;
              CREATE TABLE likes AS SELECT 1 AS user_id, id AS item_id FROM t;
              CREATE TABLE kinds AS SELECT kind, kind = 1 AS on_sale
                FROM generate_series(0, 9) kind;
              CREATE FUNCTION only_if(allowed boolean, value anyelement) RETURNS anyelement
                LANGUAGE plpgsql STABLE COST 1000 AS 'BEGIN ASSERT allowed; RETURN value; END';
              CREATE INDEX ON t (kind)""")
    create_index(db)
    db.run("ANALYZE t, users, likes, kinds; SET jit = off")
    return db


def same_rows(db, sql):
    db.run(FORCE_TABLE)
    expected = db.run(sql)
    db.run(FORCE_INDEX)
    assert plan_nodes(db, sql, options="VERBOSE")
    assert sorted(db.run(sql)) == sorted(expected)
    return expected


@pytest.mark.parametrize("table", ["t", "parted"])
def test_hashed_subquery_in_a_later_sort_key_follows_the_outer_row(shop, table):
    partition(shop)
    search = f"""SELECT t.id IN (SELECT item_id FROM likes WHERE user_id = u.id) AS liked
                 FROM {table} t ORDER BY t.e <-> u.e, liked DESC LIMIT 2"""
    rows = same_rows(shop, LATERAL.format(search))
    assert [liked for _, liked in rows] == [True, True, False, False, False, False]


def partition(db):
    db.run("""CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
              CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (1500);
              CREATE TABLE high PARTITION OF parted DEFAULT;
              INSERT INTO parted TABLE t; ANALYZE parted""")
    create_index(db, table="parted")


def test_partitions_that_take_turns_each_rebuild_their_hashed_subquery(shop):
    partition(shop)
    shop.run("INSERT INTO users SELECT id % 2, e FROM t WHERE id BETWEEN 1500 AND 1530")
    search = """SELECT t.id,
                  t.id % 2 = 0 AND t.id IN (SELECT item_id FROM likes WHERE user_id = u.id)
                FROM parted t ORDER BY t.e <-> u.e LIMIT 12"""
    same_rows(shop, LATERAL.format(search))


@pytest.mark.parametrize(
    "condition",
    [
        "t.e <-> u.e < CASE WHEN {likes_any} THEN 0.1 ELSE 2 END",
        "t.e <-> CASE WHEN {likes_any} THEN u.e ELSE {query} END < 2",
        "t.kind = ({likes_any})::integer",
    ],
    ids=["limit", "query", "other index"],
)
def test_hashed_subquery_in_a_condition_follows_the_outer_row(shop, condition):
    likes_any = "5 IN (SELECT item_id FROM likes WHERE user_id = u.id)"
    search = f"""SELECT t.id FROM t WHERE {condition.format(likes_any=likes_any, query=QUERY)}
                 ORDER BY t.e <-> u.e LIMIT 5"""
    assert len({user for user, _ in same_rows(shop, LATERAL.format(search))}) > 1


def test_later_sort_key_sees_only_rows_that_the_join_keeps(shop):
    sql = f"""SELECT id FROM t JOIN kinds USING (kind) WHERE on_sale
              ORDER BY e <-> {QUERY}, price::integer LIMIT 3"""
    assert len(same_rows(shop, sql)) == 3


def test_first_sort_key_raises_only_for_rows_that_the_join_keeps(shop):
    shop.run("UPDATE t SET e[1] = 1e30 WHERE id = 9")
    join = "SELECT id FROM t JOIN kinds USING (kind) WHERE {} ORDER BY {} LIMIT 400"
    overflowing = f"(e <-> {QUERY}) * 1e290"
    assert len(same_rows(shop, join.format("on_sale", overflowing))) == 300
    assert same_rows(shop, join.format("on_sale AND id = 2 * t.kind", "e <-> '{1,2}'")) == []
    with raises("22003"):
        shop.run(join.format("NOT on_sale AND id % 10 = 9", overflowing))
    with raises("22000", "dimensions"):
        shop.run(join.format("on_sale", "e <-> '{1,2}'"))


def test_condition_after_a_threshold_sees_only_rows_within_it(shop):
    near = f"e <-> {QUERY} < 2"
    assert same_rows(shop, f"SELECT id FROM t WHERE {near} AND only_if({near}, true)")


def test_guarded_distance_is_not_computed(shop):
    guarded = "CASE WHEN e <+> e > 0 THEN e <-> '{1,2}' < 1 ELSE false END"
    sql = f"SELECT id FROM t WHERE {guarded} ORDER BY e <-> '{{1,2}}' LIMIT 1"
    assert same_rows(shop, sql) == []


@pytest.mark.parametrize(
    "rest",
    [
        "ORDER BY t.e <-> only_if(u.id < 3, u.e) LIMIT 2",
        "ORDER BY t.e <-> (SELECT e FROM users WHERE id BETWEEN 1 AND u.id - 1) LIMIT 2",
        "AND t.e <-> u.e < only_if(u.id < 3, 3) OFFSET 0",
    ],
    ids=["query", "subquery", "limit"],
)
def test_query_and_limit_are_computed_only_if_a_row_passes_the_filters(shop, rest):
    assert same_rows(shop, LATERAL.format(f"SELECT t.id FROM t WHERE t.kind = u.id * 4 {rest}"))


def test_limit_behind_another_threshold_is_computed_only_if_a_row_passes_that(shop):
    search = """SELECT t.id FROM t WHERE t.e <-> u.e < 3 - u.id
                AND t.e <-> u.e < only_if(u.id < 3, 9) OFFSET 0"""
    assert same_rows(shop, LATERAL.format(search))


def test_partial_index_that_a_join_implies_leaves_out_the_same_rows_without_it(shop):
    shop.run("""DROP INDEX t_l2; UPDATE t SET kind = NULL WHERE id % 4 = 0; SET work_mem = '64kB';
                CREATE FUNCTION of_a_kind(integer, real[]) RETURNS real[] LANGUAGE plpgsql IMMUTABLE
                  AS 'BEGIN ASSERT $1 IS NOT NULL; RETURN $2; END';
                CREATE INDEX ON t USING exact (of_a_kind(kind, e) array_l2_ops)
                  WHERE kind IS NOT NULL""")
    sql = f"""SELECT id FROM t JOIN kinds USING (kind)
              ORDER BY of_a_kind(t.kind, e) <-> {QUERY} LIMIT 2900"""
    assert len(same_rows(shop, sql)) == 2250
    assert plan_nodes(shop, sql)[0]["Finished Sequentially"] == 1


def test_look_ahead_evaluates_nothing_past_a_limit(shop):
    sql = """SELECT n.id FROM (SELECT * FROM users WHERE only_if(id < 3, true)) u,
             LATERAL (SELECT id FROM t ORDER BY t.e <-> u.e LIMIT 2) n LIMIT 3"""
    assert len(same_rows(shop, sql)) == 3


@pytest.mark.parametrize(
    ("statement", "left"),
    [
        ("UPDATE arrivals a SET kind = -1 FROM t WHERE {}", 30),
        ("DELETE FROM arrivals a USING t WHERE {}", 0),
        ("MERGE INTO arrivals a USING t ON {} WHEN MATCHED THEN UPDATE SET kind = -1", 30),
    ],
)
def test_write_to_a_partitioned_table_by_a_threshold_join(shop, statement, left):
    shop.run("""CREATE TABLE arrivals (LIKE t) PARTITION BY RANGE (id);
                CREATE TABLE early PARTITION OF arrivals FOR VALUES FROM (0) TO (9);
                CREATE TABLE late PARTITION OF arrivals DEFAULT;
                INSERT INTO arrivals SELECT * FROM t WHERE id < 30; ANALYZE arrivals""")
    plan = shop.column(f"EXPLAIN (ANALYZE, VERBOSE) {statement.format('t.e <-> a.e < 0.1')}")
    assert "Exact Scan" in "".join(plan)
    assert shop.column("SELECT kind FROM arrivals") == [-1] * left


def test_search_in_a_subquery_is_right_after_a_concurrent_update(shop):
    nearest_liked = """(SELECT count(*) FROM t WHERE t.e <-> u.e < 0.01 AND (t.id < 0
                       OR t.id IN (SELECT item_id FROM likes WHERE user_id = u.id)))"""
    sql = f"UPDATE users u SET e = e WHERE {nearest_liked} < 9 RETURNING id, {nearest_liked}"
    shop.run(FORCE_INDEX)
    assert plan_nodes(shop, sql, options="COSTS")
    with shop.another() as other, ThreadPoolExecutor(1) as pool:
        other.run("BEGIN; UPDATE users SET e = e")
        waiting = pool.submit(shop.run, sql)
        wait_until(lambda: other.run("SELECT FROM pg_locks WHERE NOT granted"), "the lock")
        other.run("COMMIT")
        assert sorted(waiting.result()) == [(1, 1), (2, 0), (3, 0)]


def test_database_made_again_with_the_same_oid_is_not_answered_from_the_old_one(worker_db):
    db, template = worker_db, f"{worker_db.name}_template"
    db.run(f"CREATE DATABASE {template} TEMPLATE ready")
    with db.cluster.connect(template) as original:
        original.run("""CREATE TABLE t AS
                        SELECT id, ARRAY[id, id]::real[] AS e FROM generate_series(1, 3000) id""")
        create_index(original)
    for x in (100000, -100000):
        db.run(f"CREATE DATABASE again TEMPLATE {template} OID 4000000")
        with db.cluster.connect("again") as again:
            assert again.run("SELECT FROM pgexact_resident") == []
            nearest = f"SELECT id FROM t ORDER BY e <-> ARRAY[{x}, {x}] LIMIT 1"
            again.run(f"INSERT INTO t VALUES ({x}, ARRAY[{x}, {x}]); {FORCE_INDEX}")
            assert again.column(nearest) == [x] and plan_nodes(again, nearest)
        db.run("DROP DATABASE again (FORCE)")
    db.run(f"DROP DATABASE {template} (FORCE)")


@pytest.mark.parametrize("loaded_first", ["pgexact", "other"])
def test_node_is_not_offered_where_another_extension_replaces_the_heap_scan(shop, loaded_first):
    shop.run("CREATE TABLE elsewhere AS TABLE t")
    create_index(shop, table="elsewhere")
    libraries = ["pgexact", program("other_extension.so")]
    with shop.another() as db:
        for library in libraries if loaded_first == "pgexact" else reversed(libraries):
            db.run(f"LOAD '{library}'")
        near = f"WHERE e <-> {QUERY} < 2"
        db.run(FORCE_INDEX)
        assert plan_nodes(db, f"SELECT id FROM t {near}")
        assert db.run(f"SELECT id FROM elsewhere {near}") == []


@pytest.mark.parametrize("node", ["on", "off"])
def test_expired_snapshot_raises_instead_of_losing_rows(backend_db, node):
    if not backend_db.run("SELECT FROM pg_settings WHERE name = 'old_snapshot_threshold'"):
        pytest.skip("this server has no old_snapshot_threshold")
    sql = f"SELECT id FROM t ORDER BY e <-> {QUERY} LIMIT 3"
    settings = {"old_snapshot_threshold": 0}
    with Cluster(settings) as cluster, cluster.connect() as db, cluster.connect() as writer:
        db.run("CREATE EXTENSION pgexact")
        data.create_table(db, "t", gaussian(3000, 8))
        create_index(db)
        db.run(f"{FORCE_INDEX}; SET pgexact.enable_scan_node = {node}")
        db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert len(db.column(sql)) == 3 and uses_index(db, sql)
        writer.run("UPDATE t SET e = array_fill(9, '{8}') WHERE id < 9")

        def search_on():
            writer.run("VACUUM t")
            db.run(sql)

        with raises("72000"):
            wait_until(search_on, "the snapshot to expire", 30)


@pytest.mark.parametrize(
    ("node", "table", "rest"),
    [
        ("on", "parted", "WHERE (SELECT true) ORDER BY t.e <-> u.e"),
        ("off", "parted", "ORDER BY t.e <-> u.e"),
        ("off", "t", "ORDER BY t.e <-> CASE WHEN {liked} THEN u.e ELSE array_fill(1, '{{8}}') END"),
    ],
    ids=["under a Result", "plain scans of partitions", "plain scan's query"],
)
def test_index_is_left_out_where_postgresql_would_keep_a_stale_subquery(shop, node, table, rest):
    partition(shop)
    shop.run("INSERT INTO users SELECT id % 2, e FROM t WHERE id BETWEEN 1500 AND 1530")
    liked = "{} IN (SELECT item_id FROM likes WHERE user_id = u.id)"
    sql = LATERAL.format(f"""SELECT t.id, t.id % 2 = 0 AND {liked.format("t.id")} FROM {table} t
                             {rest.format(liked=liked.format(5))} LIMIT 12""")
    expected = shop.run(f"{FORCE_TABLE}; {sql}")
    shop.run(f"{FORCE_INDEX}; SET pgexact.enable_scan_node = {node}")
    assert shop.run(sql) == expected and not uses_index(shop, sql)


@pytest.mark.parametrize("rows", [65, 66, 67])
def test_fallback_sort_that_is_just_full_ends_cleanly(shop, rows):
    """For LIMIT 1 the sort keeps 66 rows, and here they all tie."""
    sql = f"""SELECT id FROM t WHERE id < {rows} ORDER BY e <-> (SELECT NULL::real[]), id < 0
              FETCH FIRST 1 ROW WITH TIES"""
    assert len(same_rows(shop, sql)) == rows
