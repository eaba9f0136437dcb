"""Sums, means and scaling of vectors, and a kmeans centroid against pgvector's types."""

import numpy as np
import pytest

from harness import data
from reference import DTYPES, distances, gaussian, raises
from scans import FORCE_INDEX, OPERATORS, create_index, plan_nodes

PARALLEL = """SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
              SET min_parallel_table_scan_size = 0"""


def assert_vector(db, query, sql_type, expected):
    [(text, is_of_type)] = db.run(
        f"SELECT v::text, pg_typeof(v) = '{sql_type}'::regtype FROM ({query}) s (v)"
    )
    numbers = [float(number) for number in text[1:-1].split(",")]
    precision = float(np.finfo(DTYPES[sql_type]).eps)
    np.testing.assert_allclose(numbers, expected, rtol=precision, atol=max(precision**2, 1e-11))
    assert is_of_type


@pytest.mark.parametrize("is_parallel", [False, True])
def test_aggregates_and_scale_match_numpy(backend_db, sql_type, is_parallel):
    db, rows = backend_db, gaussian(3000, 19, 0, sql_type)
    data.create_table(db, "t", rows, sql_type)
    db.run(f"INSERT INTO t VALUES (5000, NULL); ANALYZE t; {PARALLEL if is_parallel else ''}")
    rows, weights = rows.astype("f8"), np.arange(len(rows)) % 7
    expected = {"weighted_avg(e, nullif(id % 7, 0))": np.average(rows, 0, weights)}
    if sql_type.endswith("[]"):
        expected |= {"sum(e)": rows.sum(0), "avg(e)": rows.mean(0)}
    for call, vector in expected.items():
        plan = "".join(db.column(f"EXPLAIN SELECT {call} FROM t"))
        assert ("Partial Aggregate" in plan) == is_parallel
        assert_vector(db, f"SELECT {call} FROM t", sql_type, vector)
        assert db.run(f"SELECT {call} FROM t WHERE id > 4000") == [(None,)]
        assert db.run(f"SELECT {call} FROM t WHERE id < 0") == [(None,)]
    assert_vector(db, "SELECT scale(e, -0.3) FROM t WHERE id = 2", sql_type, rows[2] * -0.3)


def test_real_arrays_are_summed_in_float64(backend_db):
    rows = "(VALUES ('{1e10}'::real[]), ('{1}'), ('{-1e10}'), ('{3e38}'), ('{3e38}')) v (e)"
    assert backend_db.value(f"SELECT sum(e) FROM {rows} WHERE e[1] < 1e11") == [1]
    assert backend_db.value(f"SELECT avg(e) FROM {rows} WHERE e[1] > 1e11") == [3e38]


def test_groups_and_windows_keep_their_own_sums(backend_db):
    db, rows = backend_db, "(SELECT i, ARRAY[i, 1]::float8[] AS e FROM generate_series(1, 4) i) s"
    grouped = db.run(f"SELECT sum(e), avg(e) FROM {rows} GROUP BY ROLLUP (i % 2) ORDER BY 1")
    assert grouped == [([4, 2], [2, 1]), ([6, 2], [3, 1]), ([10, 4], [2.5, 1])]
    running = db.column(f"SELECT avg(e) OVER (ORDER BY i) FROM {rows}")
    assert running == [[1, 1], [1.5, 1], [2, 1], [2.5, 1]]


def test_input_as_people_type_it(backend_db):
    found = backend_db.run("""SELECT scale(ARRAY[1, 2], 2), scale('[1,2]', 2), scale(ARRAY[0.5], 4),
        scale(1.50), weighted_avg(ARRAY[1, 2], 3), weighted_avg(ARRAY[1, 2], 0), avg(2), sum(2)""")
    assert found == [([2, 4], [2, 4], [2], 2, [1, 2], None, 2, 2)]


@pytest.mark.parametrize(
    ("call", "sqlstate", "message"),
    [
        ("sum(e) FROM (VALUES ('{1}'::real[]), ('{1,2}')) v (e)", "22000", "dimensions 1 and 2"),
        ("avg('{1,NaN}'::real[])", "22000", "NaN"),
        ("avg('{1,NULL}'::real[])", "22004", "NULL"),
        ("sum('{{1}}'::real[])", "22000", "2-D"),
        ("sum('{3e38}'::real[]) FROM generate_series(1, 2)", "22003", "real"),
        ("weighted_avg(ARRAY[i], i) FROM (VALUES (1), (-1)) v (i)", "22012", "weights"),
        ("weighted_avg(ARRAY[1], 'NaN')", "22000", "weight"),
        ("weighted_avg(ARRAY[0.1], 1e308) FROM generate_series(1, 2)", "22003", "range"),
        ("scale(ARRAY[1], 'Infinity')", "22000", "factor"),
        ("scale(ARRAY[1e308], 9)", "22003", "double precision"),
        ("pgexact_add_sums('{}', '{}')", "22000", "state"),
    ],
)
def test_bad_input_is_refused(backend_db, call, sqlstate, message):
    with raises(sqlstate, message):
        backend_db.run(f"SELECT {call}")


def test_parts_of_an_aggregate_leave_a_stored_array_alone(backend_db):
    backend_db.run("""CREATE TABLE t AS SELECT array_fill(1::float8, '{99}') AS e;
                      SELECT pgexact_add_sums(e, e), pgexact_add_vector(e, e[2:]) FROM t""")
    assert backend_db.value("TABLE t") == [1] * 99


@pytest.mark.usefixtures("with_pgvector")
@pytest.mark.parametrize("column_type", ["vector", "halfvec"])
@pytest.mark.parametrize("metric", OPERATORS)
def test_centroid_searches_the_index(backend_db, column_type, metric):
    db, rows = backend_db, gaussian(900, 6, 0, column_type)
    data.create_table(db, "t", rows, column_type)
    create_index(db, metric, column_type)
    db.run(f"CREATE TABLE c AS SELECT * FROM kmeans('t', 3); {FORCE_INDEX}")
    sql = f"""SELECT n.id FROM c, LATERAL (SELECT id FROM t
              ORDER BY e {OPERATORS[metric]} c.centroid LIMIT 1) n"""
    centroids = np.array(db.column("SELECT centroid FROM c"), DTYPES[column_type])
    apart = distances(centroids, rows, metric.replace("ip", "inner_product"))
    assert db.column(sql) == apart.argmin(1).tolist() and plan_nodes(db, sql)


@pytest.mark.usefixtures("with_pgvector")
def test_operators_between_pgvectors_own_types_stay_its_own(backend_db):
    found = backend_db.run("""
        SELECT h <-> v, v <-> h, v <-> '[4]', '[4]' <-> h, '[4]' <-> a, a <-> '{4}'
        FROM (SELECT '[1]'::halfvec AS h, '[3]'::vector AS v, '{0}'::float8[] AS a) s""")
    assert found == [(2, 2, 1, 3, 4, 4)]
