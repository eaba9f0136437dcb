"""similarity_join, duplicate_groups and kmeans."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, wait_for_worker, wait_until
from reference import METRICS, assert_neighbours, calls, components, distances, gaussian, raises

PAIRS = "SELECT * FROM similarity_join('TABLE a', 'TABLE b', $1::float8, $2) ORDER BY 1, 2"
GROUPS = "SELECT * FROM duplicate_groups('TABLE t', $1::float8, $2)"
KMEANS = "SELECT * FROM kmeans('TABLE t', $1::int, $2, $3, $4)"


def between_ranks(expected, rank):
    return float(np.sort(expected, axis=None)[rank - 1 : rank + 1].mean())


def assert_pairs(rows, expected, limit):
    assert [list(row[:2]) for row in rows] == np.argwhere(expected <= limit).tolist()
    np.testing.assert_allclose([row[2] for row in rows], expected[expected <= limit], rtol=1e-11)


def blobs(rows, dims, count, sql_type="real[]"):
    centres = 6 * gaussian(count, dims, 5, sql_type)
    return centres[np.arange(rows) % count] + gaussian(rows, dims, 6, sql_type)


def assert_clustering(found, vectors, metric, converged=False):
    assert [row[:2] for row in found] == [(i + 1, len(row[4])) for i, row in enumerate(found)]
    assert sorted(key for row in found for key in row[4]) == [*range(len(vectors))]
    centroids = np.array([row[2] for row in found])
    apart = distances(vectors, centroids, metric)
    vectors = vectors.astype("f8")
    if metric == "cosine":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        np.testing.assert_allclose(np.linalg.norm(centroids, axis=1), 1, rtol=1e-6)
    for i, (_, _, centroid, inertia, members) in enumerate(found):
        own = apart[members, i]
        np.testing.assert_allclose(own, apart[members].min(axis=1), rtol=1e-6, atol=1e-6)
        assert inertia == pytest.approx(np.sum(own**2 if metric == "l2" else own), 1e-4, 1e-5)
        if converged:
            mean = vectors[members].mean(axis=0)
            mean /= np.linalg.norm(mean) if metric == "cosine" else 1
            np.testing.assert_allclose(centroid, mean, rtol=1e-5, atol=1e-6)


def test_pairs_and_groups_for_every_metric_and_type(db, sql_type, place):
    a, b = gaussian(200, 40, 1, sql_type), gaussian(900, 40, 2, sql_type)
    for name, vectors in {"a": a, "b": b, "t": b}.items():
        data.create_table(db, name, vectors, sql_type)
    for metric in METRICS:
        limit = between_ranks(expected := distances(a, b, metric), 700)
        assert_pairs(db.run(PAIRS, limit, metric), expected, limit)
        expected = distances(b, b, metric) + np.diag(np.full(len(b), np.inf))
        limit = between_ranks(expected, 600)
        assert dict(db.run(GROUPS, limit, metric)) == components(expected <= limit)
    for operation in ("similarity_join", "duplicate_groups"):
        assert calls(db, operation) == ((4, 0, 0) if place == "backend" else (0, 4, 0))


def test_near_duplicates_far_from_the_origin_in_many_blocks(db):
    rows = 1e6 + gaussian(2600, 300, 1, "float8[]") * 10.0 ** (np.arange(2600) % 3)[:, None]
    rows[1::4] = rows[::4] + gaussian(650, 300, 2, "float8[]") * 1e-7
    for name, vectors in {"a": rows[:300], "b": rows, "t": rows}.items():
        data.create_table(db, name, vectors, "float8[]")
    db.run("SET pgexact.batch_memory = '200kB'")
    limit = 1.73e-6  # about half of the near-duplicates
    assert_pairs(db.run(PAIRS, limit, "l2"), distances(rows[:300], rows, "l2"), limit)
    near = 4 * np.flatnonzero(np.linalg.norm(rows[1::4] - rows[::4], axis=1) <= limit)
    assert 200 < len(near) < 450
    assert dict(db.run(GROUPS, limit, "l2")) == {i + j: i for i in near for j in (0, 1)}


def create_small_table(db):
    db.run("""CREATE TABLE t (id integer, e real[]); CREATE VIEW a AS TABLE t;
              CREATE VIEW b AS TABLE t""")
    db.run("INSERT INTO t VALUES (1, '{0,0}'), (2, '{3,4}'), (3, NULL), (4, '{6,8}'), (5, '{0,0}')")


def test_empty_input_gives_no_rows(db):
    create_small_table(db)
    db.run("TRUNCATE t")
    assert db.run(PAIRS, 1, "l2") == db.run(GROUPS, 1, "l2") == db.run(KMEANS, 1, "l2", 5, 0) == []


def test_threshold_is_inclusive(db):
    create_small_table(db)
    assert db.run(GROUPS, 5, "l2") == [(1, 1), (2, 1), (4, 1), (5, 1)]
    assert db.run(GROUPS, 0, "l2") == [(1, 1), (5, 1)]
    assert db.run(GROUPS, -1, "l2") == db.run(PAIRS, -1, "l2") == []
    assert db.run(GROUPS, 0, "cosine") == [(2, 2), (4, 2)]
    assert len(db.run(PAIRS, "Infinity", "l2")) == 16


def test_bad_arguments_are_refused(db):
    create_small_table(db)
    for sql, *arguments in [
        (PAIRS, "NaN", "l2"),
        (GROUPS, 1, "l3"),
        (KMEANS, 0, "l2", 5, 0),
        (KMEANS, 5, "l2", 5, 0),
        (KMEANS, 2, "l2", -1, 0),
        (KMEANS, 2, "l1", 5, 0),
        (KMEANS, 2, "inner_product", 5, 0),
    ]:
        with raises("22023"):
            db.run(sql, *arguments)


def test_error_names_the_key_of_a_bad_row(db):
    create_small_table(db)
    with raises("22003", "key 7"):
        db.run("SELECT * FROM kmeans($$SELECT 7, '{1e39}'::float8[]$$, 1)")
    db.run("INSERT INTO t VALUES (6, '{1}')")
    for sql, *arguments in [(PAIRS, 1, "l2"), (GROUPS, 1, "l2"), (KMEANS, 1, "l2", 5, 0)]:
        with raises("22000", "key 6"):
            db.run(sql, *arguments)


@pytest.mark.parametrize(
    ("key_type", "key"),
    [
        ("text", "repeat('k', 3000) || -id"),
        ("uuid", "md5(id::text)::uuid"),
        ("numeric", "-id * 1.5"),
    ],
)
def test_jobs_accept_other_key_types(db, key_type, key):
    data.create_table(db, "t", blobs(30, 8, 3))
    rows, named = f"SELECT {key} AS key, e FROM t", f"NULL::{key_type}"
    by_blob = f"(SELECT {key} AS key, id % 3 AS blob FROM t) k"
    smallest = f"SELECT key, first_value(key) OVER (PARTITION BY blob ORDER BY key) FROM {by_blob}"
    assert dict(db.run(f"SELECT * FROM duplicate_groups({named}, $1, 7)", rows)) == dict(
        db.run(smallest)
    )
    assert db.value(f"SELECT count(*) FROM similarity_join({named}, $1, $1, 9)", rows) == 300
    mixed = f"""SELECT count(DISTINCT (cluster, blob)), count(*) FROM kmeans({named}, $1, 3),
                unnest(members) key JOIN {by_blob} USING (key)"""
    assert db.run(mixed, rows) == [(3, 30)]


def test_join_with_very_many_pairs_obeys_limits(db):
    data.create_table(db, "t", gaussian(1500, 2))
    assert db.value("SELECT count(*) FROM similarity_join('TABLE t', 'TABLE t', 99)") == 1500**2
    endless = "'SELECT id, e FROM t, generate_series(1, 100)'"
    flood = f"SELECT count(*) FROM similarity_join({endless}, {endless}, 99)"
    with raises("53400"):
        db.run(f"SET LOCAL temp_file_limit = '20MB'; {flood}")
    db.run("SET statement_timeout = 300")
    with raises("57014"):
        db.run(flood)


def test_duplicate_groups_writes_no_pairs_to_disk(db):
    data.create_table(db, "t", gaussian(1500, 2))
    db.run("SET temp_file_limit = 0; SET work_mem = '64MB'")
    assert set(db.run(GROUPS, 99, "l2")) == {(i, 0) for i in range(1500)}
    copies = "SELECT generate_series(1, 300000), '{1,2}'::real[]"
    assert db.value("SELECT count(*) FROM duplicate_groups($1, 0)", copies) == 300_000


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_kmeans_finds_the_clusters(db, sql_type, metric):
    data.create_table(db, "t", vectors := blobs(1200, 60, 12, sql_type), sql_type)
    runs = [db.run(KMEANS, 12, metric, 100, seed) for seed in range(6)]
    for found in runs:
        assert_clustering(found, vectors, metric, converged=True)
    best = min(runs, key=lambda found: sum(row[3] for row in found))
    assert sorted(row[4] for row in best) == [[*range(i, 1200, 12)] for i in range(12)]
    assert runs[0] != runs[1]


def test_kmeans_is_the_same_in_any_place_and_memory(db):
    data.create_table(db, "t", vectors := gaussian(400, 8000) + 9, storage="EXTERNAL")
    found = db.run(KMEANS, 140, "cosine", 2, 7)  # more centres than a tile or one sum holds
    assert_clustering(found, vectors, "cosine")
    db.run("SET pgexact.offload = off; SET pgexact.batch_memory = '64kB'")
    assert db.run(KMEANS, 140, "cosine", 2, 7) == found


def test_kmeans_seeds_in_proportion_to_squared_distance(backend_db):
    points = np.array([0, 1, 3, 8], "f4")
    data.create_table(backend_db, "t", points[:, None])
    seeded = """SELECT (SELECT sum(centroid[1]) FROM kmeans('TABLE t', 3, 'l2', 0, seed))
                FROM generate_series(1, 4000) seed"""
    left_out = points.sum() - np.array(backend_db.column(seeded))

    def chances(chosen):
        if len(chosen) == 3:
            return ~np.isin(points, chosen)
        weights = np.min([(points - c) ** 2 for c in chosen], axis=0) if chosen else np.ones(4)
        return (
            sum(w * chances([*chosen, p]) for p, w in zip(points, weights, strict=True) if w)
            / weights.sum()
        )

    seen = [np.mean(left_out == point) for point in points]
    np.testing.assert_allclose(seen, chances([]), atol=0.025)


def test_kmeans_leaves_a_cluster_empty_only_when_it_must(db):
    data.create_table(db, "t", np.ones((50, 3), "f4"))
    for metric, value in {"l2": 1, "cosine": 3**-0.5}.items():
        found = db.run(KMEANS, 2, metric, 25, 0)
        assert [row[1] for row in found] == [50, 0] and found[1][4] == []
        np.testing.assert_allclose([row[2] for row in found], value, rtol=1e-6)


def test_cosine_centroid_has_unit_length_when_the_mean_is_zero(db):
    data.create_table(db, "t", np.array([[1, 0], [-1, 0]], "f4"))
    assert abs(db.run(KMEANS, 1, "cosine", 25, 0)[0][2][0]) == 1  # the mean is zero


def test_kmeans_refills_a_cluster_that_loses_its_rows(db):
    # The middle cluster loses both of its rows in the first round, from some seeds.
    points = np.array([0, *[4.9] * 9, 5.1, 13, *[17] * 9, 22], "f4")[:, None]
    data.create_table(db, "t", points)
    for rounds in (1, 25):
        smallest = f"""SELECT min(size) FROM generate_series(1, 400) seed,
                       kmeans('TABLE t', 3, 'l2', {rounds}, seed)"""
        assert db.value(smallest) > 0


def run_jobs(db):
    return [
        db.run("SELECT * FROM knn_join('TABLE t', 'TABLE t', 3, exclude_self => true)"),
        sorted(db.run("SELECT * FROM similarity_join('TABLE t', 'TABLE t', 41)")),
        db.run(GROUPS, 41, "l2"),
        db.run(KMEANS, 20, "l2", 4, 0),
    ]


def test_inputs_larger_than_the_device(settings_for, device):
    settings = settings_for(device) | {
        "pgexact.device_memory": "56MB" if device == "cuda" else "24MB"
    }
    with Cluster(settings) as cluster, cluster.connect() as db:
        create_extensions(db)
        wait_for_worker(db)
        vectors = gaussian(12_000 if device == "cuda" else 3500, 1000)
        data.create_table(db, "t", vectors, storage="EXTERNAL")
        db.run("SET pgexact.batch_memory = '6MB'")
        found = run_jobs(db)
        apart = distances(vectors[:50], vectors, "l2") + np.eye(50, len(vectors)) * 99
        assert_neighbours(found[0][:150], apart, 3)
        db.run("SET pgexact.offload = off; RESET pgexact.batch_memory")
        assert all(found) and run_jobs(db) == found


def test_kmeans_gives_the_same_result_if_the_worker_is_killed(worker_db):
    db, pid = worker_db, wait_for_worker(worker_db)
    data.create_table(db, "t", gaussian(30_000, 16))
    expected = db.run(KMEANS, 200, "l2", 60, 0)
    db.run("SET pgexact.offload = always; SELECT pgexact_stats_reset()")
    running = "SELECT FROM pgexact_progress WHERE phase = 'clustering' AND round > 1"
    with db.another() as watcher, ThreadPoolExecutor(1) as pool:
        job = pool.submit(db.run, KMEANS, 200, "l2", 60, 0)
        wait_until(lambda: watcher.run(f"{running} AND operation = 'kmeans'"), "a round")
        os.kill(pid, signal.SIGKILL)
        assert job.result() == expected
    assert calls(db, "kmeans") == (1, 0, 1)
    wait_for_worker(db, other_than=pid)
