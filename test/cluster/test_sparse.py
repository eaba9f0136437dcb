"""pgvector's sparsevec, in the joins and in the index."""

import signal

import numpy as np
import pytest

from harness.cluster import Cluster, create_extensions, wait_for_worker
from harness.database import DatabaseError
from reference import METRICS, assert_neighbours, components, distances, raises
from scans import FORCE_INDEX, OPERATORS, assert_nearest, assert_same_rows, create_index, plan_nodes

pytestmark = pytest.mark.usefixtures("with_pgvector")


def make_rows(count, dims=900, seed=0, lengths=(2, 9, 32, 33, 100)):
    """As dense rows. Low dimensions are common, and a fifth of the values are negative."""
    chance, rows = np.random.default_rng(seed), np.zeros((count, dims), "f4")
    for row in rows:
        places = (dims * chance.random(chance.choice(lengths)) ** 2).astype(int)
        row[places] = chance.normal(1, 1.2, len(places))
    return rows


def text_of(row, spread=1):
    """With a `spread`, the non-zeros lie that much farther apart, in that many more dimensions."""
    pairs = (f"{place * spread + 1}:{row[place]:.9g}" for place in np.flatnonzero(row))
    return f"{{{','.join(pairs)}}}/{len(row) * spread}"


def load(db, table, rows, spread=1, first_id=0):
    db.run(f"CREATE TABLE IF NOT EXISTS {table} (id integer, e sparsevec)")
    db.run(
        f"""INSERT INTO {table} SELECT {first_id} + n - 1, e::sparsevec
            FROM unnest(string_to_array($1, ' ')) WITH ORDINALITY u (e, n)""",
        " ".join(text_of(row, spread) for row in rows),
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("spread", [1, 2**20])
def test_joins_match_numpy(db, metric, spread):
    q, c = make_rows(220, seed=1, lengths=(32, 60)), make_rows(300, seed=2)
    c[-3:] = c[:3]
    load(db, "q", q, spread)
    load(db, "c", c, spread)
    apart = distances(q, c, metric)
    join = "SELECT * FROM knn_join('TABLE q ORDER BY id', 'TABLE c ORDER BY id', 4, $1)"
    assert_neighbours(db.run(join, metric), apart, 4)
    own = distances(c, c, metric)
    near = np.unique(own.round(6))[500:502].mean()
    pairs = "SELECT left_id, right_id FROM similarity_join('c', 'c', $1, $2) ORDER BY 1, 2"
    assert db.run(pairs, near, metric) == [(i, j) for i, j in np.argwhere(own <= near)]
    groups = db.run("SELECT * FROM duplicate_groups('c', $1, $2)", near, metric)
    assert dict(groups) == components(own <= near)


def test_join_of_long_and_short_rows_in_many_blocks_and_tiles(db):
    rows = make_rows(200, 16_000, lengths=(5, 700, 60_000))
    rows[7] = 1
    load(db, "t", rows)
    apart = distances(rows, rows, "inner_product")
    np.fill_diagonal(apart, 1e9)
    sides = "'TABLE t ORDER BY id LIMIT 60', 'TABLE t ORDER BY id'"
    join = f"SELECT * FROM knn_join({sides}, 2, 'inner_product', true)"
    for memory in ("64MB", "1MB"):
        assert_neighbours(db.run(f"SET pgexact.batch_memory = '{memory}'; {join}"), apart[:60], 2)
    db.run("INSERT INTO t SELECT id + 1000, e FROM t WHERE id < 9")
    copies = db.run("SELECT * FROM duplicate_groups('t', 0) WHERE id > 999")
    assert copies == [(1000 + i, i) for i in range(9)]


def test_join_of_extreme_and_empty_rows(db):
    rows = np.array([[0, 0], [3e38, -3e38], [3e38, 3e38], [1e-44, 0], [0, 1e-30], [1, 2]], "f4")
    load(db, "t", rows)
    for metric in ("l2", "inner_product", "l1"):
        found = db.run("SELECT * FROM knn_join('t', 't', 2, $1)", metric)
        assert_neighbours(found, distances(rows, rows, metric), 2)
    by_cosine = db.column("SELECT neighbor_id FROM knn_join('t', 't', 1, 'cosine')")
    assert by_cosine == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("call", "sqlstate", "message"),
    [
        ("knn_join('t', 'SELECT 7, ''{}/4''::sparsevec', 1)", "22000", "3 and 4.*key 7"),
        ("knn_join('t', 'SELECT 7, e::vector FROM t', 1)", "22023", "Cast the dense side"),
        ("knn_join('t', 't', 1, 'jaccard')", "22023", "does not fit"),
        ("kmeans('t', 1)", "22023", "sparsevec.*Cast it to vector"),
        ("maxsim(ARRAY[ARRAY['{}/1'::sparsevec]], '{{\"{}/1\"}}')", "42804", "sparsevec"),
    ],
)
def test_bad_join_input_is_refused(backend_db, call, sqlstate, message):
    load(backend_db, "t", np.ones((2, 3)))
    with raises(sqlstate, message):
        backend_db.run(f"SELECT * FROM {call}")


def assert_sound(db, distance):
    assert_nearest(db, distance)
    assert_same_rows(db, f"SELECT id, {distance} FROM t WHERE id % 5 = 2 ORDER BY 2")
    assert "failed" not in db.column("SELECT status FROM pgexact_verify('i')")


@pytest.mark.parametrize("metric", OPERATORS)
@pytest.mark.parametrize("spread", [1, 2**20 + 1, 2**16])
def test_index_returns_the_rows_of_the_table(db, metric, spread):
    rows, query = make_rows(1500), make_rows(1, seed=9, lengths=[60])[0]
    load(db, "t", rows[:700], spread)
    db.run(f"CREATE INDEX i ON t USING exact (e sparsevec_{metric}_ops, (id % 5))")
    load(db, "t", rows[700:], spread, 700)
    distance = f"e {OPERATORS[metric]} '{text_of(query, spread)}'"
    apart = distances(query[None], rows, metric.replace("ip", "inner_product"))[0]
    assert assert_nearest(db, distance) == np.argsort(apart)[:10].tolist()
    [node] = plan_nodes(db, f"SELECT id FROM t ORDER BY {distance} LIMIT 10")
    # With the last spread, all dimensions share one key.
    assert node["Rows Verified"] < 100 or spread == 2**16
    extremes = [0 * query, 1e30 * query, 1e-30 * query, 1e-13 * query, -query]
    load(db, "t", extremes, spread, 2000)
    db.run("INSERT INTO t VALUES (-1, NULL)")
    assert_sound(db, distance)
    for other in extremes:
        assert_nearest(db, f"e {OPERATORS[metric]} '{text_of(other, spread)}'")


def test_rows_with_no_common_dimension_need_no_verifying(db):
    db.run(f"""CREATE TABLE t AS SELECT id, format('{{%s:1}}/9999', id)::sparsevec AS e
               FROM generate_series(1, 9000) id; {FORCE_INDEX}""")
    for metric in ("cosine", "ip"):
        create_index(db, metric, "sparsevec")
        sql = f"SELECT id FROM t ORDER BY e {OPERATORS[metric]} '{{7:1}}/9999' LIMIT 9"
        assert db.column(sql)[0] == 7 and plan_nodes(db, sql)[0]["Rows Verified"] < 20


def test_vacuum_frees_whole_rows_for_new_ones(db):
    def some_rows(seed):
        return make_rows(60, 16_000, seed, (3, 40, 40, 900, 9000))

    load(db, "t", some_rows(0))
    db.run("CREATE INDEX i ON t USING exact (e sparsevec_ip_ops, (id % 5))")
    size = db.value("SELECT pg_relation_size('i')")
    for turn in range(1, 4):
        db.run(f"DELETE FROM t WHERE id % 1000 / 4 % 2 = {turn % 2} OR id < {turn * 1000 - 1000}")
        db.run("VACUUM (INDEX_CLEANUP on) t")
        load(db, "t", some_rows(turn)[:30], first_id=turn * 1000)
        assert_sound(db, f"e <#> '{text_of(some_rows(9)[turn])}'")
    assert db.value("SELECT pg_relation_size('i')") < 1.7 * size


def test_size_follows_the_non_zeros(backend_db):
    load(backend_db, "t", make_rows(3000, lengths=[128]), 10**6)
    create_index(backend_db, "cosine", "sparsevec")
    assert backend_db.value("SELECT pg_relation_size('t_cosine')") < 3000 * 128 * 4


def test_index_is_correct_after_crash_recovery(settings_for):
    rows = make_rows(400)
    with Cluster(settings_for("cpu") | {"wal_consistency_checking": "generic"}) as cluster:
        with cluster.connect() as db:
            create_extensions(db)
            load(db, "t", rows[:1])
            db.run("CREATE INDEX i ON t USING exact (e sparsevec_l1_ops, (id % 5))")
            load(db, "t", rows[1:300], first_id=1)
            db.run("DELETE FROM t WHERE id % 3 = 0")
            db.run("VACUUM (INDEX_CLEANUP on) t")
            load(db, "t", rows[300:], first_id=300)
        cluster.stop(signal.SIGQUIT)
        cluster.start()
        with cluster.connect() as db:
            wait_for_worker(db)
            assert_sound(db, f"e <+> '{text_of(rows[0])}'")


def test_too_many_non_zeros_are_refused_or_left_to_the_operator(db):
    db.run(
        "CREATE TABLE t AS SELECT id, ('{1:' || id || '}/20000')::sparsevec AS e "
        "FROM generate_series(1, 300) id"
    )
    try:
        db.run("CREATE TABLE large AS SELECT 0 AS id, array_fill(1, '{20000}')::sparsevec AS e")
    except DatabaseError:
        pytest.skip("this pgvector makes no sparsevec of more than 16,000 non-zeros")
    create_index(db, "l2", "sparsevec")
    for sql in [
        "SELECT * FROM knn_join('large', 't', 1)",
        "SELECT * FROM similarity_join('t', 'large', 1)",
        "SELECT * FROM duplicate_groups('large', 1)",
        "CREATE INDEX ON large USING exact (e sparsevec_l2_ops)",
        "INSERT INTO t TABLE large",
    ]:
        with raises("54000", "more than 16000 non-zero"):
            db.run(sql)
    assert assert_nearest(db, "e <-> (SELECT e FROM large)", "LIMIT 3") == [1, 2, 3]
