"""The index on documents' tokens, for ORDER BY maxsim."""

import signal

import numpy as np
import pytest

from harness.cluster import Cluster, create_extensions, wait_for_worker
from harness.database import literal
from reference import DTYPES, gaussian, raises
from scans import FORCE_INDEX, FORCE_TABLE, assert_same_order, plan_nodes, vector_text

DIMS = 48
QUERY = gaussian(5, DIMS, 99)
SCORE = f"maxsim('{literal(QUERY)}', e)"
TOP_TEN = f"SELECT id, {SCORE} FROM t ORDER BY 2 DESC LIMIT 10"


def make_documents(count, seed=0, dims=DIMS, sql_type="real[]"):
    """From one token to more than two pages of them."""
    lengths = np.random.default_rng(seed).choice([1, 2, 7, 7, 30, 30, 260], count)
    lengths = np.minimum(lengths, 30_000 // dims)
    return np.split(gaussian(lengths.sum(), dims, seed, sql_type), np.cumsum(lengths)[:-1])


def matrix_text(matrix, sql_type="real[]"):
    if sql_type.endswith("[]"):
        return f"'{literal(matrix)}'::{sql_type}"
    return f"ARRAY[{', '.join(vector_text(row, sql_type) for row in matrix)}]::{sql_type}[]"


def insert(db, documents, first_id=0, sql_type="real[]"):
    rows = (f"({i}, {matrix_text(one, sql_type)})" for i, one in enumerate(documents, first_id))
    db.run(f"INSERT INTO t (id, e) VALUES {', '.join(rows)}")


def indexed_documents(db, count=150, dims=DIMS):
    db.run("""CREATE TABLE t (id integer, e real[]) WITH (autovacuum_enabled = off);
              CREATE INDEX i ON t USING exact (e array_maxsim_ops, (id % 5))""")
    insert(db, make_documents(count, dims=dims))


def assert_as_without_index(db, sql, *parameters):
    db.run(FORCE_TABLE)
    expected = db.run(sql, *parameters)
    db.run(FORCE_INDEX)
    assert "Exact Scan" in "".join(db.column(f"EXPLAIN {sql}", *parameters))
    assert_same_order(db.run(sql, *parameters), expected)


def assert_sound(db, score=SCORE):
    assert_as_without_index(db, f"SELECT id, {score} FROM t ORDER BY 2 DESC LIMIT 10")
    assert_as_without_index(db, f"SELECT id, {score} FROM t WHERE id % 5 = 2 ORDER BY 2 DESC")
    assert "failed" not in db.column("SELECT status FROM pgexact_verify('i')")


def test_top_ten_is_numpys(db, sql_type):
    is_array = sql_type.endswith("[]")
    db.run(f"CREATE TABLE t (id integer, e {sql_type if is_array else sql_type + '[]'})")
    documents, query = make_documents(200, sql_type=sql_type), QUERY.astype(DTYPES[sql_type])
    insert(db, documents[:100], 0, sql_type)
    db.run(f"CREATE INDEX i ON t USING exact (e {'array' if is_array else sql_type}_maxsim_ops)")
    insert(db, documents[100:], 100, sql_type)
    db.run("ANALYZE t")
    score = f"maxsim({matrix_text(query, sql_type)}, e)"
    sql = f"SELECT id, {score} FROM t ORDER BY 2 DESC LIMIT 10"
    scores = np.array([(query.astype("f8") @ one.astype("f8").T).max(1).sum() for one in documents])
    ids, found = zip(*db.run(sql), strict=True)
    assert list(ids) == np.argsort(-scores)[:10].tolist()
    np.testing.assert_allclose(found, scores[list(ids)], rtol=1e-12)
    [node] = plan_nodes(db, sql)
    assert node["Passes"] == 1 and node["Rows Verified"] < 30
    assert db.column("SELECT status FROM pgexact_verify('i')")[:2] == ["ok", "ok"]


def test_filters_thresholds_pages_and_nulls(db):
    indexed_documents(db)
    db.run(f"""INSERT INTO t VALUES (-1, NULL), (-2, array_fill(0, '{{3,{DIMS}}}')),
                 (-3, array_fill(1e30, '{{2,{DIMS}}}')), (-4, array_fill(-1e30, '{{2,{DIMS}}}'));
               CREATE INDEX ON t (id); ANALYZE t""")
    for rest in [
        "ORDER BY 2 DESC LIMIT 10",
        "ORDER BY 2 DESC NULLS LAST LIMIT 140 OFFSET 9",
        "WHERE id % 5 = 1 ORDER BY 2 DESC LIMIT 3",
        "WHERE id BETWEEN 20 AND 90 ORDER BY 2 DESC LIMIT 3",
        f"WHERE {SCORE} > 80 ORDER BY 2 DESC, 1",
        f"WHERE {SCORE} < 60 ORDER BY 2 DESC LIMIT 5",
        f"ORDER BY round({SCORE} / 5) DESC, id LIMIT 20",
    ]:
        assert_as_without_index(db, f"SELECT id, {SCORE} FROM t {rest}")
    [node] = plan_nodes(db, f"SELECT id FROM t WHERE id % 5 = 1 ORDER BY {SCORE} DESC LIMIT 3")
    assert node["Rows Kept in Pass"] == 30


def test_query_may_be_a_parameter_another_row_or_very_long(db):
    indexed_documents(db, 60)
    db.run("ANALYZE t")
    by_parameter = "SELECT id, maxsim($1::float8[], e) FROM t ORDER BY 2 DESC LIMIT 4"
    for tokens in (1, 33, 300):
        assert_as_without_index(db, by_parameter, gaussian(tokens, DIMS, tokens))
    assert_as_without_index(
        db,
        """SELECT q.id * 100 + n.id, n.score FROM t q, LATERAL (SELECT id, maxsim(q.e, e) AS score
           FROM t ORDER BY 2 DESC LIMIT 2) n WHERE q.id < 9 ORDER BY 1""",
    )


def test_query_too_long_for_a_request_reads_the_table(backend_db):
    backend_db.run(f"""CREATE TABLE t AS SELECT 1 AS id, '{{{{1}},{{2}}}}'::real[] AS e;
        CREATE INDEX ON t USING exact (e array_maxsim_ops); {FORCE_INDEX}""")
    sql = "SELECT maxsim(array_fill(1::real, '{70000,1}'), e) FROM t ORDER BY 1 DESC LIMIT 1"
    assert backend_db.value(sql) == 140_000
    assert plan_nodes(backend_db, sql)[0]["Finished Sequentially"] == 1


@pytest.mark.parametrize("dims", [DIMS, 9000])
def test_vacuum_frees_whole_documents_for_new_ones(db, dims):
    count, score = 7200 // dims + 12, f"maxsim('{literal(gaussian(2, dims, 99))}', e)"
    indexed_documents(db, count, dims)
    size = db.value("SELECT pg_relation_size('i')")
    for turn in range(1, 6):
        db.run(f"DELETE FROM t WHERE id % 1000 / 4 % 2 = {turn % 2} OR id < {turn * 1000 - 1000}")
        db.run("VACUUM (INDEX_CLEANUP on) t")
        db.run(f"INSERT INTO t VALUES ({-turn}, NULL)")
        insert(db, make_documents(count // 2, turn, dims), turn * 1000)
        assert_sound(db, score)
    assert db.value("SELECT pg_relation_size('i')") < 1.7 * size


def test_index_is_correct_after_crash_recovery(settings_for):
    with Cluster(settings_for("cpu") | {"wal_consistency_checking": "generic"}) as cluster:
        with cluster.connect() as db:
            create_extensions(db)
            indexed_documents(db, 60)
            db.run("DELETE FROM t WHERE id % 3 = 0")
            db.run("VACUUM (INDEX_CLEANUP on) t")
            insert(db, make_documents(30, 1), 1000)
        cluster.stop(signal.SIGQUIT)
        cluster.start()
        with cluster.connect() as db:
            wait_for_worker(db)
            assert_sound(db)


def test_snapshot_keeps_its_documents_while_others_replace_theirs(db):
    indexed_documents(db)
    db.run("DELETE FROM t WHERE id % 2 = 0")
    with db.another() as reader:
        reader.run(f"{FORCE_INDEX}; BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = reader.run(TOP_TEN)
        db.run("VACUUM (INDEX_CLEANUP on) t")
        insert(db, [9 * one for one in make_documents(80, 1)], 1000)
        assert_sound(db)
        assert reader.run(TOP_TEN) == before != db.run(TOP_TEN)


@pytest.mark.parametrize(
    ("value", "sqlstate", "message"),
    [
        ("'{1,2}'", "22000", "expected a matrix"),
        ("'{}'", "22000", "empty"),
        ("'{{1,2},{3,NaN}}'", "22000", "NaN"),
        ("'{{1,2},{3,NULL}}'", "22004", "NULL"),
        ("array_fill(1, '{16385,2}')", "54000", "16384 tokens"),
    ],
)
def test_bad_document_is_refused(backend_db, value, sqlstate, message):
    backend_db.run("""CREATE TABLE t AS SELECT array_fill(1::real, '{16384,2}') AS e;
                      CREATE INDEX i ON t USING exact (e array_maxsim_ops)""")
    with raises(sqlstate, message):
        backend_db.run(f"INSERT INTO t VALUES ({value})")
    assert backend_db.column("SELECT status FROM pgexact_verify('i')")[:2] == ["ok", "ok"]


def test_column_must_be_of_floats(backend_db):
    with raises("42804", "integer"):
        backend_db.run("""CREATE TABLE t (e integer[]);
                          CREATE INDEX ON t USING exact (e array_maxsim_ops)""")


@pytest.mark.parametrize(
    ("order", "reason"),
    [
        (f"{SCORE}", "farthest rows first"),
        (f"maxsim(e, '{literal(QUERY)}') DESC", "maxsim's query"),
        (f"{SCORE} + id DESC", "not a blend"),
        ("e <-> '{1}'", "it is for maxsim"),
    ],
    ids=["ascending", "swapped", "blend", "distance"],
)
def test_explain_says_why_the_index_is_of_no_use(backend_db, order, reason):
    indexed_documents(backend_db, 9)
    plan = backend_db.column(f"{FORCE_INDEX}; EXPLAIN SELECT id FROM t ORDER BY {order} LIMIT 1")
    assert "Exact Scan" not in "".join(plan) and reason in plan[-1]
