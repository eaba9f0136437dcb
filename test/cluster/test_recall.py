"""pgexact.recall lets a plain top k miss rows, and changes nothing else."""

import random

import numpy as np
import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, wait_for_worker, wait_until
from reference import raises
from scans import plan_nodes

ROWS, DIMS, QUERIES = 70_000, 160, 900
CALIBRATION = 230  # searches
NEAR = "e <-> (SELECT e FROM queries WHERE id = {})"
TOP_TEN = f"SELECT id FROM t ORDER BY {NEAR} LIMIT 10"


def vectors(count, seed):
    """Rows in a subspace of 20 dimensions, where cells overlap and searches do miss rows."""
    axes = np.random.default_rng(0).standard_normal((20, DIMS))
    own = np.random.default_rng([seed, 1])
    rows = own.standard_normal((count, 20)) @ axes + 0.1 * own.standard_normal((count, DIMS))
    return rows.astype("f4")


@pytest.fixture(scope="module")
def loaded(settings_for):
    rows, queries = vectors(ROWS, 1), vectors(QUERIES, 2)
    with Cluster(settings_for("cpu")) as cluster, cluster.connect() as db:
        create_extensions(db)
        wait_for_worker(db)
        data.create_table(db, "source", rows)
        data.create_table(db, "queries", queries)
        db.run("""CREATE TABLE t AS SELECT id, e, id % 100 AS bucket FROM source;
                  ALTER TABLE t ADD PRIMARY KEY (id); ALTER TABLE queries ADD PRIMARY KEY (id);
                  CREATE INDEX t_l2 ON t USING exact (e array_l2_ops, bucket); ANALYZE""")
        reload_index(db)
        rows, queries = rows.astype("f8"), queries.astype("f8")
        squares = (rows**2).sum(1) - 2 * queries @ rows.T + (queries**2).sum(1)[:, None]
        db.distances = np.sqrt(squares).astype("f4")
        yield db


@pytest.fixture
def db(loaded):
    loaded.run("RESET ALL; SET pgexact.offload = required")
    return loaded


def reload_index(db):
    db.run("SELECT pgexact_evict('t_l2'), pgexact_prewarm('t_l2')")
    ready = "SELECT short_code_bytes FROM pgexact_resident WHERE index = 't_l2'::regclass"
    wait_until(lambda: db.value(ready), "short codes")


def recall_of(db, numbers, sql=TOP_TEN, k=10, kept=None):
    """Against the float64 reference."""
    shares = []
    for number in numbers:
        distances = (
            db.distances[number] if kept is None else np.where(kept, db.distances[number], np.inf)
        )
        last = np.partition(distances, k - 1)[k - 1]
        shares.append(np.sum(distances[db.column(sql.format(number))] <= last * (1 + 1e-6)) / k)
    return np.mean(shares)


def calibrate(db, target, sql=TOP_TEN):
    db.run(f"SET pgexact.recall = {target}")
    for number in range(CALIBRATION):
        db.run(sql.format(number))


def test_values_outside_the_range_are_refused(backend_db):
    backend_db.run("LOAD 'pgexact'")
    assert backend_db.value("SHOW pgexact.recall") == "1"
    for value in (0.49, 1.01, 0, -1, "'NaN'", "'high'"):
        with raises("22023"):
            backend_db.run(f"SET pgexact.recall = {value}")


def test_searches_are_exact_until_calibrated_and_then_meet_each_target(db):
    reload_index(db)
    db.run("SET pgexact.recall = 0.8")
    assert recall_of(db, range(200)) == 1
    counts = db.run("SELECT searches, audited, measured, rows_visited FROM pgexact_recall")
    assert counts == [(200, 0, None, 1)]
    recall_of(db, range(200, CALIBRATION))
    for target in (0.7, 0.9, 0.99):
        db.run(f"SET pgexact.recall = {target}")
        outside = recall_of(db, range(CALIBRATION, QUERIES))
        [(searches, audited, measured, visited)] = db.run(
            """SELECT searches, audited, measured, rows_visited
               FROM pgexact_recall WHERE target = $1""",
            target,
        )
        assert target <= outside and searches == QUERIES - CALIBRATION
        assert 0 < audited < searches / 20
        # So few audits agree only roughly. recall_test.cc has many.
        assert abs(measured - outside) < 0.05 + 1.5 * np.sqrt((1 - outside) / audited)
        assert target == 0.99 or (outside < 0.99 and visited < 0.5)


@pytest.mark.parametrize(
    ("condition", "kept", "k"),
    [("true", 100, 1), ("true", 100, 100), ("bucket < 50", 50, 10), ("bucket + 0 < 30", 30, 10)],
)
def test_the_target_holds_for_other_limits_and_under_filters(db, condition, kept, k):
    sql = f"SELECT id FROM t WHERE {condition} ORDER BY {NEAR} LIMIT {k}"
    calibrate(db, 0.8, sql)
    numbers = range(CALIBRATION, CALIBRATION + (150 if k > 1 else 500))
    assert 0.8 <= recall_of(db, numbers, sql, k, np.arange(ROWS) % 100 < kept) < 1


def test_generated_searches_return_true_rows_in_order_and_fill_their_limit(db):
    """Some filters keep no more rows than the LIMIT, so a missed row must be found later."""
    calibrate(db, 0.5)
    draw, ids, approximate = random.Random(1), np.arange(ROWS), 0
    db.run("BEGIN; DELETE FROM t WHERE id % 7 = 3")
    for _ in range(120):
        number, limit, offset = (
            draw.randrange(QUERIES),
            draw.choice([4, 10, 12]),
            draw.choice([0, 0, 3]),
        )
        near = np.argsort(db.distances[number])[:30].tolist()
        few = draw.sample(near, draw.choice([3, 10, 14]))
        condition, kept = draw.choice([
            ("true", ids >= 0),
            ("id % 10 <> 0", ids % 10 != 0),
            ("bucket >= 2", ids % 100 >= 2),
            (f"id + 0 <> ALL (ARRAY{near[:20]})", ~np.isin(ids, near[:20])),
            (f"id + 0 = ANY (ARRAY{few}) OR id + 0 < 0", np.isin(ids, few)),
        ])  # fmt: skip
        kept &= ids % 7 != 3
        order = draw.choice(["{}", "{}, id", "1 / (1 + ({})) DESC"]).format(NEAR.format(number))
        db.run(f"SET pgexact.debug_way = {draw.choice(['auto', 'index'])}")
        found = db.run(
            f"""SELECT id, {NEAR.format(number)} FROM t WHERE {condition}
                ORDER BY {order} LIMIT $1 OFFSET {offset}""",
            limit,
        )
        keys, distances = [key for key, _ in found], [distance for _, distance in found]
        assert len(set(keys)) == len(keys) == np.clip(kept.sum() - offset, 0, limit)
        assert kept[keys].all() and distances == sorted(distances)
        assert np.allclose(distances, db.distances[number][keys], rtol=1e-5)
        exact = np.sort(db.distances[number][kept])[offset : offset + limit]
        approximate += not np.allclose(distances, exact, rtol=1e-5)
    db.run("ROLLBACK")
    assert approximate > 10


def test_a_batch_of_searches_shares_the_target(db):
    calibrate(db, 0.8)
    pairs = db.run(f"""SELECT q.id, n.id FROM queries q,
        LATERAL (SELECT id FROM t ORDER BY e <-> q.e LIMIT 10) n WHERE q.id >= {CALIBRATION}""")
    tenth = np.partition(db.distances, 9, axis=1)[:, 9] * (1 + 1e-6)
    assert len(pairs) == 10 * (QUERIES - CALIBRATION)
    assert 0.8 <= np.mean([db.distances[q, row] <= tenth[q] for q, row in pairs]) < 0.99


TOP = f"SELECT id FROM t ORDER BY {NEAR}"
JOIN = "SELECT neighbor_id FROM knn_join('SELECT id, e FROM queries WHERE id = {{}}', '{}', 10)"
MUST_STAY_EXACT = [
    f"{TOP} LIMIT 10 FOR SHARE",
    f"{TOP} FETCH FIRST 10 ROWS WITH TIES",
    f"SELECT id FROM t WHERE {NEAR} < 100 ORDER BY {NEAR} LIMIT 10",
    f"SELECT id FROM t ORDER BY ({NEAR}) + bucket * 1e-12 LIMIT 10",
    f"SELECT id FROM t GROUP BY id ORDER BY min({NEAR}) LIMIT 10",
    f"SELECT id FROM (SELECT id, row_number() OVER (ORDER BY {NEAR}) n FROM t) s WHERE n <= 10",
    f"SELECT a.id FROM t a JOIN source b USING (id) ORDER BY a.{NEAR} LIMIT 10",
    f"SELECT id + 0 * random()::integer FROM t ORDER BY {NEAR} LIMIT 10",
    f"SELECT (SELECT id + 0 * random()::integer) FROM t ORDER BY {NEAR} LIMIT 10",
    f"SELECT id + (SELECT 0 * random()::integer) FROM t ORDER BY {NEAR} LIMIT 10",
    f"SELECT (SELECT id FROM source WHERE id = t.id FOR SHARE) FROM t ORDER BY {NEAR} LIMIT 10",
    f"UPDATE source SET id = id WHERE id IN ({TOP_TEN}) RETURNING id",
    f"WITH gone AS (DELETE FROM source WHERE false) {TOP_TEN}",
    f"CREATE TEMP TABLE kept AS {TOP_TEN}; TABLE kept",
    f"CREATE MATERIALIZED VIEW kept AS {TOP_TEN}; REFRESH MATERIALIZED VIEW kept; TABLE kept",
    f"DECLARE c CURSOR FOR {TOP}; FETCH 10 c",
    JOIN.format("SELECT id, e FROM t"),
    JOIN.format(f"SELECT id, e FROM t ORDER BY {NEAR} LIMIT 10"),
]


def test_other_statements_stay_exact(db):
    calibrate(db, 0.5)
    missed = [n for n in range(CALIBRATION, CALIBRATION + 20) if recall_of(db, [n]) < 0.8][:3]
    assert len(missed) == 3
    db.run("CREATE INDEX IF NOT EXISTS source_id ON source (id)")
    for sql in MUST_STAY_EXACT:
        for number in missed:
            db.run("BEGIN")
            found = db.column(sql.replace("{}", "{0}").format(number))
            db.run("ROLLBACK")
            assert set(found) == set(np.argsort(db.distances[number])[:10]), sql


def test_explain_shows_the_target_only_where_it_applies(db):
    calibrate(db, 0.6)
    nodes = [plan_nodes(db, TOP_TEN.format(number))[0] for number in range(3)]
    assert {node["Recall Target"] for node in nodes} == {"0.6"}
    assert 0 < min(node["Rows Visited"] for node in nodes) < 50
    assert "Recall Target" not in plan_nodes(db, f"{TOP_TEN.format(0)} FOR SHARE")[0]
    db.run("RESET pgexact.recall")
    assert not {"Recall Target", "Rows Visited"} & set(plan_nodes(db, TOP_TEN.format(0))[0])


def test_a_search_in_the_backend_is_exact(db):
    calibrate(db, 0.5)
    db.run("SET pgexact.offload = off")
    assert recall_of(db, range(10)) == 1


def test_the_view_keeps_only_the_latest_targets(db):
    for step in range(20):
        db.run(f"SET pgexact.recall = {0.5 + step / 100}; {TOP_TEN.format(0)}")
    targets = db.column("SET ROLE pg_read_all_data; SELECT target FROM pgexact_recall ORDER BY 1")
    db.run("RESET ROLE")
    assert targets == pytest.approx([0.5 + step / 100 for step in range(4, 20)])


def test_many_new_rows_make_searches_exact_until_calibrated_again(db):
    calibrate(db, 0.5)
    assert recall_of(db, range(20)) < 1
    size = db.value("SELECT short_code_bytes FROM pgexact_resident")
    db.run(f"""INSERT INTO t SELECT id + {ROWS}, scale(e, 3), 0 FROM source WHERE id < {ROWS // 4};
               SELECT pgexact_prewarm('t_l2')""")
    try:
        grown = "SELECT short_code_bytes > $1 * 1.2 FROM pgexact_resident"
        wait_until(lambda: db.value(grown, size), "the new rows' short codes")
        assert recall_of(db, range(20)) == 1
    finally:
        db.run(f"DELETE FROM t WHERE id >= {ROWS}")
        db.run("VACUUM t")
