"""SQLsmith's statements crash nothing and meet no internal error. scripts/sanitize runs this."""

import os
import random
import re
from contextlib import suppress

import pytest

from generator.cases import QUERIES
from generator.draft import Draft
from generator.schema import EXACT_INDEXES, create_databases
from harness.cluster import Cluster, has_pgvector, with_worker
from harness.database import DatabaseError
from reference import assert_no_trouble, crash_reports, raises

COUNT = int(os.environ.get("PGEXACT_QUERIES", 5000))
SEED = os.environ.get("PGEXACT_SEED", "1")
VIEWS = 200
SETTINGS = {
    "enable_seqscan": "off",
    "geqo_threshold": 4,
    "jit": "off",
    "app.tenant": 3,
    "log_error_verbosity": "verbose",
}
# An internal error's SQLSTATE, source file and statement, in the server's log.
INTERNAL_ERROR = r"(?s)ERROR:  (XX\w+): .*?LOCATION: [^\n]* (\S+):\d+\n.*?STATEMENT: (.*?)\n(?!\t)"


def create_searches(db):
    """SQLsmith writes no ORDER BY, so it is given searches as views to join and filter."""
    for number in range(VIEWS):
        draft = Draft(f"{SEED} {number}", has_pgvector(db))
        [shape] = draft.random.choices(list(QUERIES), list(QUERIES.values()))
        with suppress(DatabaseError):  # two columns may have one name
            db.run(f"CREATE VIEW search_{number} AS {shape(draft).sql}")


@pytest.mark.parametrize("place", [{}, with_worker("cpu")], ids=["backend", "cpu"])
def test_sqlsmith_breaks_nothing(place):
    with Cluster(SETTINGS | place) as cluster:
        create_databases(cluster)
        for name in ("plain", "indexed"):
            with cluster.connect(name) as db:
                create_searches(db)
        with cluster.connect() as admin:
            # SQLsmith calls any function, so it must not be a superuser.
            admin.run("CREATE ROLE smith LOGIN IN ROLE member")
        target = f"--target=host={cluster.folder} dbname=indexed user=smith"
        number = random.Random(SEED).getrandbits(30)
        options = f"--seed={number}", f"--max-queries={COUNT}", "--exclude-catalog"
        cluster.call("sqlsmith", target, *options).check_returncode()
        print(*crash_reports(cluster.log))
        assert_no_trouble(cluster)

        # Some of PostgreSQL's own functions answer bad arguments with an internal error.
        for state, file, sql in re.findall(INTERNAL_ERROR, cluster.log.read_text(errors="replace")):
            print(state, "from", file, "in", sql)
            assert file.endswith(".c")
            with cluster.connect("plain") as db, raises(state):
                db.run(f"BEGIN; SET ROLE smith; {sql}")

        with cluster.connect("indexed") as db:
            scans = db.value(f"SELECT sum(pg_stat_get_numscans(oid)) FROM ({EXACT_INDEXES}) i")
        print(f"{scans:.0f} scans of exact indexes")
        assert scans > COUNT / 100
