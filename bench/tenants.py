"""Filtered searches of real embeddings, beside the plan with no index and HNSW's iterative scan."""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import sets
from bench.clients import pgbench, searches
from bench.common import Bench, duration, heading, race, row, seconds
from bench.devices import each_device
from bench.embeddings import load_resident
from bench.index import create_hnsw, load_queries
from harness import data
from harness.data import Matrix

# Tenants 0 to 5 have these shares of the rows. The small tenants, from 100 on, split the rest.
SHARES = [0.6, 0.1, 0.01, 0.001, 0.0001, 0]
SMALL_TENANTS = 32
FAR_SHARES = [0.5, 0.1, 0.01]
TOP_TEN = """SELECT id FROM items WHERE {} ORDER BY e <=> (SELECT e FROM queries WHERE id = {})
             LIMIT 10"""
POLICY = "tenant = (SELECT current_setting('app.tenant')::integer)"
ITERATIVE = "SET hnsw.iterative_scan = relaxed_order; SET enable_sort = off"


@dataclass
class Case:
    name: str
    share: float
    condition: str  # $2 is the value
    value: int
    queries: int = 20
    role: str = "NONE"


def _ranks(rows: Matrix, query: Matrix) -> list[int]:
    """Sorts the rows into 200 topics, and numbers them from the topic farthest from the query."""
    seeds = rows[:: len(rows) // 200]
    topics = np.argmax(rows @ seeds.T / np.linalg.norm(seeds, axis=1), axis=1)
    nearness = np.bincount(topics, rows @ query) / np.maximum(np.bincount(topics), 1)
    return [*map(int, np.argsort(np.argsort(nearness[topics], kind="stable")))]


def load_tenants(bench: Bench, rows_file: Path) -> int:
    """Returns the number of rows. A row's tenant and its rank each stand in several columns."""
    vectors = sets.from_files(rows_file, *bench.query_files)
    rows, queries, name = vectors.rows, vectors.queries, f"{vectors.name}, with tenants"
    if bench.loaded == name:
        return len(rows)
    db, random = bench.db, np.random.default_rng(0)
    shares = [*SHARES, *[(1 - sum(SHARES)) / SMALL_TENANTS] * SMALL_TENANTS]
    names = [*range(len(SHARES)), *range(100, 100 + SMALL_TENANTS)]
    tenants = random.choice(names, len(rows), p=shares).tolist()
    ranks = _ranks(rows, queries[0])
    load_queries(bench, queries)
    db.run("DROP TABLE IF EXISTS items, access, labels")
    bench.loaded = ""
    db.run(f"""CREATE TABLE labels AS SELECT (n - 1)::integer AS id, tenant, rank
          FROM unnest('{{{str(tenants)[1:-1]}}}'::integer[], '{{{str(ranks)[1:-1]}}}'::integer[])
            WITH ORDINALITY AS given (tenant, rank, n)""")
    data.create_table(db, "vectors", rows, "vector")
    db.run(f"""SET enable_hashjoin = off; SET enable_mergejoin = off; CREATE INDEX ON labels (id);
        CREATE TABLE items AS SELECT id, e::vector({rows.shape[1]}), tenant, rank, tenant AS owner,
          rank AS place, ARRAY[tenant] AS tags, tenant AS plain FROM vectors JOIN labels USING (id);
        CREATE TABLE access AS SELECT id, tenant AS reader FROM labels;
        DROP TABLE vectors, labels; RESET enable_hashjoin; RESET enable_mergejoin;
        CREATE UNIQUE INDEX ON items (id); CREATE INDEX ON items (owner);
        CREATE INDEX ON items (place); CREATE INDEX ON items USING gin (tags);
        CREATE INDEX ON access (reader, id); CREATE INDEX ON access (id);
        CREATE INDEX exact ON items USING exact (e vector_cosine_ops, tenant, rank);
        ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING ({POLICY})""")
    db.run("VACUUM ANALYZE items, queries, access")
    db.run("CHECKPOINT")
    bench.loaded = name
    return len(rows)


def _cases(count: int) -> Iterator[Case]:
    yield Case("filter column", 1, "tenant >= $2", 0)
    conditions = {
        "filter column": "tenant = $2",
        "row-level security": "$2 >= 0",
        "b-tree": "owner = $2",
        "GIN": "tags @> ARRAY[$2]",
        "access list": "id IN (SELECT id FROM access WHERE reader = $2)",
        "no index": "plain = $2",
    }
    for name, condition in conditions.items():
        role = "pg_read_all_data" if name == "row-level security" else "NONE"
        for tenant, share in enumerate(SHARES):
            yield Case(name, share, condition, tenant, role=role)
    for name, column in {"filter column": "rank", "b-tree": "place"}.items():
        for share in FAR_SHARES:
            yield Case(f"{name}, far rows", share, f"{column} < $2", int(share * count), 1)
    near = "e <=> (SELECT e FROM queries WHERE id = $1) < 0.001"
    yield Case("LIMIT never filled", 0, f"{near} OR id = $2", 3)


def prepare(bench: Bench, case: Case, plan_mode: str) -> None:
    bench.db.run(f"""DEALLOCATE ALL; SET ROLE {case.role}; SET app.tenant = {case.value};
        SET plan_cache_mode = force_{plan_mode}_plan;
        PREPARE q (integer, integer) AS {TOP_TEN.format(case.condition, "$1")}""")


def time_case(bench: Bench, case: Case, plan_mode: str) -> tuple[float, set[int]]:
    """The median, and the rows for query 0."""
    prepare(bench, case, plan_mode)
    numbers, found = itertools.cycle(range(case.queries)), set[int]()
    first = seconds(lambda: found.update(bench.db.column(f"EXECUTE q(0, {case.value})")))

    def action() -> None:
        bench.db.run(f"EXECUTE q({next(numbers)}, {case.value})")

    # A new backend takes a page fault for each buffer that it uses.
    for _ in range(min(case.queries, int(0.2 / first))):
        action()
    taken = first if first > 0.25 else race([action], 0.08)[0]
    bench.db.run("RESET ROLE")
    return taken, found


def _own_scan(bench: Bench, case: Case) -> str:
    """The time of the other index's bitmap alone."""
    if not case.name.startswith(("b-tree", "GIN")):
        return ""
    where = case.condition.replace("$2", str(case.value))
    sql = f"""SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off;
              EXPLAIN (ANALYZE, FORMAT JSON) SELECT id FROM items WHERE {where} LIMIT 1"""
    plans = (bench.db.value(sql)[0]["Plan"]["Plans"][0]["Plans"][0] for _ in range(3))
    return duration(statistics.median(plan["Actual Total Time"] for plan in plans) / 1000)


def _crowds(bench: Bench, device: str) -> str:
    rates = (
        searches(bench, "-c pgexact.offload=required", 32, 100, TOP_TEN.format(where, ":n")).rate
        for where in ("true", "tenant = 100 + :client_id")
    )
    told = "On {}, 32 clients get {:,.0f} searches a second, and with a tenant each {:,.0f}."
    return told.format(device, *rates)


def filtered_searches(bench: Bench) -> None:
    if bench.rows_file is None:
        print("skipped: tenants, which needs --rows and --queries")
        return
    db, count = bench.db, load_tenants(bench, bench.rows_file)
    db.run("SET max_parallel_workers_per_gather = 2")
    cases = [Case("no filter", 1, "$2 >= 0", 0), *_cases(count)]
    table: list[list[str]] = [[case.name, f"{100 * case.share:g}%"] for case in cases]
    db.run("BEGIN; DROP INDEX exact")
    expected = []
    for case, cells in zip(cases, table, strict=True):
        taken, found = time_case(bench, case, "custom")
        cells += [duration(taken), _own_scan(bench, case)]
        expected.append(found)
    db.run("ROLLBACK")
    columns, notes = ["filter", "keeps", "no exact index", "its index alone"], []

    def add_columns(place: str, offload: str) -> None:
        db.run(f"SET pgexact.offload = {offload}")
        for plan_mode in ("generic", "custom"):
            columns.append(f"{place}, {plan_mode} plan")
            for case, cells, right in zip(cases, table, expected, strict=True):
                taken, found = time_case(bench, case, plan_mode)
                if len(found) != len(right) or len(found - right) > 1:  # the tenth may tie
                    raise AssertionError(f"the index changes the rows of {case}")
                cells.append(duration(taken))

    for device in each_device(bench):
        load_resident(bench)
        # The cpu device learns the tenant column from searches, and then orders its rows by it.
        warm_up = TOP_TEN.format("tenant = 2", ":n")
        pgbench(bench, "warm-up", warm_up, "-c pgexact.offload=required", "-T4")
        add_columns(device, "required")
        notes.append(_crowds(bench, device))
    add_columns("backend", "off")
    db.run("DROP INDEX exact")
    loaded, bench.loaded = bench.loaded, ""
    if bench.with_hnsw:
        columns += ["HNSW", "its recall"]
        notes.append(f"HNSW was built in {duration(seconds(lambda: create_hnsw(bench)))}.")
        db.run("CHECKPOINT")
        bench.loaded = loaded.replace("with tenants", "with HNSW")
        db.run(ITERATIVE)
        for case, cells, right in zip(cases, table, expected, strict=True):
            taken, found = time_case(bench, case, "custom")
            cells += [duration(taken), f"{len(found & right) / len(right):.0%}" if right else ""]
    heading(f"Filtered top 10 of {bench.rows_file.stem}, {count:,} rows", *columns)
    for cells in table:
        row(*cells)
    print("", *notes, sep="\n")
    db.run("RESET ALL; DROP TABLE access")
