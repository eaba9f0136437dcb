"""Filters, thresholds and LATERAL joins, against the plans that there are without the index."""

import itertools

from bench import sets
from bench.common import Bench, duration, heading, race, row, seconds
from bench.index import load_indexed, top_ten
from harness import data

DISTANCE = "e <=> (SELECT e FROM queries WHERE id = $1)"
SHARES = {"100%": 10_000, "10%": 1000, "1%": 100, "0.1%": 10, "0.01%": 1, "no rows": 0}


def _with_index(bench: Bench, sql: str, queries: int) -> float:
    """Prepared, as an application would have it."""
    bench.db.run(
        f"DEALLOCATE ALL; PREPARE q (integer) AS {sql}; SET pgexact.offload = {_mode(bench)}"
    )
    numbers = itertools.cycle(range(queries))
    return race([lambda: bench.db.run(f"EXECUTE q({next(numbers)})")], 0.25)[0]


def _mode(bench: Bench) -> str:
    return "off" if bench.device == "cpu" else "auto"


def _without_index(bench: Bench, sql: str) -> tuple[float, list[object]]:
    """The better of a serial plan and PostgreSQL's default parallel one, and the rows."""
    db, once = bench.db, sql.replace("$1", "0")
    db.run("BEGIN; DROP INDEX exact; SET LOCAL max_parallel_workers_per_gather = 2")
    rows: list[object] = []
    best = seconds(lambda: rows.extend(db.column(once)))
    if best < 0.1:
        modes = [f"SET LOCAL max_parallel_workers_per_gather = {n}; {once}" for n in (0, 2)]
        best = min(race([bench.statement(each) for each in modes], 0.05))
    db.run("ROLLBACK")
    return best, rows


def _compare(bench: Bench, labels: tuple[str, str], sql: str, top: float, queries: int) -> None:
    ours = _with_index(bench, sql, queries)
    found = bench.db.column("EXECUTE q(0)")
    rival, expected = _without_index(bench, sql)
    if set(found) != set(expected):
        raise AssertionError(f"the index changes the rows of {sql}")
    row(*labels, duration(ours), duration(rival), f"{ours / (2 * rival + top):.2f}")


def filters(bench: Bench) -> None:
    db, vectors = bench.db, load_indexed(bench, 200_000 if bench.device == "cpu" else 1_000_000)
    nearest = f"SELECT id FROM items WHERE {{}} ORDER BY {DISTANCE} LIMIT 10"
    top = _with_index(bench, nearest.format("true"), 20)
    columns = "case", "keeps", "pgexact", "best without", "of 2 × that + top 10"
    heading(f"Filters on {vectors.name}; a top 10 takes {duration(top)}", *columns)
    for tree, statistics in itertools.product(("", "b-tree, "), ("statistics", "no statistics")):
        db.run("CREATE INDEX IF NOT EXISTS tree ON items (bucket)" if tree else "")
        db.run("ANALYZE items (id, bucket)")
        if statistics == "no statistics":
            db.run("DELETE FROM pg_statistic WHERE starelid = 'items'::regclass")
        for share, below in SHARES.items():
            # With no statistics, the planner takes a range for 0.5% of the rows.
            condition = f"bucket >= 0 AND bucket < {below}"
            _compare(bench, (tree + statistics, share), nearest.format(condition), top, 20)
    db.run("DROP INDEX tree; ANALYZE items (id, bucket)")

    sorted_distances = db.column(f"SELECT {DISTANCE} FROM items ORDER BY 1 LIMIT 10001", 0)
    for count in (0, 3, 10_000):
        near = f"{DISTANCE} < {sorted_distances[count]}"
        _compare(bench, ("threshold, top 10", f"{count:,}"), nearest.format(near), top, 1)
        _compare(bench, ("threshold", f"{count:,}"), f"SELECT id FROM items WHERE {near}", top, 1)
    everything = f"SELECT sum(id) FROM (SELECT id FROM items ORDER BY {DISTANCE} OFFSET 0) s"
    _compare(bench, ("no LIMIT", "100%"), everything, top, 1)


def lateral(bench: Bench) -> None:
    db, vectors = bench.db, load_indexed(bench, 1_000_000)
    count = 1000 if bench.device == "cpu" else 10_000
    data.create_table(db, "batch", vectors.batch(count), "vector")
    db.run(f"ANALYZE batch; SET pgexact.offload = {_mode(bench)}")
    numbers = itertools.cycle(range(sets.QUERIES))
    [single] = race([lambda: db.run(top_ten("cosine", next(numbers)))], 1)
    found: list[int] = []
    join = "SELECT n.id FROM batch b, LATERAL (SELECT id FROM items ORDER BY e <=> b.e LIMIT 10) n"
    taken = seconds(lambda: found.extend(db.column(join)))
    last = top_ten("cosine", count - 1).replace("queries", "batch")
    if len(found) != 10 * count or found[-10:] != db.column(last):
        raise AssertionError("a batch and a single search disagree")
    heading(f"LATERAL top 10 of {vectors.name}", "searches", "time", "each", "one alone", "gain")
    each = taken / count
    row(f"{count:,}", duration(taken), duration(each), duration(single), f"{single / each:.1f}×")
