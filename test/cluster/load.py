"""Sessions that search, write and join without a pause, and check every answer."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from harness import data
from harness.cluster import Cluster, create_extensions, wait_for_worker, wait_until
from reference import assert_no_trouble, distances, gaussian
from scans import FORCE_INDEX, vector_text

ROWS, QUERIES = gaussian(6000, 200, 1), gaussian(40, 200, 2)
ORDERS = np.argsort(distances(QUERIES, ROWS, "l2")).tolist()
NEAREST = [order[:5] for order in ORDERS]


def search(db, turn):
    query = vector_text(QUERIES[turn % len(QUERIES)])
    found = db.column(f"SELECT id FROM t ORDER BY e <-> {query} LIMIT 5")
    assert found == NEAREST[turn % len(QUERIES)]


def filtered_search(db, turn):
    number, tenant = turn % len(QUERIES), turn % 7
    where, query = f"id % 7 = {tenant} AND id >= 0", vector_text(QUERIES[number])
    found = db.column(f"SELECT id FROM t WHERE {where} ORDER BY e <-> {query} LIMIT 5")
    assert found == [row for row in ORDERS[number] if row % 7 == tenant][:5]


def write_and_search(db, turn):
    """Only an updated resident index finds the new row. It is far from all other queries."""
    far = vector_text(QUERIES[0] + 100 + turn)
    db.run(f"INSERT INTO t VALUES ({-1 - turn}, {far})")
    assert db.column(f"SELECT id FROM t ORDER BY e <-> {far} LIMIT 1") == [-1 - turn]
    db.run("DELETE FROM t WHERE id < 0")
    if turn % 8 == 0:
        db.run("SELECT pgexact_evict('t_l2')")


def join(db, turn):
    lateral = "n.id FROM q, LATERAL (SELECT id FROM t ORDER BY e <-> q.e LIMIT 5) n"
    # The OFFSET keeps the function from the index, so that it runs a job.
    by_function = "neighbor_id FROM knn_join('TABLE q', 'TABLE t OFFSET 0', 5)"
    assert db.column(f"SELECT {lateral if turn % 3 == 0 else by_function}") == sum(NEAREST, [])


class Load:
    def __init__(self, cluster):
        self.cluster, self.stopping = cluster, threading.Event()
        self.turns = dict.fromkeys([search, filtered_search, write_and_search, join], 0)
        self.sessions = []

    def repeat(self, step):
        with self.cluster.connect() as db:
            db.run(f"{FORCE_INDEX}; SET pgexact.offload = always; SET jit = off")
            for turn in itertools.takewhile(
                lambda _: not self.stopping.is_set(), itertools.count()
            ):
                step(db, turn)
                self.turns[step] += 1

    def go_on(self, turns=2):
        """Waits until each session has done that many more."""
        goals = {step: done + turns for step, done in self.turns.items()}

        def reached():
            for session in self.sessions:
                assert not session.done(), session.result()
            return all(self.turns[step] >= goal for step, goal in goals.items())

        wait_until(reached, "the sessions")


@contextmanager
def tables_in(cluster: Cluster):
    with cluster, cluster.connect() as db:
        create_extensions(db)
        data.create_table(db, "t", ROWS)
        data.create_table(db, "q", QUERIES)
        db.run("CREATE INDEX t_l2 ON t USING exact (e array_l2_ops, (id % 7))")
        db.run("CREATE INDEX ON t (id)")
        db.cluster = cluster
        yield db
        assert_no_trouble(cluster)


@contextmanager
def under_load(cluster: Cluster, needs_worker=True):
    """Starts the cluster. No statement of the load may fail, and the cluster may not restart."""
    load = Load(cluster)
    with tables_in(cluster) as db, ThreadPoolExecutor(len(load.turns)) as pool:
        if needs_worker:
            wait_for_worker(db)
        db.load = load
        load.sessions = [pool.submit(load.repeat, step) for step in load.turns]
        try:
            load.go_on()
            yield db
            load.go_on()
        finally:
            load.stopping.set()
        for session in load.sessions:
            session.result()


def fallbacks(db):
    return dict(db.run("SELECT reason, sum(calls)::bigint FROM pgexact_fallbacks GROUP BY 1"))


def worker(db, column):
    return db.value(f"SELECT {column} FROM pgexact_worker")


def recovers(db):
    """Waits until all the load's work goes to the worker again."""

    def clean_turn():
        db.run("SELECT pgexact_stats_reset()")
        db.load.go_on(1)
        return worker(db, "breaker") == "closed" and set(fallbacks(db)) <= {"index is being loaded"}

    wait_until(clean_turn, "the worker to take all the work")
