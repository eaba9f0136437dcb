"""diversify() chooses the rows that maximal marginal relevance does in NumPy."""

import numpy as np
import pytest

from harness import data
from reference import METRICS, distances, gaussian, raises
from scans import vector_text

ROWS, QUERY = gaussian(200, 12), gaussian(1, 12, 9)
ALL = "'SELECT id, e FROM t ORDER BY id'"


def expected(metric, k, relevance):
    from_query, between = distances(QUERY, ROWS, metric)[0], distances(ROWS, ROWS, metric)
    chosen = [int(from_query.argmin())]
    while len(chosen) < k:
        scores = relevance * from_query - (1 - relevance) * between[chosen].min(axis=0)
        scores[chosen] = np.inf
        chosen.append(int(scores.argmin()))
    return [(n, rank, pytest.approx(from_query[n], rel=1e-6)) for rank, n in enumerate(chosen, 1)]


@pytest.fixture
def db(backend_db):
    data.create_table(backend_db, "t", ROWS)
    return backend_db


@pytest.mark.parametrize("metric", METRICS)
def test_rows_match_numpy(db, metric):
    for relevance in (0, 0.3, 1):
        found = db.run(
            f"SELECT * FROM diversify({ALL}, $1::real[], 20, {relevance}, '{metric}')", QUERY[0]
        )
        assert found == expected(metric, 20, relevance)


def test_the_query_and_the_key_may_have_any_usual_type(db, with_pgvector):
    wanted = [n for n, _, _ in expected("cosine", 5, 0.5)]
    braces, brackets = vector_text(QUERY[0]), vector_text(QUERY[0], "vector")
    for query in [braces, brackets, f"{braces}::float8[]", f"{brackets}::vector"]:
        assert db.column(f"SELECT id FROM diversify({ALL}, {query}, 5)") == wanted
        for key in ("text", "numeric"):
            rows = f"NULL::{key}, 'SELECT id::{key}, e::vector FROM t'"
            assert [*map(int, db.column(f"SELECT id FROM diversify({rows}, {query}, 5)"))] == wanted
    assert db.column(f"SELECT id FROM diversify({ALL}, {brackets}::halfvec, k => 1)") == wanted[:1]


def test_ties_go_to_the_earlier_row_and_rows_with_no_distance_are_skipped(db):
    rows = """$$SELECT id, e::real[] FROM (VALUES (1, NULL), (2, '{0,0}'), (3, '{0,1}'),
                (4, '{2,0}'), (5, '{1,0}'), (6, '{0,2}')) v (id, e)$$"""
    assert db.column(f"SELECT id FROM diversify({rows}, '{{1,0}}', 9, 0.4)") == [4, 3, 5, 6]
    assert db.run(f"SELECT * FROM diversify({rows}, '{{0,0}}', 9)") == []
    assert db.run(f"SELECT * FROM diversify({rows}, NULL::real[], 9)") == []


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "message"),
    [
        ("{q}, 3, 1.5", "22023", "relevance"),
        ("{q}, 3, 'NaN'::float8", "22023", "relevance"),
        ("{q}, 3, NULL", "22004", "relevance"),
        ("{q}, 0", "22023", "k must be"),
        ("{q}, 3, metric => 'hamming'", "22023", "hamming"),
        ("'{{1,2}}', 3", "22000", "dimensions 2 and 12"),
        ("'{{NaN}}', 3", "22000", "NaN"),
    ],
)
def test_bad_arguments_are_refused(db, arguments, sqlstate, message):
    with raises(sqlstate, message):
        db.run(f"SELECT * FROM diversify({ALL}, {arguments.format(q=vector_text(QUERY[0]))})")


def test_rows_past_the_memory_limit_are_refused(db):
    db.run("SET pgexact.batch_memory = '1MB'")
    with raises("54000", "LIMIT"):
        db.run("""SELECT diversify('SELECT n, ARRAY[n]::real[] FROM generate_series(1, 99999) n',
                                   '{1}', 3)""")
