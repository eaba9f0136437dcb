import numpy as np
import pytest

from harness import data
from reference import METRICS, assert_neighbours, calls, distances, gaussian, raises
from scans import create_index

JOIN = "SELECT * FROM knn_join('TABLE q', 'TABLE c', $1::int, $2)"


def test_every_metric_on_every_type_matches_numpy(db, sql_type, place):
    q, c = gaussian(40, 70, 1, sql_type), gaussian(1500, 70, 2, sql_type)
    data.create_table(db, "q", q, sql_type)
    data.create_table(db, "c", c, sql_type)
    for metric in METRICS:
        assert_neighbours(db.run(JOIN, 10, metric), distances(q, c, metric), 10)
    assert calls(db, "knn_join") == ((4, 0, 0) if place == "backend" else (0, 4, 0))


def test_many_blocks_and_tiles_read_each_input_once(db):
    q, c = gaussian(70, 1000, 1), gaussian(2500, 1000, 2, "float8[]")
    data.create_table(db, "q", q)
    data.create_table(db, "c", c, "float8[]")
    db.run("SET pgexact.batch_memory = '256kB'; BEGIN")
    scans = "SELECT sum(seq_scan) FROM pg_stat_xact_user_tables"
    before = db.value(scans)
    assert_neighbours(db.run(JOIN, 3, "l2"), distances(q, c, "l2"), 3)
    assert db.value(scans) - before == 2


@pytest.mark.parametrize("memory", ["'256kB'", "DEFAULT"])
@pytest.mark.parametrize(
    "join", ["knn_join($1, $2, 3, 'cosine', true)", "similarity_join($1, $2, 0.9, 'cosine')"]
)
def test_a_join_of_a_query_with_itself_reads_it_once(db, join, memory):
    rows = gaussian(1100, 1000, 1, "float8[]")
    rows[7], rows[900] = 0, rows[3]
    data.create_table(db, "c", rows, "float8[]")
    db.run(f"SET pgexact.batch_memory = {memory}; BEGIN")
    scans = "SELECT sum(seq_scan) FROM pg_stat_xact_user_tables"
    before = db.value(scans)
    found = db.run(f"SELECT * FROM {join} ORDER BY 1, 2", "TABLE c", "TABLE c")
    assert db.value(scans) - before == 1
    assert len(found) > len(rows)
    assert found == db.run(f"SELECT * FROM {join} ORDER BY 1, 2", "TABLE c", "SELECT * FROM c")


@pytest.mark.parametrize("sample", ["WHERE random() < 0.5", "TABLESAMPLE BERNOULLI (50)"])
def test_two_random_samples_stay_independent(backend_db, sample):
    data.create_table(backend_db, "c", gaussian(200, 4, 1))
    backend_db.run(f"CREATE VIEW half AS SELECT * FROM c {sample}")
    farthest = "SELECT max(distance) FROM knn_join('TABLE half', 'TABLE half', 1)"
    assert backend_db.value(farthest) > 0


def test_spilled_input_obeys_temp_file_limit(db):
    data.create_table(db, "q", gaussian(70, 1000, 1))
    data.create_table(db, "c", gaussian(2500, 1000, 2, "float8[]"), "float8[]")
    db.run("SET pgexact.batch_memory = '256kB'; SET temp_file_limit = '1MB'")
    with raises("53400"):
        db.run(JOIN, 3, "l2")


def test_float8_neighbours_that_float4_cannot_tell_apart(db):
    q, c = (1e5 + gaussian(n, 4, n, "float8[]") * 1e-4 for n in (20, 500))
    data.create_table(db, "q", q, "float8[]")
    data.create_table(db, "c", c, "float8[]")
    assert_neighbours(db.run(JOIN, 5, "l2"), distances(q, c, "l2"), 5)


def test_ties_rank_in_input_order(db):
    q, c = np.round(gaussian(12, 2, 1)), np.round(gaussian(70_000, 2, 2))
    data.create_table(db, "q", q)
    data.create_table(db, "c", c)
    assert_neighbours(db.run(JOIN, 300, "l2"), distances(q, c, "l2"), 300)


def test_k_has_no_upper_limit(db):
    data.create_table(db, "q", np.round(gaussian(12, 2, 1)))
    data.create_table(db, "c", np.round(gaussian(70_000, 2, 2)))
    assert db.value(f"SELECT count(*) FROM ({JOIN}) j", 2**31 - 1, "l2") == 12 * 70_000


@pytest.mark.parametrize(
    ("key_type", "key"),
    [("bigint", "-id"), ("text", "repeat('k', 3000) || id"), ("uuid", "md5(id::text)::uuid")],
)
def test_key_types_and_exclude_self(db, key_type, key):
    c = gaussian(60, 8)
    data.create_table(db, "c", c)
    rows = f"SELECT {key} AS key, e FROM c"
    ids = {k: i for i, k in enumerate(db.column(f"SELECT key FROM ({rows}) r"))}
    found = db.run(f"SELECT * FROM knn_join(NULL::{key_type}, $1, $1, 2, 'l2', true)", rows)
    expected = distances(c, c, "l2") + np.diag(np.full(60, np.inf))
    assert_neighbours([(ids[a], ids[b], *rest) for a, b, *rest in found], expected, 2)


def test_input_query_may_itself_use_the_worker(db):
    q, c = gaussian(10, 1100, 1), gaussian(2500, 1100, 2)
    data.create_table(db, "q", q)
    data.create_table(db, "c", c)
    nested = "SELECT id, e FROM c WHERE id % 500 > 0 OR (batch_distance(e, ARRAY[e]))[1] = 0"
    found = db.run("SELECT * FROM knn_join('TABLE q', $1, 2)", nested)
    assert_neighbours(found, distances(q, c, "l2"), 2)


def test_parallel_input_queries(db):
    c = gaussian(3000, 16)
    data.create_table(db, "c", c)
    db.run("""SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
              SET min_parallel_table_scan_size = 0; SET pgexact.batch_memory = '64kB'""")
    rows = "SELECT id, e FROM c WHERE l2_norm(e) > 0"
    assert "Gather" in db.column(f"EXPLAIN {rows}")[0]
    found = db.run("SELECT * FROM knn_join($1, $1, 2) ORDER BY query_id, rank", rows)
    assert_neighbours(found, distances(c, c, "l2"), 2)


def test_timeout_ends_a_join_and_the_session_goes_on(db):
    c = gaussian(20_000, 32)
    data.create_table(db, "c", c)
    endless = "SELECT id, e FROM c, generate_series(1, 100000)"
    db.run("SET statement_timeout = 300")
    with raises("57014"):
        db.run("SELECT count(*) FROM knn_join('TABLE c', $1, 10, 'l1')", endless)
    db.run("RESET statement_timeout; CREATE TABLE q AS SELECT * FROM c LIMIT 15")
    assert_neighbours(db.run(JOIN, 2, "l2"), distances(c[:15], c, "l2"), 2)
    assert db.run("TABLE pgexact_progress") == []


def test_compressed_and_out_of_line_values_in_any_order(backend_db):
    db, random = backend_db, np.random.default_rng(0)
    c = np.array([np.resize(np.round(gaussian(1, n, n)[0] * 9), 3000) for n in range(1, 3000, 7)])
    c[::3] = gaussian(len(c[::3]), 3000) * (random.random((len(c[::3]), 3000)) < 0.3)
    c[::10] = gaussian(len(c[::10]), 3000, 5)
    db.run("SET default_toast_compression = pglz")
    data.create_table(db, "c", c)
    db.run("CREATE TABLE q AS SELECT * FROM c WHERE id < 3")
    sizes = db.column("SELECT pg_column_size(e) FROM c")
    assert min(sizes) < 2000 and any(2100 < size < 9000 for size in sizes) and max(sizes) > 12000
    for order in ("id", "-id", "md5(id::text)"):
        found = db.run("SELECT * FROM knn_join('TABLE q', $1, 999)", f"TABLE c ORDER BY {order}")
        by_pair = [distance for *_, distance in sorted(found, key=lambda row: row[:2])]
        np.testing.assert_allclose(by_pair, distances(c[:3], c, "l2").ravel(), rtol=1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_a_few_queries_search_the_index_and_keep_their_ties(db, sql_type, metric):
    vectors = np.random.default_rng(0).integers(-1, 2, (20_000, 5)).astype("f4")
    data.create_table(db, "w", vectors, sql_type)
    db.run("""UPDATE w SET e = CASE WHEN id % 50 > 0 THEN e END WHERE id % 10 = 0; ANALYZE w;
              ALTER TABLE w ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON w USING (id % 3 > 0);
              SET max_parallel_workers_per_gather = 0""")
    joins = [
        f"""SET ROLE {role}; SELECT * FROM knn_join('SELECT id, e FROM w WHERE id < 12',
              '{candidates}', 7, '{metric}', {exclude_self})"""
        for role, candidates, exclude_self in [
            ("pg_read_all_data", "w", False),
            ("NONE", "SELECT id, e FROM w WHERE id NOT BETWEEN 20 AND 5000; -- most", True),
        ]
    ]
    expected = [db.run(join) for join in joins]
    create_index(db, metric.replace("inner_product", "ip"), sql_type, "w")
    searches = (
        "SELECT local_calls + offloaded_calls FROM pgexact_stats WHERE operation = 'index_scan'"
    )
    for join, rows in zip(joins, expected, strict=True):
        before = db.value(searches)
        assert db.run(join) == rows and len(rows) > 30
        assert db.value(searches) > before


@pytest.mark.parametrize(("metric", "near"), [("l2", 1), ("cosine", 0.1), ("inner_product", -4)])
def test_similarity_join_searches_the_index_of_either_side(db, metric, near):
    vectors = np.random.default_rng(0).integers(-1, 2, (20_000, 5)).astype("f4")
    data.create_table(db, "w", vectors)
    db.run("UPDATE w SET e = NULL WHERE id % 50 = 0; ANALYZE w")
    db.run("CREATE TABLE few AS SELECT * FROM w WHERE id < 9")
    join = f"SELECT * FROM similarity_join($1, $2, $3::float8, '{metric}') ORDER BY 1, 2"
    # The last has more pairs than a search may return.
    cases = [("few", "w", near), ("SELECT * FROM w WHERE id > 9", "few", near), ("few", "w", 99)]
    expected = [db.run(join, *case) for case in cases]
    create_index(db, metric.replace("inner_product", "ip"), table="w")
    for case, rows in zip(cases, expected, strict=True):
        db.run("SELECT pgexact_stats_reset()")
        assert db.run(join, *case) == rows and len(rows) > 30
        verified = "SELECT rows_verified FROM pgexact_stats WHERE operation = 'index_scan'"
        assert db.value(verified) >= min(len(rows), 65_536)


def test_joins_search_a_partitioned_index_and_keep_their_ties(db):
    data.create_table(db, "s", np.random.default_rng(0).integers(-1, 2, (30_000, 6)).astype("f4"))
    db.run("""CREATE TABLE w (LIKE s) PARTITION BY RANGE (id);
              CREATE TABLE high PARTITION OF w FOR VALUES FROM (9000) TO (99999)
                PARTITION BY LIST ((id % 2));
              CREATE TABLE odd PARTITION OF high FOR VALUES IN (1);
              CREATE TABLE even PARTITION OF high FOR VALUES IN (0);
              CREATE TABLE low PARTITION OF w FOR VALUES FROM (0) TO (9000);
              INSERT INTO w TABLE s; ANALYZE; SET max_parallel_workers_per_gather = 0""")
    joins = [
        "SELECT * FROM knn_join('TABLE s LIMIT 9', 'SELECT * FROM w WHERE id <> 3', 30)",
        "SELECT * FROM similarity_join('TABLE s LIMIT 9', 'w', 0) ORDER BY 1, 2",
    ]
    expected = [db.run(join) for join in joins]
    create_index(db, table="w")
    for join, rows in zip(joins, expected, strict=True):
        db.run("SELECT pgexact_stats_reset()")
        assert db.run(join) == rows and sum(calls(db, "index_scan")) == 3 * 9


def test_an_index_leaves_the_errors_about_a_query_as_they_are(db):
    data.create_table(db, "w", gaussian(20_000, 3))
    create_index(db, table="w")
    for vector, message in [("{1,2}", "different vector dimensions"), ("{1,2,NaN}", "NaN")]:
        queries = f"VALUES (1, '{{1,1,1}}'::real[]), (42, '{vector}')"
        with raises("22000", f"(?s){message}.*key 42"):
            db.run("SELECT * FROM knn_join($1, 'w', 3)", queries)


@pytest.mark.parametrize("join", ["knn_join({}, 2)", "similarity_join({}, 0.01)"])
@pytest.mark.parametrize(
    ("condition", "setting"),
    [
        ("price <> ''0.1234567''", "extra_float_digits = 0"),
        ("seen <> ''2026-06-01 12:00+05:30''", "DateStyle = 'SQL'; SET TimeZone = 'Asia/Kolkata'"),
        ("state = ''shown''", "ROLE pg_signal_backend"),
    ],
    ids=["float", "time", "schema"],
)
def test_a_search_of_the_index_keeps_the_meaning_of_its_query(backend_db, join, condition, setting):
    """Printed and parsed again, each condition would keep row 1, or name a closed schema."""
    db, sides = (
        backend_db,
        f"'SELECT 0, e FROM w WHERE id = 1', 'SELECT id, e FROM w WHERE {condition}'",
    )
    data.create_table(db, "w", gaussian(8000, 32))
    db.run(f"""CREATE SCHEMA closed; CREATE TYPE closed.state AS ENUM ('shown', 'hidden');
        ALTER TABLE w ADD price real DEFAULT 1, ADD seen timestamptz DEFAULT now(),
          ADD state closed.state DEFAULT 'shown';
        UPDATE w SET price = 0.1234567, seen = '2026-06-01 12:00+05:30', state = 'hidden'
          WHERE id = 1;
        UPDATE w SET e = (SELECT e FROM w WHERE id = 1) WHERE id = 2; ANALYZE w;
        CREATE VIEW found (query, neighbour) AS SELECT * FROM {join.format(sides)};
        GRANT SELECT ON w, found TO PUBLIC""")
    create_index(db, table="w")
    db.run("DROP EXTENSION IF EXISTS pgexact_vector; ALTER EXTENSION pgexact SET SCHEMA closed")
    assert db.column(f"SET {setting}; SELECT neighbour FROM found")[0] == 2
    db.run("RESET ROLE; SET search_path = closed")
    assert calls(db, "index_scan")[0] == 1
