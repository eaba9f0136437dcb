import numpy as np
import pytest

from harness import data
from harness.cluster import has_pgvector
from reference import METRICS, assert_neighbours, calls, distances, gaussian, raises

A, M = (f"(SELECT array_agg(e ORDER BY id) FROM {table})" for table in "am")


def load(db, a, m, sql_type="real[]"):
    data.create_table(db, "a", a, sql_type)
    data.create_table(db, "m", m, sql_type)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1.2e-7, atol=1e-12)


def test_batch_functions_match_numpy(db, sql_type):
    a, m = gaussian(13, 45, 1, sql_type), gaussian(45, 45, 2, sql_type)
    load(db, a, m, sql_type)
    first = "(SELECT e FROM a WHERE id = 0)"
    for metric in METRICS:
        expected = distances(a, m, metric)
        assert_close(db.value(f"SELECT batch_distance({A}, {M}, $1)", metric), expected)
        assert_close(db.value(f"SELECT batch_distance({first}, {M}, $1)", metric), expected[0])
        found = "SELECT query_row - 1, neighbor_row - 1, rank, distance"
        assert_neighbours(db.run(f"{found} FROM batch_knn({A}, {M}, 4, $1)", metric), expected, 4)
    products, cosines = -distances(a, m, "inner_product"), 1 - distances(a, m, "cosine")
    assert_close(db.value(f"SELECT batch_dot_product({first}, {M})"), products[0])
    assert_close(db.value(f"SELECT batch_cosine_similarity({first}, {M})"), cosines[0])
    assert_close(db.value(f"SELECT matmul({A}, {M})"), a.astype("f8") @ m.astype("f8"))
    assert db.value(f"SELECT maxsim({A}, {M})") == pytest.approx(products.max(1).sum(), 1e-13)


def test_pair_functions_match_numpy(db, sql_type):
    a, m = gaussian(1, 45, 1, sql_type), gaussian(1, 45, 2, sql_type)
    load(db, a, m, sql_type)
    products, cosines = -distances(a, m, "inner_product"), 1 - distances(a, m, "cosine")
    pair = "SELECT dot_product(a.e, m.e), cosine_similarity(a.e, m.e), l2_norm(a.e) FROM a, m"
    expected = (products[0, 0], cosines[0, 0], np.linalg.norm(a[0].astype("f8")))
    assert db.run(f"{pair} WHERE a.id = 0 AND m.id = 0")[0] == pytest.approx(expected, 1e-12)


def test_result_larger_than_a_block_a_tile_and_a_step(db, place):
    a, m = gaussian(900, 128, 1), gaussian(9000, 128, 2)
    load(db, a, m)
    db.run("SET pgexact.batch_memory = '300kB'")
    picks = np.random.default_rng(0).integers((900, 9000), size=(500, 2))
    found = db.column(
        f"WITH made AS MATERIALIZED (SELECT batch_dot_product({A}, {M}) AS r) "
        "SELECT r[i + 1][j + 1] FROM made, unnest($1::int[], $2::int[]) AS picks (i, j)",
        *picks.T,
    )
    assert_close(found, -distances(a, m, "inner_product")[tuple(picks.T)])
    assert calls(db, "batch_dot_product") == ((1, 0, 0) if place == "backend" else (0, 1, 0))


def test_only_the_inner_size_of_a_product_is_limited(db):
    a, b = gaussian(2, 3, 1), gaussian(3, 20_000, 2)
    for table, matrix in {"a": a, "b": b, "tall": b.T}.items():
        data.create_table(db, table, matrix[None])
    assert_close(db.value("SELECT matmul(a.e, b.e) FROM a, b"), a.astype("f8") @ b.astype("f8"))
    with raises("54000", "16000 dimensions"):
        db.run("SELECT matmul(b.e, tall.e) FROM b, tall")


def test_bad_row_is_named(backend_db):
    with raises("22000", "row 2 of m"):
        backend_db.run("SELECT batch_distance('{1}', '{{1},{NaN}}')")


def test_too_large_element_error_gives_the_limit(backend_db):
    with raises("22003", r"up to 1e\+150"):
        backend_db.run("SELECT batch_distance('{1}', '{{1e200}}')")


def test_works_in_any_schema_with_an_empty_search_path(backend_db):
    db = backend_db
    db.run("DROP EXTENSION pgexact CASCADE; DROP EXTENSION IF EXISTS vector")
    db.run('CREATE SCHEMA "A b"; CREATE EXTENSION pgexact SCHEMA "A b"; SET search_path = \'\'')
    assert db.value("""SELECT ARRAY[3,4] OPERATOR("A b".<->) '{0,0}'""") == 5
    assert db.value('SELECT state FROM "A b".pgexact_worker') == "disabled"
    if has_pgvector(db):
        db.run("CREATE SCHEMA v; CREATE SCHEMA w; CREATE EXTENSION vector SCHEMA v")
        db.run("CREATE EXTENSION pgexact_vector SCHEMA w")
        assert db.value("SELECT w.dot_product('[1,2]'::v.vector, '[3,4]')") == 11
        rows = "SELECT 1, '[1]'::v.halfvec"
        assert db.run('SELECT * FROM "A b".knn_join($1, $1, 1)', rows) == [(1, 1, 1, 0)]


def test_pgvector_queries_keep_their_meaning(backend_db):
    db = backend_db
    if not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    db.run("CREATE TABLE t (v vector(2), h halfvec(2), s sparsevec(2))")
    expressions = [
        *(f"{column} {op} '[1,2]'" for column in "vh" for op in ("<->", "<=>", "<#>", "<+>")),
        *(f"{f}({c}, '[1,2]')" for c in "vh" for f in ("l2_distance", "cosine_distance")),
        *("l2_normalize(v)", "l2_normalize(h)", "l2_norm(h)", "l2_norm(s)", "l1_distance(v, h)"),
    ]
    db.run(f"CREATE VIEW w AS SELECT ROW({', '.join(expressions)})::text FROM t")
    used = """SELECT DISTINCT extname::text FROM pg_depend used
              JOIN pg_depend member ON member.objid = used.refobjid AND member.deptype = 'e'
              JOIN pg_extension ON pg_extension.oid = member.refobjid
              WHERE used.objid = (SELECT oid FROM pg_rewrite WHERE ev_class = 'w'::regclass)"""
    assert db.column(used) == ["vector"]
    # Against an array, it becomes pgvector's own operator, and so keeps any index.
    db.run("CREATE INDEX ON t USING hnsw (v vector_cosine_ops); SET enable_seqscan = off")
    assert (
        "Order By: (v <=> '[1,2]'::vector)"
        in db.column("EXPLAIN TABLE t ORDER BY v <=> ARRAY[1,2]")[1]
    )
