"""Each way of installing gives a pgexact that works when its source is gone."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from harness import data
from harness.cluster import Cluster, wait_for_worker, wait_until, with_worker
from reference import assert_neighbours, distances, gaussian
from scans import assert_nearest, indexed_table

REPO = Path(__file__).parents[2]
MAKE = ["make", f"CC={os.environ['CC']}", f"CXX={os.environ['CXX']}"]


def run(*command, cwd=REPO, **environment):
    environment = os.environ | {"CCACHE_BASEDIR": str(cwd)} | environment
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def bindir_of(pg_config):
    return Path(run(pg_config, "--bindir"))


@pytest.fixture
def stage():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def from_archive(source, stage):
    run("make", "dist", f"DIST_DIR={source}")
    [archive] = source.glob("*.zip")
    zipfile.ZipFile(archive).extractall(source)
    meta = json.loads((source / archive.stem / "META.json").read_text())
    assert archive.stem == f"{meta['name']}-{meta['version']}"
    assert {"abstract", "maintainer", "license", "provides", "meta-spec"} <= set(meta)
    for name, extension in meta["provides"].items():
        assert (source / archive.stem / extension["file"]).exists()
        assert (
            f"'{extension['version']}'" in (source / archive.stem / f"{name}.control").read_text()
        )
    run(*MAKE, "install", f"DESTDIR={stage}", cwd=source / archive.stem)


def from_clone(source, stage):
    run("git", "clone", "-q", REPO.as_uri(), source)
    run(*MAKE, "install", f"DESTDIR={stage}", cwd=source)


def from_debian_package(source, stage):
    if not bindir_of(os.environ["PG_CONFIG"]).is_relative_to("/usr/lib/postgresql"):
        pytest.skip("the server is not Debian's")
    run("git", "clone", "-q", REPO.as_uri(), source)
    run("scripts/package-deb", "out", cwd=source)
    [package] = (source / "out").glob("postgresql-*-pgexact_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    built_for = run(os.environ["PG_CONFIG"], "--version").split()[1]
    assert "libhwy" in depends and f"(>= {built_for})" in depends.split(",")[0]
    if os.geteuid() == 0:
        assert "Inst postgresql-" in run("docker/install.sh", "--simulate", package)
    run("dpkg-deb", "--extract", package, stage)


@pytest.mark.parametrize("install", [from_archive, from_clone, from_debian_package])
def test_installs_and_joins(install, stage, tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    install(source, stage)
    shutil.rmtree(source)
    link = "source scripts/common.sh; find_postgres; stage=$1; link_server; env | grep ^PGEXACT_"
    for line in run("bash", "-c", link, "bash", stage).splitlines():
        monkeypatch.setenv(*line.split("=", 1))
    with Cluster(with_worker("cpu")) as cluster, cluster.connect() as db:
        db.run("CREATE EXTENSION pgexact; SET pgexact.offload = required")
        assert Path(f"/proc/{wait_for_worker(db)}/exe").resolve().is_relative_to(stage)
        assert "computation" in cluster.run("pgexact-worker", "--check", "--data-dir=data")
        data.create_table(db, "t", rows := gaussian(300, 20))
        found = db.run("SELECT * FROM knn_join('TABLE t', 'TABLE t', 3)")
        assert_neighbours(found, distances(rows, rows, "l2"), 3)


def test_the_images_scripts():
    """With the server's arguments from the Dockerfile, and the variables of the official image."""
    recipe = (REPO / "docker/Dockerfile").read_text()
    for path in re.findall(r"^COPY (docker/\S+)", recipe, re.MULTILINE):
        assert os.access(REPO / path, os.X_OK)
    command = json.loads(re.search(r"^CMD (.*)", recipe, re.MULTILINE)[1])
    with Cluster(dict(setting.split("=") for setting in command[2::2])) as cluster:
        environment = cluster.environment() | {"PGDATA": str(cluster.data), "POSTGRES_DB": "app"}
        environment["PATH"] = f"{os.environ['PGEXACT_BINDIR']}:{environment['PATH']}"

        def succeeds(script):
            return subprocess.run(REPO / "docker" / script, env=environment).returncode == 0

        cluster.run("createdb", "app")
        assert succeeds("create-extensions.sh")
        with cluster.connect("app") as db:
            wait_for_worker(db)
            assert succeeds("health.sh")
            db.run("ALTER SYSTEM SET pgexact.worker_path = '/nowhere'")
            db.run("SELECT pg_reload_conf()")
            wait_until(lambda: not succeeds("health.sh"), "the check to fail")


@pytest.fixture
def newer_server():
    if not (pg_config := os.environ.get("NEWER_PG_CONFIG")):
        pytest.skip("NEWER_PG_CONFIG names no server")
    major = re.search(r"\d+", run(pg_config, "--version"))[0]
    make = [*MAKE, f"PG_CONFIG={pg_config}", f"BUILD=build-{major}"]
    run(*make, "install")
    yield bindir_of(pg_config)
    run(*make, "uninstall")


def test_pg_upgrade_keeps_the_index(newer_server, monkeypatch):
    settings = with_worker("cpu") | {"pgexact.offload": "required"}
    with Cluster(settings) as old:
        with old.connect() as db:
            db.run("CREATE EXTENSION pgexact")
            wait_for_worker(db)
            distance = indexed_table(db, 5000, metric="cosine")
            db.run("DELETE FROM t WHERE id % 3 = 0; INSERT INTO t VALUES (-1, NULL)")
            db.run("VACUUM t")
            expected = assert_nearest(db, distance)
        old.stop(signal.SIGINT)
        old_programs = os.environ["PGEXACT_BINDIR"]
        monkeypatch.setenv("PGEXACT_BINDIR", str(newer_server))
        monkeypatch.setenv("PGEXACT_SERVER_CONF", os.devnull)
        with old.upgraded(old_programs) as new, new.connect() as db:
            wait_for_worker(db)
            assert assert_nearest(db, distance) == expected
            data.append(db, "t", gaussian(3000, 24, 1), first_id=5000)
            assert_nearest(db, distance)
            assert db.column("SELECT status FROM pgexact_verify('t_cosine')") == ["ok"] * 3
