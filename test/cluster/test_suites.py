"""Runs the suites that are written in SQL, in each place."""

import os
import subprocess
from pathlib import Path

from harness.cluster import program

REPO = Path(__file__).parents[2]


def run(db, *command):
    environment = db.cluster.environment()
    return subprocess.run(command, cwd=REPO, env=environment, capture_output=True, text=True)


def test_installcheck(db, tmp_path):
    done = run(db, "make", "installcheck", f"TEST_OUTPUT={tmp_path}")
    differences = "".join(path.read_text() for path in tmp_path.rglob("*.diffs"))
    if os.environ.get("PGEXACT_ACCEPT"):
        for result in tmp_path.rglob("results/*.out"):
            for expected in REPO.glob(f"**/expected/{result.name}"):
                expected.write_text(result.read_text())
    assert done.returncode == 0, differences or done.stdout + done.stderr


def test_pgtap(db):
    files = sorted(map(str, REPO.glob("test/tap/*.sql")))
    done = run(db, "pg_prove", "--psql-bin", program("psql"), "-d", db.name, *files)
    assert done.returncode == 0, done.stdout + done.stderr
