"""The index in the worker: its loading, its passes, and its searches under other work."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench import sets
from bench.clients import pgbench, searches
from bench.common import Bench, duration, heading, optional_module, race, row, run_program, seconds
from bench.devices import each_device
from bench.embeddings import load_resident
from bench.index import NO_INDEX, load_indexed, top_ten
from harness.cluster import wait_until

SAMPLE = 10
WRITERS = 16
WRITING_SECONDS = 2
INSERT = "INSERT INTO items SELECT -1, e FROM extra WHERE id = :n"


def _answers(bench: Bench, prefix: str) -> list[list[int]]:
    return [bench.db.column(f"{prefix}; {top_ten('cosine', n)}") for n in range(SAMPLE)]


def _pytorch(vectors: sets.VectorSet) -> None:
    if not (torch := optional_module("torch")):
        return
    rows = torch.from_numpy(vectors.rows).cuda()
    query = torch.from_numpy(vectors.queries[0]).cuda()
    [taken] = race([lambda: (rows @ query).topk(10).indices.cpu()], 0.5)
    row("PyTorch float32, no SQL", duration(taken), "", "")


def _with_inserts(bench: Bench, settings: str) -> None:
    bench.db.run("CREATE TABLE extra AS SELECT id, e + e AS e FROM items WHERE id < 1000")
    bench.db.run("CREATE INDEX ON extra (id)")
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(pgbench, bench, "insert", INSERT, "", "--rate=1000", "-T12")
        crowd = searches(bench, settings, 32)
        if writer.done():
            raise AssertionError("the searches outlasted the inserts")
    name = f"pgexact, with {len(writer.result()[0]) / 12:,.0f} inserts a second"
    row(name, "", "", f"{crowd.rate:,.0f}")
    bench.db.run("DELETE FROM items WHERE id = -1; DROP TABLE extra")


def resident(bench: Bench) -> None:
    db, vectors, on_gpu = bench.db, load_indexed(bench, 1_000_000), bench.device != "cpu"
    db.run("SELECT pgexact_evict('exact')")
    parallel = (
        "SET LOCAL max_parallel_workers_per_gather = 15; SET LOCAL min_parallel_table_scan_size = 0"
    )
    truth = _answers(bench, f"{NO_INDEX}; {parallel}")
    bench.statement(
        top_ten("cosine", 0)
    )()  # caches the pages, but does not make the index resident

    columns = "one client: mean", "p99", "32 clients, a second"
    heading(f"Top 10 of {vectors.name}, through pgbench", "", *columns)
    loading = seconds(bench.statement("SELECT pgexact_prewarm('exact')"))
    row("loading the resident index", duration(loading), "", "")
    load_resident(bench)
    if _answers(bench, "SET pgexact.offload = required") != truth:
        raise AssertionError("the index and the sequential scan disagree")
    required = "-c pgexact.offload=required"
    alone = searches(bench, "-c pgexact.offload=off", 1, 10)
    row("pgexact, backend alone", duration(alone.mean), duration(alone.p99), "")
    if not on_gpu:
        alone = searches(bench, required, 1, 10)
        row("pgexact, cpu device", duration(alone.mean), duration(alone.p99), "")
        return
    alone, crowd = searches(bench, required, 1), searches(bench, required, 32)
    row("pgexact", duration(alone.mean), duration(alone.p99), f"{crowd.rate:,.0f}")
    _with_inserts(bench, required)
    _pytorch(vectors)


def _rate_beside(bench: Bench, table: str, clients: int) -> tuple[float, float]:
    """Searches a second while the writers fill that table, and their rows a second."""

    def run(name: str, sql: str, settings: str, count: int) -> float:
        options = f"-c{count}", f"-j{min(count, 4)}", f"-T{WRITING_SECONDS}"
        return len(pgbench(bench, name, sql, settings, *options)[0]) / WRITING_SECONDS

    insert = INSERT.replace("items", table)
    with ThreadPoolExecutor(1) as pool:
        writing = table and pool.submit(run, "write", insert, "-c synchronous_commit=off", WRITERS)
        rate = run("search", top_ten("cosine", ":n"), "-c pgexact.offload=required", clients)
        return rate, writing.result() if writing else 0


def beside_writers(bench: Bench) -> None:
    db, vectors = bench.db, load_indexed(bench, 1_000_000)
    bench.loaded = ""
    db.run("""CREATE TABLE extra AS SELECT a.id, a.e + b.e AS e
                FROM items a JOIN items b ON b.id = a.id + 1000 WHERE a.id < 1000 AND b.id < 2000;
              CREATE INDEX ON extra (id); CREATE TABLE other (LIKE items)""")
    beside = "beside writers of another table", "beside its own writers", "their rows"
    title = f"Searches a second of {vectors.name}, beside {WRITERS} clients that insert single rows"
    heading(title, "device", "clients", "quiet", *beside)
    for device in each_device(bench):
        load_resident(bench)
        for clients in (1, 32):
            (quiet, _), *busy = (_rate_beside(bench, t, clients) for t in ("", "other", "items"))
            shares = (f"{rate:,.0f} ({rate / quiet:.0%})" for rate, _ in busy)
            row(device, clients, f"{quiet:,.0f}", *shares, f"{busy[1][1]:,.0f}")
    db.run("DROP TABLE extra, other")


def scans_during_join(bench: Bench) -> None:
    vectors = load_indexed(bench, 1_000_000 if bench.device != "cpu" else 50_000)
    load_resident(bench)
    heading(f"Top 10 of {vectors.name} during its join to itself", "mean", "p99")
    comparing = "SELECT FROM pgexact_progress WHERE queries_done > 0"
    with bench.cluster.connect() as other, ThreadPoolExecutor(1) as pool:
        rows = "SELECT id, e FROM items"
        endless = f"{rows}, generate_series(1, 1000)"
        join = pool.submit(other.run, "SELECT FROM knn_join($1, $2, 10, 'cosine')", endless, rows)
        wait_until(lambda: bench.db.run(comparing), "the join", 600)
        load = searches(bench, "-c pgexact.offload=required", 1, 300)
        if join.done():
            raise AssertionError(f"the join ended: {join.exception()}")
        bench.db.run("SELECT pg_cancel_backend($1)", other.pid)
    row(duration(load.mean), duration(load.p99))


def passes(bench: Bench) -> None:
    """A pass at the worker, with no SQL, against the device's memory bandwidth."""
    if bench.device == "cuda" and (torch := optional_module("torch")):
        source = torch.rand(1 << 30, device="cuda")
        target = torch.empty_like(source)
        [taken] = race([lambda: (target.copy_(source), torch.cuda.synchronize())], 0.3)
        bandwidth = 2 * source.nbytes / taken
    else:
        block = np.ones(1 << 27)
        [taken] = race([block.max], 0.3)
        bandwidth = block.nbytes / taken
    columns = "dimensions", "rows", "queries", "pass", "less an empty pass", "of bandwidth"
    heading(f"One pass at the worker; bandwidth {bandwidth / 1e9:,.0f} GB/s", *columns)
    for line in run_program("pass_bench", bench.device).splitlines():
        dims, rows, queries, whole, empty = map(float, line.split())
        share = rows * (dims + 16) / (whole - empty) / bandwidth
        sizes = (f"{number:,.0f}" for number in (dims, rows, queries))
        row(*sizes, duration(whole), duration(whole - empty), f"{share:.0%}")
    heading("One pass for tenants of 10,000 rows", "dimensions", "rows", "queries", "pass")
    for line in run_program("pass_bench", bench.device, "tenants").splitlines():
        *counts, whole, _ = map(float, line.split())
        row(*(f"{number:,.0f}" for number in counts), duration(whole))
