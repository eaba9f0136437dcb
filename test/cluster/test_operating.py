"""What an administrator uses: checks, calibration and views."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, program, wait_for_worker, wait_until
from reference import freeze, gaussian, raises
from scans import FORCE_INDEX, OPERATORS, assert_nearest, create_index, indexed_table

CHECKS = ["preload", "worker", "driver", "device", "simd", "computation"]


def shell_check(cluster, *arguments):
    done = cluster.call(program("pgexact-worker"), "--check", *arguments)
    return done.returncode, dict(re.findall(r"^(\w+) +(\w+)", done.stdout, re.MULTILINE))


def test_check_agrees_from_sql_and_from_a_shell(db, place):
    rows = db.run("SELECT * FROM pgexact_check()")
    assert [row[0] for row in rows] == CHECKS
    assert all(hint for _, status, _, hint in rows if status in ("warning", "failed"))
    verdicts = {name: status for name, status, *_ in rows}
    status, from_shell = shell_check(db.cluster, f"--data-dir={db.cluster.data}")
    if place == "backend":  # only SQL can tell a forbidden worker from one that is not started
        assert from_shell.pop("worker") == "skipped" and verdicts.pop("worker") == "warning"
    assert from_shell == verdicts and status == 0
    del verdicts["simd"]
    expected = ["ok"] + ["skipped"] * 3 if place == "backend" else ["ok"] * 5
    assert list(verdicts.values()) == expected


def test_shell_check_tests_a_device_without_a_cluster(worker_db):
    cluster = worker_db.cluster
    status, verdicts = shell_check(cluster, f"--device={cluster.settings['pgexact.device']}")
    assert (status, verdicts["preload"], verdicts["computation"]) == (0, "skipped", "ok")


def test_shell_check_fails_on_bad_arguments(worker_db):
    cluster = worker_db.cluster
    assert shell_check(cluster, "--device=abacus")[0] == 1
    for folder in ("/nowhere", cluster.folder):
        assert shell_check(cluster, f"--data-dir={folder}") == (1, {"preload": "failed"})
    assert shell_check(cluster, "--bogus")[0] == 2


def test_check_reports_a_stopped_worker(worker_db):
    pid = wait_for_worker(worker_db)
    freeze(pid)
    try:
        worker_db.run("SET pgexact.request_timeout = 50")
        failed = "SELECT name FROM pgexact_check() WHERE status = 'failed'"
        assert worker_db.column(failed) == ["worker"]
    finally:
        os.kill(pid, signal.SIGCONT)


def test_calibrate_reports_each_operation_if_there_is_a_worker(db, place):
    if place == "backend":
        with raises("55000"):
            db.run("SELECT pgexact_calibrate()")
        return
    rows = db.run("SELECT * FROM pgexact_calibrate()")
    assert [row[0] for row in rows] == ["index_scan", *["knn_join"] * 3, *["batch_distance"] * 3]
    assert all(size is None or size > 1 for *_, queries, size in rows if queries == 1)
    assert_nearest(db, indexed_table(db))


@pytest.mark.parametrize("device", ["cpu"])
def test_cpu_worker_has_a_lower_priority_than_backends(worker_db):
    pid = wait_for_worker(worker_db)
    assert os.getpriority(os.PRIO_PROCESS, pid) > os.getpriority(os.PRIO_PROCESS, worker_db.pid)


def test_worker_is_the_first_choice_of_the_oom_killer(worker_db):
    worker, backend = (Path(f"/proc/{pid}") for pid in (wait_for_worker(worker_db), worker_db.pid))
    assert (worker / "oom_score_adj").read_text() == "1000\n"
    assert int((worker / "oom_score").read_text()) > int((backend / "oom_score").read_text())


def test_views_show_the_queue_and_its_merges(settings_for):
    faulty = settings_for("cpu") | {"pgexact.worker_path": program("faulty_worker")}
    with Cluster(faulty) as cluster, cluster.connect() as db, ThreadPoolExecutor(5) as pool:
        create_extensions(db)
        wait_for_worker(db)
        sql = f"{FORCE_INDEX}; SELECT id FROM t ORDER BY {indexed_table(db)} LIMIT 1"
        expected = db.run(sql)
        (cluster.data / "fault").write_text("hang")
        sessions = [cluster.connect() for _ in range(5)]
        scans = [pool.submit(session.run, sql) for session in sessions]
        wait_until(lambda: db.value("SELECT queue_depth = 4 FROM pgexact_worker"), "the queue")
        (cluster.data / "fault").unlink()
        assert [scan.result() for scan in scans] == [expected] * 5
        counts = "SELECT connections, queue_depth, scans, passes, largest_pass FROM pgexact_worker"
        wait_until(lambda: db.run(counts) == [(6, 0, 6, 3, 4)], "the counts")
        for session in sessions:
            session.close()


def test_verify_passes_sound_indexes(db, sql_type, place):
    vectors = gaussian(900, 70, 0, sql_type)
    vectors[:300] += 50
    vectors[7] = 0
    vectors[8] *= 1 if sql_type == "halfvec" else 1e30
    data.create_table(db, "t", vectors[:0], sql_type)
    for metric in OPERATORS:
        create_index(db, metric, sql_type)
    data.append(db, "t", vectors, sql_type)
    db.run("INSERT INTO t VALUES (-1, NULL); DELETE FROM t WHERE id % 10 = 3")
    db.run("VACUUM t")
    db.run("UPDATE t SET id = -id WHERE id % 4 = 0")
    for metric in OPERATORS:
        if place != "backend":
            db.run(f"SELECT pgexact_prewarm('t_{metric}')")
        db.run("UPDATE t SET e = (SELECT e FROM t WHERE id = 5) WHERE id = 9")
        rows = db.run(f"SELECT * FROM pgexact_verify('t_{metric}')")
        assert [row[1] for row in rows] == ["ok", "ok", "skipped" if place == "backend" else "ok"]
        assert rows[1] == ("table", "ok", f"t_{metric}: 811 rows", None)


def test_verify_finds_missing_and_outdated_rows(backend_db):
    db = backend_db
    data.create_table(db, "t", gaussian(500, 9000))  # a row takes two pages
    scaled = "CREATE OR REPLACE FUNCTION f(id integer, e real[]) RETURNS real[] IMMUTABLE RETURN {}"
    db.run(f"{scaled.format('e')}; CREATE INDEX i ON t USING exact (f(id, e) array_l2_ops)")
    table = "SELECT status, detail FROM pgexact_verify('i') WHERE name = 'table'"
    assert db.run(table) == [("ok", "i: 500 rows")]
    ready = "UPDATE pg_index SET indisready = {} WHERE indexrelid = 'i'::regclass"
    for sql in (
        ready.format(False),
        "INSERT INTO t SELECT -1, e FROM t LIMIT 3",
        ready.format(True),
    ):
        db.run(sql)
    assert db.run(table) == [("failed", "i: 3 of 503 rows differ")]
    db.run("REINDEX INDEX i")
    db.run(scaled.format("CASE WHEN id = 4 THEN 0.5::real || e[2:] ELSE e END"))
    assert db.run(table) == [("failed", "i: 1 of 503 rows differ")]


def test_copied_database_has_its_own_resident_index(worker_db):
    """Its index has the same OID, file number, build and change count as the original's."""
    cluster, names = worker_db.cluster, [f"{worker_db.name}_{n}" for n in "ab"]
    worker_db.run(f"CREATE DATABASE {names[0]}")
    with cluster.connect(names[0]) as db:
        db.run("CREATE EXTENSION pgexact")
        distance = indexed_table(db, 500)
    worker_db.run(f"CREATE DATABASE {names[1]} TEMPLATE {names[0]}")
    for seed, name in enumerate(names, 5):
        with cluster.connect(name) as db:
            data.append(db, "t", gaussian(500, 24, seed), first_id=500)
            assert db.run("TABLE pgexact_resident") == []
            assert_nearest(db, distance)
    for name in names:
        worker_db.run(f"DROP DATABASE {name} (FORCE)")


def test_every_object_has_a_comment(backend_db):
    bare = """SELECT pg_describe_object(d.classid, d.objid, 0) FROM pg_depend d
              JOIN pg_extension e ON e.oid = d.refobjid AND e.extname LIKE 'pgexact%'
              WHERE d.deptype = 'e' AND d.classid <> 'pg_type'::regclass AND NOT EXISTS
                (SELECT FROM pg_description WHERE (classoid, objoid) = (d.classid, d.objid))"""
    assert backend_db.column(bare) == []


def test_exporter_queries_run(worker_db):
    page = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    queries = re.findall(r"^  query: (.*)$", page, re.MULTILINE)
    worker_db.run("SET ROLE pg_monitor")
    assert len(queries) >= 2 and all(worker_db.run(query) for query in queries)


def index_advice(db):
    db.run("SELECT pg_stat_force_next_flush()")
    return db.run("SELECT status, detail, hint FROM pgexact_check() WHERE name = 'index'")


def test_indexes_view_counts_rows_and_the_work_of_searches(db):
    distance = indexed_table(db)
    db.run("CREATE INDEX filtered ON t USING exact (e array_ip_ops, id); CREATE INDEX ON t (id)")
    db.run("DELETE FROM t WHERE id < 500")
    db.run("VACUUM t")
    db.run(f"SELECT pgexact_stats_reset(); {FORCE_INDEX}")
    for node in (True, False, True):
        db.run(f"SET pgexact.enable_scan_node = {node}")
        db.run(f"SELECT FROM t ORDER BY {distance} LIMIT 10")
    assert index_advice(db) == []
    verified = db.value("SELECT sum(rows_verified) FROM pgexact_stats")
    view = """SELECT index::text, format_version, live_rows, slots >= 1500, searches, rows_verified
              FROM pgexact_indexes ORDER BY 1"""
    assert verified >= 30
    assert db.run(view) == [("filtered", 5, 1500, True, 0, 0), ("t_l2", 5, 1500, True, 3, verified)]
    with db.another() as busy:
        busy.run("BEGIN; REINDEX INDEX filtered")
        assert db.run(view)[0] == ("filtered", None, None, None, 0, 0)


def test_check_advises_on_an_index_that_wastes_work(backend_db):
    db = backend_db
    distance = indexed_table(db, 12_000)
    db.run(f'ALTER INDEX t_l2 RENAME TO "An Index"; {FORCE_INDEX}')
    assert index_advice(db) == []
    for _ in range(20):
        db.run(f"SELECT FROM t ORDER BY {distance} LIMIT 5000")
    [(status, detail, hint)] = index_advice(db)
    assert status == "warning" and re.fullmatch(r'"An Index": .* \d+ of its 12000 rows', detail)
    assert hint.endswith('REINDEX INDEX CONCURRENTLY "An Index".')


@pytest.mark.parametrize(("shape", "kind"), [((12_000, 24), "l2"), ((1200, 10, 24), "maxsim")])
def test_check_says_when_reindex_would_free_space(backend_db, shape, kind):
    db, size = backend_db, "SELECT pg_relation_size('i')"
    data.create_table(db, "t", gaussian(12_000, 24).reshape(shape))
    db.run(f"CREATE INDEX i ON t USING exact (e array_{kind}_ops)")
    db.run("DELETE FROM t WHERE id % 5 = 0")
    db.run("VACUUM t")
    assert index_advice(db) == []
    db.run("DELETE FROM t WHERE id % 5 < 3")
    db.run("VACUUM t")
    [(status, detail, hint)] = index_advice(db)
    assert (status, detail) == ("warning", "i: about 60% of its space is free")
    before = db.value(size)
    db.run(re.search("REINDEX.*i", hint)[0])
    assert db.value(size) < 0.5 * before and index_advice(db) == []


HALF = "(e::halfvec(3))"


@pytest.mark.parametrize(
    ("exact", "other", "is_unused"),
    [
        ("(e vector_cosine_ops, id)", "hnsw (e vector_cosine_ops)", True),
        ("(e vector_l2_ops)", "ivfflat (e vector_l2_ops) WHERE id > 5", True),
        (f"({HALF} halfvec_l2_ops)", f"hnsw ({HALF} halfvec_l2_ops)", True),
        ("(e vector_l2_ops) WHERE id > 0", "hnsw (e vector_l2_ops) WHERE id > 5", True),
        ("(e vector_l2_ops) WHERE id > 0", "hnsw (e vector_l2_ops)", False),
        ("(e vector_l2_ops)", "hnsw (e vector_cosine_ops)", False),
        ("(e vector_l2_ops)", "hnsw (f vector_l2_ops)", False),
        (f"({HALF} halfvec_l2_ops)", "hnsw ((f::halfvec(3)) halfvec_l2_ops)", False),
        ("(e vector_l2_ops)", "btree (e)", False),
        ("(e vector_l2_ops)", "exact (e vector_l2_ops, id)", False),
    ],
)
@pytest.mark.parametrize("partitions", [0, 2])
def test_check_names_an_approximate_index_that_is_unused(
    backend_db, with_pgvector, exact, other, is_unused, partitions
):
    db, parts = backend_db, "PARTITION BY HASH (id)" if partitions else ""
    db.run(f"CREATE TABLE t (id integer, e vector(3), f vector(3)) {parts}")
    for i in range(partitions):
        db.run(f"CREATE TABLE t{i} PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER {i})")
    db.run(f'CREATE INDEX ours ON t USING exact {exact}; CREATE INDEX "Theirs" ON t USING {other}')
    advice = (
        "warning",
        '"Theirs": it is unused, because the exact index ours gets its searches',
        'Drop "Theirs", or drop ours if you want approximate results.',
    )
    with db.another() as busy:
        busy.run("BEGIN; LOCK t")  # the check waits for no lock
        assert index_advice(db) == ([advice] if is_unused else [])
