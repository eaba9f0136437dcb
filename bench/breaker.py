"""What a statement pays while the circuit breaker is open."""

import os
import signal

import numpy as np

from bench.common import Bench, duration, heading, race, row
from harness import data
from harness.cluster import wait_for_worker, wait_until

STATEMENTS = {
    "batch_distance of one pair": "SELECT batch_distance('{0,0}', '{{3,4}}')",
    "top 10 of 1,000 × 2": "SELECT id FROM small ORDER BY e <-> '{0,0}' LIMIT 10",
}


def _off_and_open(bench: Bench, sql: str) -> list[float]:
    db, pid = bench.db, wait_for_worker(bench.db)
    is_open = f"SELECT breaker = 'open' AND pid = {pid} FROM pgexact_worker"
    off, always = bench.statement(sql), bench.statement(sql, "always")
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: always() and db.value(is_open), "the breaker")
    times = race([off, always], 1)
    if not db.value(is_open):
        raise AssertionError("the breaker did not stay open")
    os.kill(pid, signal.SIGKILL)
    wait_for_worker(db, other_than=pid)
    return times


def open_breaker(bench: Bench) -> None:
    """The statements are tiny, so that a cost would show."""
    db = bench.db
    data.create_table(db, "small", np.random.default_rng(0).standard_normal((1000, 2), dtype="f4"))
    db.run("CREATE INDEX ON small USING exact (e array_l2_ops); ANALYZE small")
    db.run("SET pgexact.request_timeout = 20; SET enable_seqscan = off")
    heading("With the worker stopped", "", "offload off", "breaker open", "ratio")
    for name, sql in STATEMENTS.items():
        off, opened = _off_and_open(bench, sql)
        row(name, duration(off), duration(opened), f"{opened / off:.2f}")
    db.run("RESET pgexact.request_timeout; RESET enable_seqscan; DROP TABLE small")
