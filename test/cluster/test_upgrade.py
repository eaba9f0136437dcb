"""What each release made keeps working under this library, before and after ALTER EXTENSION."""

import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import data
from harness.cluster import (
    Cluster,
    create_extensions,
    has_pgvector,
    wait_for_worker,
    with_worker,
)
from reference import assert_no_trouble, gaussian, raises
from scans import OPERATORS, assert_nearest, create_index, vector_text

FIRST_METRICS = ["l2", "cosine", "ip"]  # that every release can index
REPO = Path(__file__).parents[2]
RELEASES = {"0.1.0": "02a5e19"}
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
      (SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc p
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


def make_objects(db):
    create_extensions(db)
    wait_for_worker(db)
    data.create_table(db, "t", ROWS)
    data.create_table(db, "q", ROWS[:40] + 0.25)
    for metric in FIRST_METRICS:
        create_index(db, metric)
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
def released(request):
    """A cluster that the release made, with a dump of it, now running under this library."""
    commit = RELEASES[request.param]
    if subprocess.run(f"git cat-file -e {commit}", shell=True, cwd=REPO).returncode != 0:
        pytest.skip(f"this is not a git repository with commit {commit}")
    cluster = Cluster(with_worker("cpu") | {"pgexact.offload": "required"})
    with tempfile.TemporaryDirectory() as stage, pytest.MonkeyPatch.context() as environment:
        command = [REPO / "scripts/stage-release", commit, stage]
        for line in subprocess.check_output(command, text=True).splitlines():
            environment.setenv(*line.split("=", 1))
        cluster.__enter__().run("createdb", "released")
        with cluster.connect("released") as db:
            make_objects(db)
            assert db.value(
                "SELECT max(extversion) FROM pg_extension WHERE extname = 'pgexact'"
            ) == (request.param)
            expected = answers(db)
        cluster.run("pg_dump", "-Fc", "-f", "released.dump", "released")
        cluster.stop()
    cluster.start()
    with cluster.connect("released") as db:
        wait_for_worker(db)
    yield SimpleNamespace(cluster=cluster, expected=expected)
    assert_no_trouble(cluster)
    cluster.remove()


@pytest.fixture
def db(released, request):
    name = request.node.originalname[:60]
    released.cluster.run("createdb", "-T", "released", name)
    with released.cluster.connect(name) as connection:
        wait_for_worker(connection)
        yield connection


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
        assert db.column(f"SELECT status FROM pgexact_verify('t_{metric}')") == ["ok"] * 3
    if has_pgvector(db):
        assert_nearest(db, f"e <=> {vector_text(ROWS[0], 'vector')}", table="v")
    for view in ("resident", "fallbacks", "progress"):
        db.run(f"TABLE pgexact_{view}")
    assert "failed" not in db.column("SELECT status FROM pgexact_check()")


def test_old_catalog_works_under_the_new_library(db, released):
    assert_all_works(db, released.expected)


def test_updated_catalog_works(db, released):
    update(db)
    assert_all_works(db, released.expected)


def test_updated_catalog_equals_a_fresh_one(db, released):
    update(db)
    with released.cluster.connect() as fresh:
        create_extensions(fresh)
        assert db.run(CATALOG) == fresh.run(CATALOG)
    assert {row[1] for row in db.run(CATALOG)}.isdisjoint(RELEASES)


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
