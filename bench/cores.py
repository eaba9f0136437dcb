"""Searches through SQL, beside an earlier release and HNSW, on the same table."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import sets
from bench.clients import rates_in_turns, searches
from bench.common import Bench, duration, heading, row
from bench.devices import each_device
from bench.index import create_hnsw, create_index, load, load_indexed, top_ten
from bench.recall import CALIBRATION, answers, recall_of
from bench.releases import installations, own_cluster, restarted
from harness.cluster import wait_for_worker

CLIENTS = 32
FEW_CORES = 4
TENANTS = 1000
TENANT_COPIES = 10  # the table of tenants has this many times the rows of the file
RECALL = 0.95
LONGEST_ORDERING = 60  # seconds
REQUIRED = "-c pgexact.offload=required"
TOP_TEN = top_ten("cosine", ":n")
TOP_HUNDRED = TOP_TEN.replace("LIMIT 10", "LIMIT 100")


def _time_and_rate(bench: Bench, settings: str, sql: str) -> list[str]:
    alone, crowd = (
        searches(bench, settings, 1, 120, sql),
        searches(bench, settings, CLIENTS, 40, sql),
    )
    return [duration(alone.mean), f"{crowd.rate:,.0f}"]


def _settle(bench: Bench, sql: str, table: str = "items") -> float:
    """Loads the index by a search, and returns the seconds until searches use short codes."""
    bench.db.run(f"SET pgexact.offload = required; {sql.replace(':n', '0')}")
    unfiltered = top_ten("cosine", 0).replace("FROM items", f"FROM {table}")
    start = time.perf_counter()
    while time.perf_counter() - start < LONGEST_ORDERING:
        if "Short Codes Survived" in str(bench.db.run(f"EXPLAIN ANALYZE {unfiltered}")):
            break
        time.sleep(0.1)
    return time.perf_counter() - start


def _worker_memory(bench: Bench) -> str:
    lines = Path(f"/proc/{wait_for_worker(bench.db)}/status").read_text().splitlines()
    [kilobytes] = (int(line.split()[1]) for line in lines if line.startswith("RssAnon"))
    return f"{kilobytes / 1024:,.0f} MB"


def _fetching(bench: Bench) -> list[str]:
    """The floor of any search, which must read the vectors of the rows that it returns."""
    nearest = TOP_HUNDRED.replace("SELECT id", "SELECT ctid").replace(":n", "q.id")
    bench.db.run(f"""CREATE TABLE answers AS SELECT id, ARRAY({nearest}) AS tids FROM queries q;
                     ALTER TABLE answers ADD PRIMARY KEY (id); ANALYZE answers""")
    fetch = """SELECT id, vector_dims(e) FROM items
               WHERE ctid = ANY ((SELECT tids[1 : {}] FROM answers WHERE id = :n)::tid[])"""
    return [cell for k in (10, 100) for cell in _time_and_rate(bench, "", fetch.format(k))]


def whole_table(given: Bench) -> None:
    if given.rows_file is None:
        print("skipped: cores, which needs --rows and --queries")
        return
    vectors = sets.from_files(given.rows_file, *given.query_files)
    pair = "one client", f"{CLIENTS} clients, a second"
    columns = [f"{top}: {one}" for top in ("top 10", "top 100") for one in pair]
    heading(f"{vectors.name}, on the {given.device} device", "", *columns, "ready after", "memory")
    with own_cluster(given) as bench:
        load(bench, vectors, indexed=False)
        if bench.with_hnsw:
            create_hnsw(bench)
            bench.db.run("CHECKPOINT")
            ten = _time_and_rate(bench, "-c hnsw.ef_search=40", TOP_TEN)
            hundred = _time_and_rate(bench, "-c hnsw.ef_search=100", TOP_HUNDRED)
            row("HNSW, ef_search 40 and 100", *ten, *hundred, "", "")
            bench.db.run("DROP INDEX hnsw")
        create_index(bench, "cosine")
        has_more_cores = given.device == "cpu" and len(os.sched_getaffinity(0)) > FEW_CORES
        for cores in (0, FEW_CORES) if has_more_cores else (0,):
            for name, installation in installations(bench).items():
                with restarted(bench, installation, cores):
                    ready = duration(_settle(bench, TOP_TEN))
                    ten = _time_and_rate(bench, REQUIRED, TOP_TEN)
                    hundred = ["", ""] if cores else _time_and_rate(bench, REQUIRED, TOP_HUNDRED)
                    size = _worker_memory(bench)
                    row(f"{name}, {cores} cores" if cores else name, *ten, *hundred, ready, size)
        with restarted(bench, {}):
            row("fetching the answers by their TIDs", *_fetching(bench), "", "")


def in_turns(given: Bench) -> None:
    """Both releases run at once, and their clients take turns. That suits a host that drifts."""
    if not given.earlier_release:
        print("skipped: turns, which needs --beside")
        return
    with own_cluster(given) as earlier, own_cluster(replace(given, earlier_release={})) as own:
        for bench in (earlier, own):
            vectors = load_indexed(bench, 100_000)
            _settle(bench, TOP_TEN)
        title = f"Searches a second of {vectors.name}, on the {given.device} device"
        heading(title, "clients", *installations(given), "median ratio")
        for clients in (1, 16):
            rates = np.hstack(
                [rates_in_turns([earlier.cluster, own.cluster], clients) for _ in range(8)]
            )
            medians = (f"{rate:,.0f}" for rate in np.median(rates, 1))
            row(clients, *medians, f"{np.median(rates[1] / rates[0]):.2f}")


def _fill_tenants(bench: Bench, count: int) -> None:
    """Each row past those of the file is the sum of two. A tenant has rows all over the table."""
    bench.db.run("""ALTER TABLE items RENAME TO source;
        CREATE UNLOGGED TABLE items AS SELECT id, e, id AS tenant FROM source LIMIT 0""")

    def add(copy: int) -> None:
        value = "a.e + b.e" if copy else "a.e"
        with bench.cluster.connect() as db:
            db.run(f"""SET work_mem = '1GB'; SET enable_mergejoin = off; SET enable_hashjoin = off;
                INSERT INTO items SELECT a.id + {copy * count}, {value}, (a.id + {copy}) % {TENANTS}
                FROM source a JOIN source b ON b.id = (a.id + {copy * 7919}) % {count}""")

    bench.db.run("CREATE INDEX ON source (id)")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(add, range(TENANT_COPIES)))
    bench.db.run("""CREATE TABLE alone AS SELECT * FROM items WHERE tenant = 7;
        SET max_parallel_maintenance_workers = 15; ALTER TABLE items SET (parallel_workers = 15);
        CREATE INDEX exact ON items USING exact (e vector_cosine_ops, tenant);
        CREATE INDEX ON source USING exact (e vector_cosine_ops);
        CREATE INDEX ON alone USING exact (e vector_cosine_ops, tenant)""")
    bench.db.run("ANALYZE items, alone, source")


def _growth(bench: Bench, count: int) -> None:
    """The whole table with no filter, beside the file's rows alone."""
    heading("With no filter", "rows", "exact", f"at a recall of {RECALL}", "measured")
    bench.db.run("SELECT pgexact_evict('exact')")  # so that the worker forgets the tenants
    for table, rows in (("source", count), ("items", TENANT_COPIES * count)):
        sql = TOP_TEN.replace("FROM items", f"FROM {table}")
        _settle(bench, sql, table)
        exact = searches(bench, REQUIRED, 1, 30, sql).mean
        brief = searches(bench, f"{REQUIRED} -c pgexact.recall={RECALL}", 1, CALIBRATION, sql).mean
        found = (answers(bench.db, sql, f"pgexact.recall = {r}", range(200)) for r in (RECALL, 1))
        row(f"{rows:,}", duration(exact), duration(brief), f"{recall_of(*found):.3f}")


def many_tenants(given: Bench) -> None:
    if given.rows_file is None:
        print("skipped: many-tenants, which needs --rows and --queries")
        return
    vectors = sets.from_files(given.rows_file, *given.query_files)
    count = len(vectors.rows)
    one = TOP_TEN.replace("ORDER BY", "WHERE tenant = 7 ORDER BY")
    any_one = TOP_TEN.replace("ORDER BY", f"WHERE tenant = :n * 613 % {TENANTS} ORDER BY")
    title = f"{TENANTS:,} tenants in {TENANT_COPIES * count:,} rows from {given.rows_file.stem}"
    columns = "one tenant", "a table of its rows alone", f"{CLIENTS} clients, any tenant, a second"
    heading(title, "", *columns, "ready after")
    with own_cluster(given) as bench:
        load(bench, vectors, indexed=False)
        _fill_tenants(bench, count)
        for name, installation in installations(bench).items():
            with restarted(bench, installation):
                for device in [bench.device] if installation else each_device(bench):
                    ready = duration(_settle(bench, one))
                    tables = one, one.replace("FROM items", "FROM alone")
                    times = [searches(bench, REQUIRED, 1, 400, sql).mean for sql in tables]
                    rate = searches(bench, REQUIRED, CLIENTS, 100, any_one).rate
                    row(f"{name}, {device}", *map(duration, times), f"{rate:,.0f}", ready)
        _growth(bench, count)
