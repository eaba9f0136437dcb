"""The scan node picks its way when it runs: a plain search, a mask, another index or the table."""

import pytest

from harness import data
from reference import gaussian
from scans import assert_same_order, create_index, plan_nodes, vector_text

ROWS, DIMS = 30_000, 64
DISTANCE = f"e <-> {vector_text(gaussian(1, DIMS, 99)[0])}"
on_the_backend = pytest.mark.parametrize("place", ["backend"])


@pytest.fixture
def db(db):
    """Tenant 0 has 60% of the rows, tenant 1 has 3%, and each of the others has 3 rows."""
    data.create_table(db, "bare", gaussian(ROWS, DIMS))
    db.run("""CREATE TABLE t WITH (fillfactor = 90, autovacuum_enabled = off) AS
                SELECT id, e, tenant, ARRAY[tenant] AS tags, point(tenant, 0) AS place,
                  id / 10 AS document
                FROM bare, LATERAL (SELECT CASE WHEN id % 100 < 60 THEN 0 WHEN id % 100 < 63 THEN 1
                                      ELSE 2 + id % 10000 END) s (tenant);
              CREATE INDEX ON t (tenant); CREATE INDEX ON t (document);
              CREATE INDEX ON t USING gin (tags); CREATE INDEX ON t USING gist (place);
              CREATE INDEX ON t USING brin (id) WITH (pages_per_range = 4);
              CREATE TABLE access AS SELECT id AS document, id % 33 AS reader
                FROM bare WHERE id < 3000;
              CREATE INDEX ON access (document, reader); CREATE INDEX ON access (reader)""")
    create_index(db)
    db.run("UPDATE t SET tenant = tenant WHERE id % 11 = 0; ANALYZE t, access")
    db.run("SET plan_cache_mode = force_generic_plan")
    return db


def search(db, where, value, limit=10, tables="t"):
    """Under a generic plan, with the planner's own choice. Returns the node's figures."""
    sql = f"SELECT id, {DISTANCE} FROM {tables} WHERE {where} ORDER BY 2 LIMIT {limit}"
    expected = db.run(f"SET enable_indexscan = off; {sql.replace('$1', str(value))}")
    db.run(f"RESET enable_indexscan; DEALLOCATE ALL; PREPARE q (integer) AS {sql}")
    assert_same_order(db.run(f"EXECUTE q({value})"), expected)
    [node] = plan_nodes(db, f"EXECUTE q({value})")
    return node


def listed(node):
    return node.get("Rows Listed by Other Indexes")


@pytest.mark.parametrize(
    "where",
    [
        "tenant = $1",
        "tags @> ARRAY[$1]",
        "place <@ box(point($1, 0), point($1, 0))",
        "tenant = (SELECT $1)",
        "tenant = $1 OR tags @> ARRAY[-1]",
    ],
)
def test_another_index_is_used_only_if_it_lists_few_rows(db, where):
    large = search(db, where, 0)
    assert listed(large) is None and large["Passes"] == 1 and large["Rows Verified"] < 40
    assert large["Plans"][-1]["Actual Loops"] == 0
    medium = search(db, where, 1)
    assert listed(medium) >= 900 and medium["Rows Verified"] < 40 and medium["Candidates"] < 40
    small = search(db, where, 72)
    assert (small["Passes"], small["Rows Verified"], small["Finished by Other Index"]) == (0, 3, 1)


def test_whole_blocks_restrict_the_pass(db):
    db.run("CLUSTER t USING t_document_idx; ANALYZE t")
    node = search(db, "id BETWEEN $1 AND 1500", 300)
    assert 1200 <= node["Rows Kept in Pass"] < 4000 and node["Rows Verified"] < 40


def test_stale_statistics_do_not_lose_the_index(db):
    db.run("UPDATE t SET tenant = 99999 WHERE tenant = 0")
    node = search(db, "tenant = 99999 AND $1 = 0", 0)
    assert listed(node) is None and node["Rows Verified"] < 40


def test_a_mask_is_made_when_the_near_rows_all_fail(db):
    db.run(f"""UPDATE t SET tenant = -1 WHERE id IN (
                 SELECT id FROM bare ORDER BY {DISTANCE} DESC LIMIT 6000)""")
    db.run("VACUUM ANALYZE t")
    node = search(db, "tenant = $1", -1)
    assert listed(node) == 6000 and node["Candidates"] < 6000


@pytest.mark.parametrize(
    ("tables", "where"),
    [
        ("t", "document IN (SELECT document FROM access WHERE reader = $1)"),
        ("t", "EXISTS (SELECT FROM access a WHERE a.document = t.document AND reader = $1)"),
        ("t JOIN access USING (document)", "reader = $1"),
    ],
)
def test_the_keys_of_a_join_restrict_the_pass(db, tables, where):
    node = search(db, where, 7, tables=tables)
    assert listed(node) >= 900 and node["Rows Verified"] < 40
    assert search(db, where, -1, tables=tables)["Passes"] == 0
    db.run("DROP INDEX t_l2; CREATE INDEX ON t USING exact (e array_l2_ops, document)")
    node = search(db, where, 7, tables=tables)
    assert listed(node) is None and 900 <= node["Rows Kept in Pass"] < 1100


def test_the_keys_of_a_policy_restrict_the_pass(db):
    db.run("""ALTER TABLE t ENABLE ROW LEVEL SECURITY;
              CREATE POLICY p ON t USING (document IN (
                SELECT document FROM access WHERE reader = current_setting('app.reader')::integer));
              SET app.reader = 7; SET ROLE pg_read_all_data""")
    node = search(db, "$1 = 0", 0)
    assert listed(node) >= 900 and node["Candidates"] < 40


def for_each_query(db, rest):
    """Returns the node's figures, if there is one."""
    db.run("""CREATE TABLE IF NOT EXISTS q AS SELECT id, e[2:] || e[1] AS e FROM bare LIMIT 100;
              ANALYZE q""")
    sql = f"SELECT q.id, t.id, q.e <-> t.e FROM q, {rest}"
    expected = db.run(f"SET enable_indexscan = off; {sql}")
    assert sorted(db.run(f"RESET enable_indexscan; {sql}")) == sorted(expected) != []
    return next(iter(plan_nodes(db, sql)), None)


@pytest.mark.parametrize(
    "rest",
    [
        "LATERAL (SELECT * FROM t WHERE id % 3001 < 2 ORDER BY q.e <-> t.e LIMIT 15) t",
        "t WHERE t.id % 3001 < 2 AND q.e <-> t.e < 11",
    ],
    ids=["order", "threshold"],
)
def test_later_searches_start_from_the_rows_that_one_scan_found(db, rest):
    """Some of those rows are heap-only tuples, for which the index has other TIDs."""
    for way in ("listed_rows", "auto"):
        db.run(f"SET pgexact.debug_way = {way}")
        node = for_each_query(db, rest)
        assert node.get("Finished Sequentially", 0) <= 1
        assert way == "auto" or node["Finished by Other Index"] == 99


@on_the_backend
@pytest.mark.parametrize(
    "where",
    [
        "id % 3001 = q.id",
        "id % 3001 = current_setting('my.id')::int",
        "EXISTS (SELECT WHERE t.id % 3001 = current_setting('my.id')::int OFFSET 0)",
    ],
    ids=["parameter", "stable", "subquery"],
)
def test_rows_are_not_remembered_under_a_filter_that_changes(db, where):
    db.run("SET pgexact.debug_way = listed_rows; SET my.id = 0")
    nearest = f"SELECT id FROM t WHERE {where} ORDER BY q.e <-> t.e LIMIT 15"
    sql = f"SELECT set_config('my.id', q.id::text, true), ARRAY({nearest}) FROM bare q WHERE id < 4"
    assert [{each % 3001 for each in ids} for _, ids in db.run(sql)] == [{0}, {1}, {2}, {3}]
    assert plan_nodes(db, sql)[0]["Finished Sequentially"] == 4


@on_the_backend
@pytest.mark.parametrize("rest", ["AND q.e <-> t.e < 11", "ORDER BY 3 LIMIT 10"])
def test_a_join_with_few_pairs_does_not_search_for_each_row(db, rest):
    db.run("ALTER TABLE t ADD g int; UPDATE t SET g = id % 3000; ANALYZE t")
    for where in ("t.g = 7", "t.g = q.id", "t.document = 7"):
        assert for_each_query(db, f"t WHERE {where} {rest}") is None
    assert for_each_query(db, f"t WHERE t.g < 2000 {rest.replace('11', '8')}")["Passes"] > 0


@on_the_backend
def test_list_that_outgrows_work_mem_loses_no_row(db):
    db.run("SET work_mem = '64kB'; SET pgexact.debug_way = listed_rows")
    assert listed(search(db, "tenant = $1", 0, 300)) >= 18_000


@on_the_backend
def test_keys_that_are_too_many_to_read_restrict_nothing(db):
    db.run("""DROP INDEX t_l2; CREATE INDEX ON t USING exact (e array_l2_ops, id);
              CREATE TABLE wanted WITH (autovacuum_enabled = off) AS
                SELECT id, 0 AS list FROM t WHERE id < 9; ANALYZE wanted;
              CREATE INDEX ON wanted (id)""")
    db.run("INSERT INTO wanted SELECT n, 1 FROM generate_series(40000, 9, -1) n")
    node = search(db, "list = $1", 1, tables="t JOIN wanted USING (id)")
    assert "Join Key" in node and "Rows Kept in Pass" not in node


@on_the_backend
def test_keys_follow_the_outer_row_through_a_hash_join(db):
    db.run("""CREATE TABLE teams AS SELECT n AS reader, n AS team FROM generate_series(0, 32) n;
              DROP INDEX access_reader_idx, access_document_reader_idx; ANALYZE teams""")
    sql = f"""SELECT ARRAY(SELECT id FROM t WHERE document IN (SELECT document FROM access
                JOIN teams USING (reader) WHERE team = n) ORDER BY {DISTANCE} LIMIT 40)
              FROM generate_series(1, 3) n"""
    expected = db.run(f"SET enable_indexscan = off; {sql}")
    assert db.run(f"RESET enable_indexscan; SET enable_sort = off; {sql}") == expected
    [node] = plan_nodes(db, sql)
    assert listed(node) and node["Plans"][-1]["Node Type"] == "Hash Join"


@on_the_backend
@pytest.mark.parametrize("sql_type", ["text", "text COLLATE loose", "numeric"])
def test_keys_are_looked_up_only_by_the_same_leakproof_comparison(db, sql_type):
    """The b-tree tells '7' from '07' and the collation does not. Numeric's = is not leakproof."""
    if db.value("SELECT count(*) < 2 FROM pg_collation WHERE collprovider = 'i'"):
        pytest.skip("this server has no ICU")
    db.run(f"""CREATE COLLATION loose (provider = icu, locale = 'und-u-kn', deterministic = false);
               ALTER TABLE t ALTER document TYPE {sql_type.split()[0]};
               ALTER TABLE access ALTER document TYPE {sql_type}; ANALYZE t, access""")
    if "loose" in sql_type:
        db.run("UPDATE access SET document = '0' || document")
    # The OR keeps the subquery from becoming a join.
    node = search(db, "document IN (SELECT document FROM access WHERE reader = $1) OR false", 7)
    assert (listed(node) is not None) == (sql_type == "text")


def test_the_table_is_read_in_parallel(db):
    db.run("SET parallel_setup_cost = 0; ALTER TABLE t SET (parallel_workers = 2)")
    for where, limit in [
        ("id % 9000 = $1", 10),
        (f"{DISTANCE} < 1 OR id = $1", 10),
        ("id % 2 + $1 = 3", "(SELECT 9000)"),
    ]:
        db.run("SET work_mem = '64kB'" if limit != 10 else "")
        node = search(db, where, 3, limit)
        assert node["Finished in Parallel"] == 1 and node["Plans"][-1]["Workers Planned"] == 2
    db.run("SET max_parallel_workers_per_gather = 0")
    assert search(db, "id % 9000 = $1", 3)["Finished Sequentially"] == 1


@pytest.mark.parametrize("workers", [1, 2])
def test_parallel_workers_go_past_a_guessed_limit(db, workers):
    """The node guesses a LIMIT that it cannot see, and starts again when more rows are read."""
    db.run(f"""SET parallel_setup_cost = 0; ALTER TABLE t SET (parallel_workers = {workers});
               SET parallel_leader_participation = off; SET work_mem = '64kB'""")
    assert search(db, "id % 2 + $1 = 3", 3, "(SELECT 14000)")["Finished in Parallel"] == 1
