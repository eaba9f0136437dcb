"""Runs this build and the earlier release of --beside in turn, on the same data folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from bench.common import Bench
from harness.cluster import Cluster, create_extensions, wait_for_worker


def installations(bench: Bench) -> dict[str, dict[str, str]]:
    """The variables that select each one, the earlier release's first."""
    earlier = {"earlier release": bench.earlier_release} if bench.earlier_release else {}
    return earlier | {"this build": {}}


@contextmanager
def own_cluster(bench: Bench) -> Iterator[Bench]:
    """It has the earlier release's SQL objects, which this build's library serves too."""
    with patch.dict(os.environ, bench.earlier_release):
        cluster = Cluster(bench.cluster.settings).__enter__()
    try:
        own = replace(bench, cluster=cluster, db=cluster.connect(), loaded="")
        create_extensions(own.db)
        yield own
    finally:
        cluster.remove()


@contextmanager
def restarted(bench: Bench, installation: dict[str, str], cores: int = 0) -> Iterator[None]:
    """The server and the clients keep to so many cores meanwhile; 0 stands for all."""
    usable = os.sched_getaffinity(0)
    bench.db.close()
    bench.cluster.stop()
    os.sched_setaffinity(0, sorted(usable)[: cores or None])
    try:
        with patch.dict(os.environ, installation):
            bench.cluster.start()
        bench.db = bench.cluster.connect()
        wait_for_worker(bench.db)
        # The restart has emptied the shared buffers.
        bench.db.run("""CREATE EXTENSION IF NOT EXISTS pg_prewarm;
                        SELECT pg_prewarm(oid) FROM pg_class WHERE relkind IN ('r', 't', 'i')""")
        yield
    finally:
        os.sched_setaffinity(0, usable)
