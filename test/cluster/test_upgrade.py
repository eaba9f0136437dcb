"""What each release made keeps working under this library, before and after ALTER EXTENSION."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from harness import data
from harness.cluster import (
    Cluster,
    create_extensions,
    has_pgvector,
    wait_for_worker,
    wait_until,
    with_worker,
)
from reference import assert_no_trouble, gaussian, raises
from scans import OPERATORS, assert_nearest, assert_verified, create_index, vector_text

FIRST_METRICS = ["l2", "cosine", "ip"]  # that every release can index
REPO = Path(__file__).parents[2]
RELEASES = {"0.1.0": "02a5e19", "0.2.0": "72d614d"}
FORMATS = {"0.1.0": {1}, "0.2.0": {1, 2, 3, 4}}
ROWS = gaussian(1500, 12)
QUERY = vector_text(ROWS[3] + 0.5)
VIEWS = {
    "nearest": f"SELECT id FROM t WHERE id % 3 > 0 ORDER BY e <=> {QUERY} LIMIT 5",
    "pairs": f"SELECT l2_distance(e, {QUERY}), dot_product(ARRAY[1,2], '{{3,4}}') FROM t",
    "batches": "SELECT * FROM batch_knn('{{0,0},{5,5}}', '{{1,0},{4,4}}', 1)",
    "neighbours": "SELECT * FROM knn_join('TABLE public.q', 'TABLE public.t', 2, 'cosine')",
    "keyed": "SELECT * FROM similarity_join(NULL::integer, 'TABLE public.q', 'TABLE public.t', 2)",
    "duplicates": "SELECT * FROM duplicate_groups('TABLE public.q', 3.5)",
    "clusters": "SELECT size, members FROM kmeans('TABLE public.q', 3)",
    "monitoring": """SELECT (SELECT count(*) FROM pgexact_worker w WHERE w::text <> ''),
                     (SELECT count(*) > 0 FROM pgexact_stats s WHERE s::text <> '') AS stats""",
}
# Each member of the extensions, with all that defines it.
CATALOG = """
    SELECT e.extname, e.extversion, pg_describe_object(d.classid, d.objid, 0),
      (SELECT description FROM pg_description c
        WHERE (c.classoid, c.objoid) = (d.classid, d.objid)),
      (SELECT replace(pg_get_functiondef(oid), '$libdir/', '') || coalesce(proacl::text, '')
        FROM pg_proc p
        WHERE (p.tableoid, p.oid) = (d.classid, d.objid) AND prokind <> 'a'),
      (SELECT ROW(aggtransfn::regprocedure, aggcombinefn, aggfinalfn::regprocedure)::text
        FROM pg_aggregate WHERE (d.classid, d.objid) = ('pg_proc'::regclass, aggfnoid)),
      (SELECT pg_get_viewdef(oid) || coalesce(relacl::text, '') FROM pg_class c
        WHERE (c.tableoid, c.oid) = (d.classid, d.objid)),
      (SELECT oprcode::regprocedure::text FROM pg_operator o
        WHERE (o.tableoid, o.oid) = (d.classid, d.objid)),
      ARRAY(SELECT amopstrategy || amopopr::regoperator::text FROM pg_amop
        WHERE (d.classid, d.objid) = ('pg_opfamily'::regclass, amopfamily) ORDER BY 1)::text
    FROM pg_extension e JOIN pg_depend d ON d.refobjid = e.oid AND d.deptype = 'e'
    WHERE e.extname LIKE 'pgexact%' ORDER BY 1, 3"""


def make_objects(db, release):
    create_extensions(db)
    wait_for_worker(db)
    data.create_table(db, "t", ROWS)
    data.create_table(db, "q", ROWS[:40] + 0.25)
    for metric in FIRST_METRICS:
        create_index(db, metric)
    if release != "0.1.0":
        db.run("""CREATE INDEX filtered ON t USING exact (e array_l2_ops, id);
                  CREATE INDEX l1 ON t USING exact (e array_l1_ops);
                  CREATE INDEX documents ON t USING exact
                    ((CASE WHEN e IS NOT NULL THEN ARRAY[e, e] END) array_maxsim_ops)""")
    db.run("DELETE FROM t WHERE id % 9 = 0; INSERT INTO t VALUES (-1, NULL)")
    db.run("VACUUM t")
    if has_pgvector(db):
        data.create_table(db, "v", ROWS, "vector")
        create_index(db, "cosine", "vector", "v")
    for name, query in VIEWS.items():
        db.run(f"CREATE VIEW {name} AS {query}")
    db.run("CREATE MATERIALIZED VIEW stored AS TABLE neighbours")


def answers(db):
    """Through the stored views, and through their text parsed afresh."""
    statements = [*(f"TABLE {name}" for name in [*VIEWS, "stored"]), *VIEWS.values()]
    return [sorted(map(str, db.run(statement))) for statement in statements]


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    """Its version, and a context in which clusters start from its installation."""
    commit = RELEASES[request.param]
    if subprocess.run(f"git cat-file -e {commit}", shell=True, cwd=REPO).returncode != 0:
        pytest.skip(f"this is not a git repository with commit {commit}")
    with tempfile.TemporaryDirectory() as stage:
        variables = subprocess.check_output(
            [REPO / "scripts/stage-release", commit, stage], text=True
        )
        environment = dict(line.split("=", 1) for line in variables.splitlines())
        yield SimpleNamespace(
            version=request.param, installed=lambda: patch.dict(os.environ, environment)
        )


@pytest.fixture(scope="module")
def released(release):
    """A cluster in which the release crashed, with a dump of it, now running under this library."""
    cluster = Cluster(with_worker("cpu") | {"pgexact.offload": "required"})
    with release.installed():
        cluster.__enter__().run("createdb", "released")
        with cluster.connect("released") as db:
            make_objects(db, release.version)
            installed = "SELECT extversion FROM pg_extension WHERE extname = 'pgexact'"
            assert db.value(installed) == release.version
            expected = answers(db)
        cluster.run("pg_dump", "-Fc", "-f", "released.dump", "released")
        cluster.stop(signal.SIGQUIT)
    assert any(path.is_socket() for path in cluster.data.rglob("*"))
    cluster.start()
    with cluster.connect("released") as db:
        wait_for_worker(db)
    yield SimpleNamespace(cluster=cluster, expected=expected, version=release.version)
    assert_no_trouble(cluster)
    cluster.remove()


@pytest.fixture
def db(released, request):
    name = request.node.originalname[:60]
    released.cluster.run("createdb", "-T", "released", name)
    with released.cluster.connect(name) as connection:
        wait_for_worker(connection)
        yield connection
    released.cluster.run("dropdb", "--force", name)


def update(db):
    db.run("ALTER EXTENSION pgexact UPDATE")
    if has_pgvector(db):
        db.run("ALTER EXTENSION pgexact_vector UPDATE")


def assert_all_works(db, expected):
    assert answers(db) == expected
    data.append(db, "t", gaussian(200, 12, 1), first_id=5000)
    for metric in FIRST_METRICS:
        operator = OPERATORS[metric]
        assert_nearest(db, f"e {operator} {QUERY}")
    db.run("DELETE FROM t WHERE id % 7 = 0")
    db.run("VACUUM t")
    for index in db.column(
        "SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 't'::regclass"
    ):
        statuses = f"SELECT status FROM pgexact_prewarm('{index}'), pgexact_verify('{index}')"
        assert db.column(statuses) == ["ok"] * 3
    if has_pgvector(db):
        assert_nearest(db, f"e <=> {vector_text(ROWS[0], 'vector')}", table="v")
    for view in ("fallbacks", "progress"):
        db.run(f"TABLE pgexact_{view}")
    assert "failed" not in db.column("SELECT status FROM pgexact_check()")


def test_old_catalog_works_under_the_new_library(db, released):
    assert_all_works(db, released.expected)


def test_updated_catalog_works(db, released):
    update(db)
    assert set(db.column("SELECT format_version FROM pgexact_indexes")) == FORMATS[released.version]
    assert_all_works(db, released.expected)
    assert db.value("SELECT count(*) FROM pgexact_resident") >= len(FIRST_METRICS)


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_call_that_an_old_catalog_cannot_make_names_the_update(db):
    with raises("55000", "ALTER EXTENSION pgexact UPDATE"):
        db.run("TABLE pgexact_resident")


def test_old_socket_is_removed(released):
    assert not any(path.is_socket() for path in released.cluster.data.rglob("*"))


def test_pg_upgrade_carries_an_old_catalog(released):
    with released.cluster.connect("released") as db:
        # A staged library may be only on dynamic_library_path, which pg_upgrade skips for $libdir.
        db.run("UPDATE pg_proc SET probin = 'pgexact' WHERE probin = '$libdir/pgexact'")
    released.cluster.stop()
    try:
        with released.cluster.upgraded() as new, new.connect("released") as db:
            wait_for_worker(db)
            assert answers(db) == released.expected
            update(db)
            assert_all_works(db, released.expected)
    finally:
        released.cluster.start()


def test_updated_catalog_equals_a_fresh_one(db, released):
    update(db)
    with released.cluster.connect() as fresh:
        create_extensions(fresh)
        assert db.run(CATALOG) == fresh.run(CATALOG)
    assert {row[1] for row in db.run(CATALOG)}.isdisjoint(RELEASES)


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_pgexact_is_updated_before_pgexact_vector(db):
    if not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    with raises("55000", "ALTER EXTENSION pgexact UPDATE"):
        db.run("ALTER EXTENSION pgexact_vector UPDATE")


def test_old_dump_restores(released):
    released.cluster.run("createdb", "restored")
    released.cluster.run("pg_restore", "--exit-on-error", "-d", "restored", "released.dump")
    with released.cluster.connect("restored") as db:
        assert_all_works(db, released.expected)


def compact(cluster):
    """Has VACUUM move rows and list pages, pass on a centre, drop a segment and cut the file.

    Copies the cluster to "base" first. Returns the VACUUM's WAL records of the index.
    """
    with cluster.connect() as db:
        create_extensions(db)
        data.create_table(db, "t", gaussian(2000, 20))
        db.run("CREATE INDEX i ON t USING exact (e array_l2_ops, id); DELETE FROM t")
        for centre in (0, 1):
            rows = gaussian(1, 64, centre) + 0.02 * gaussian(6000, 64)
            data.append(db, "t", rows, first_id=6000 * centre)
            db.run("INSERT INTO t SELECT -n FROM generate_series(1, 1100) n")
        db.run("DELETE FROM t WHERE id % 10 <> 0 OR id BETWEEN 1000 AND 5999")
        db.run("DELETE FROM t WHERE ctid NOT IN (SELECT max(ctid) FROM t GROUP BY id)")
        cluster.run("pg_basebackup", "-D", "base", "-Ncfast")
        start, size = db.run("SELECT pg_current_wal_insert_lsn(), pg_relation_size('i')")[0]
        db.run("VACUUM (TRUNCATE false) t")
        assert db.value("SELECT pg_relation_size('i')") < size / 3
        end = db.value("SELECT pg_current_wal_insert_lsn()")
        db.run("SELECT pg_logical_emit_message(true, 'end', '')")
    cluster.stop()
    records = cluster.run("pg_waldump", "-p", "data", "-s", start, "-e", end)
    return re.findall(r"rmgr: (Generic|Storage|Standby) .*? lsn: (\w+/\w+), .*desc: (\w+)", records)


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_index_opens_wherever_a_compaction_of_0_2_0_ended(release, request):
    cluster = Cluster({"autovacuum": "off", "wal_keep_size": "256MB"})
    request.addfinalizer(cluster.remove)
    with release.installed():
        records = compact(cluster.__enter__())
    kinds = [kind for *_, kind in records]
    first, cut = kinds.index("LOCK"), kinds.index("TRUNCATE")
    ends = sorted({*range(first + 1, cut, (cut - first) // 5), first + 3, cut - 1, cut})
    for _, position, _ in (records[end] for end in ends):
        cluster.data = cluster.folder / position.replace("/", "-")
        cluster.call("cp", "-a", "base", cluster.data.name).check_returncode()
        (cluster.data / "recovery.signal").touch()
        (cluster.data / "postgresql.auto.conf").write_text(
            f"""restore_command = 'cp ../data/pg_wal/%f %p'
                recovery_target_lsn = '{position}'
                recovery_target_action = promote"""
        )
        cluster.start()
        with cluster.connect() as db:
            wait_until(lambda: db.value("SELECT NOT pg_is_in_recovery()"), "the recovery")  # noqa: B023
            assert_takes_writes(db)
        cluster.stop(signal.SIGQUIT)
        shutil.rmtree(cluster.data)


def assert_takes_writes(db):
    distance = f"e <-> {vector_text(gaussian(1, 64, 1)[0])}"
    assert len(assert_nearest(db, distance, "")) == 100 + 600 + 110
    db.run("VACUUM (INDEX_CLEANUP on) t")
    data.append(db, "t", gaussian(1, 64, 1) + 0.02 * gaussian(9000, 64, 1), first_id=20_000)
    assert_nearest(db, distance, "LIMIT 20", "t WHERE id < 21000")
    assert_verified(db, "i")
