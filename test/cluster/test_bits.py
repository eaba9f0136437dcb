"""Bit strings under the Hamming and Jaccard distances, in the joins and in the index."""

import numpy as np
import pytest

from harness.data import bit_text
from reference import assert_neighbours, calls, components, raises
from scans import FORCE_INDEX, assert_nearest, assert_same_rows, plan_nodes

OPERATORS = {"hamming": "<~>", "jaccard": "<%>"}


def strings(count, bits, seed=0):
    """Copies of a few strings with a few bits flipped, so that distances tie. The first is zero."""
    chance = np.random.default_rng(seed)
    models = np.random.default_rng(bits).random((7, bits)) < 0.2
    made = models[chance.integers(7, size=count)] ^ (chance.random((count, bits)) < 2 / (bits + 9))
    made[0] = False
    return made


def distances(a, b, metric):
    common = a.astype("f8") @ b.astype("f8").T
    either = a.sum(1)[:, None] + b.sum(1) - common
    return either - common if metric == "hamming" else 1 - common / np.maximum(either, 1)


def load(db, table, rows, sql_type=None, first_id=0):
    sql_type = sql_type or f"bit({rows.shape[1]})"
    texts = [bit_text(row) for row in rows]
    if sql_type == "bytea":
        texts = [rf"\\x{np.packbits(row).tobytes().hex()}" for row in rows]
    elif sql_type == "bigint":
        texts = np.packbits(rows, 1).view(">i8").ravel().tolist()
    db.run(f"CREATE TABLE IF NOT EXISTS {table} (id integer, e {sql_type})")
    db.run(
        f"""INSERT INTO {table} SELECT {first_id} + n - 1, e
            FROM unnest($1::{sql_type}[]) WITH ORDINALITY u (e, n)""",
        texts,
    )


@pytest.mark.parametrize("metric", OPERATORS)
@pytest.mark.parametrize(
    ("bits", "left", "right"),
    [(5, None, "varbit"), (64, "bigint", None), (64, "bytea", "bigint"), (2056, None, "bytea")],
)
def test_joins_match_numpy(db, place, metric, bits, left, right):
    q, c = strings(210, bits, 1), strings(700, bits, 2)
    load(db, "q", q, left)
    load(db, "c", c, right)
    db.run("INSERT INTO c VALUES (-1, NULL)")
    apart = distances(q, c, metric)
    assert_neighbours(db.run("SELECT * FROM knn_join('q', 'c', 9, $1)", metric), apart, 9)
    near = np.sort(apart.ravel())[apart.size // 30]
    pairs = db.run("SELECT * FROM similarity_join('q', 'c', $1, $2) ORDER BY 1, 2", near, metric)
    assert pairs == [(i, j, apart[i, j]) for i, j in np.argwhere(apart <= near)]
    groups = db.run("SELECT * FROM duplicate_groups('c', $1, $2)", near, metric)
    assert dict(groups) == components(distances(c, c, metric) <= near)
    assert calls(db, "knn_join") == ((1, 0, 0) if place == "backend" else (0, 1, 0))


def test_join_of_many_blocks_leaves_out_equal_keys(db):
    rows = strings(2200, 4000)
    load(db, "t", rows)
    db.run("SET pgexact.batch_memory = '1MB'")
    found = db.run("SELECT * FROM knn_join('t', 't', 3, 'hamming', true)")
    assert_neighbours(found, distances(rows, rows, "hamming") + np.eye(len(rows)) * 9999, 3)


@pytest.mark.parametrize(
    ("left", "right", "metric", "sqlstate", "message"),
    [
        ("B'101'", "B'1011'", "hamming", "22000", "bit lengths 3 and 4.*key 2 in right_sql"),
        ("1::bigint", "'\\x01'::bytea", "jaccard", "22000", "bit lengths 64 and 8"),
        ("B''", "B''", "hamming", "22000", "empty"),
        ("0::bit(64001)", "B'1'", "hamming", "54000", "64000 bits"),
        ("B'1'", "B'1'", "l2", "22023", "hamming"),
        ("'{1}'::real[]", "'{1}'::real[]", "hamming", "22023", "does not fit"),
        ("B'1'", "'{1}'::real[]", "hamming", "22023", "does not fit"),
        ("1", "1", "hamming", "22023", r"integer.*bit\(32\)"),
    ],
)
def test_bad_join_input_is_refused(backend_db, left, right, metric, sqlstate, message):
    join = "SELECT * FROM similarity_join($1, $2, 1, $3)"
    with raises(sqlstate, message):
        backend_db.run(join, f"SELECT 1, {left}", f"SELECT 2, {right}", metric)


def test_array_functions_refuse_a_metric_of_bits(backend_db):
    with raises("22023", "does not fit"):
        backend_db.run("SELECT batch_distance('{1}', '{{1}}', 'jaccard')")


@pytest.mark.usefixtures("with_pgvector")
@pytest.mark.parametrize("metric", OPERATORS)
@pytest.mark.parametrize(("bits", "count"), [(3, 900), (64, 2000), (1024, 900), (64_000, 40)])
def test_index_returns_the_rows_of_the_table(db, metric, bits, count):
    rows, query = strings(count, bits), strings(2, bits, 9)[1:]
    load(db, "t", rows[: count // 2])
    db.run(f"CREATE INDEX i ON t USING exact (e bit_{metric}_ops, (id % 5))")
    load(db, "t", rows[count // 2 :], first_id=count // 2)
    distance = f"e {OPERATORS[metric]} B'{bit_text(query[0])}'"
    apart = distances(query, rows, metric)[0]
    best = assert_same_rows(db, f"SELECT id, {distance}, id FROM t ORDER BY 2, 3 LIMIT 25")
    assert best == np.argsort(apart, kind="stable")[:25].tolist()
    db.run("INSERT INTO t VALUES (-1, NULL); DELETE FROM t WHERE id % 3 = 1")
    db.run("VACUUM (INDEX_CLEANUP on) t")
    load(db, "t", rows[:30], first_id=count)
    assert_nearest(db, distance, "")
    assert_nearest(db, f"e {OPERATORS[metric]} 0::bit({bits})")
    edge = np.median(apart)
    for where in ("id % 5 = 2", f"{distance} <= {edge}", f"{distance} > {edge}"):
        assert_same_rows(db, f"SELECT id, {distance} FROM t WHERE {where} ORDER BY 2 LIMIT 40")
    assert "failed" not in db.column("SELECT status FROM pgexact_verify('i')")


@pytest.mark.usefixtures("with_pgvector")
@pytest.mark.parametrize("metric", OPERATORS)
def test_ties_need_no_verifying(db, metric):
    db.run(f"""CREATE TABLE t AS SELECT id, B'1101' AS e FROM generate_series(1, 9000) id;
               CREATE INDEX ON t USING exact (e bit_{metric}_ops); {FORCE_INDEX}""")
    for query in ("1101", "0010"):
        sql = f"SELECT id FROM t ORDER BY e {OPERATORS[metric]} '{query}' LIMIT 9"
        assert plan_nodes(db, sql)[0]["Rows Verified"] < 20


@pytest.mark.usefixtures("with_pgvector")
def test_index_on_quantised_vectors_and_its_errors(backend_db):
    db = backend_db
    db.run("""CREATE TABLE t AS SELECT id, ARRAY[id % 3 - 1, id % 5 - 2, id % 2]::vector AS v,
                id::bit(9)::varbit AS e FROM generate_series(1, 500) id;
              CREATE INDEX ON t USING exact ((binary_quantize(v)::bit(3)) bit_hamming_ops);
              CREATE INDEX ON t USING exact (e bit_jaccard_ops)""")
    assert_nearest(db, "binary_quantize(v)::bit(3) <~> binary_quantize('[1,-1,1]'::vector)")
    assert_nearest(db, "e <%> B'000111000'")
    with raises("22000", "bit lengths"):
        db.run("SELECT id FROM t ORDER BY e <%> B'1' LIMIT 1")
    db.run("INSERT INTO t (id, e) VALUES (0, B'11')")
    assert db.column("SELECT id FROM t WHERE length(e) = 2 ORDER BY e <%> B'01' LIMIT 3") == [0]
    plan = db.column("EXPLAIN SELECT id FROM t ORDER BY e <~> B'000111000' LIMIT 1")
    assert "for Jaccard distance and the order is by Hamming" in plan[-1]
