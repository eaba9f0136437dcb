"""knn_join: its speed, its placement, and how soon it stops."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Callable

import numpy as np

from bench.common import Bench, duration, heading, optional_module, race, row, seconds
from harness import data
from harness.data import Matrix
from harness.database import DatabaseError

JOIN = "knn_join('TABLE test', 'TABLE train', 10)"


def _faiss_search(train: Matrix, test: Matrix) -> Callable[[], object] | None:
    if not (faiss := optional_module("faiss")):
        return None
    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatL2(train.shape[1])
    index.add(train)
    return lambda: index.search(test, 10)


def _torch_search(train: Matrix, test: Matrix) -> Callable[[], object] | None:
    if not (torch := optional_module("torch")):
        return None

    def search() -> object:
        queries, rows = torch.from_numpy(test).cuda(), torch.from_numpy(train).cuda()
        return torch.cdist(queries, rows).topk(10, largest=False).indices.cpu()

    return search


def fashion_join(bench: Bench) -> None:
    db = bench.db
    train, train_labels = data.fashion_mnist(bench.fashion_mnist, "train")
    test, test_labels = data.fashion_mnist(bench.fashion_mnist, "t10k")
    on_gpu = bench.device != "cpu"
    peer = (_torch_search if on_gpu else _faiss_search)(train, test)
    peer_time = race([peer], 1)[0] if peer and on_gpu else None
    peer_name = "PyTorch, from host memory" if on_gpu else "Faiss, one thread"
    columns = "type", "read alone", "backend", "worker", "worker / read", peer_name
    ratio = "worker / peer" if on_gpu else "backend / peer"
    heading("Fashion-MNIST, 10,000 × 60,000, top 10", *columns, ratio, "accuracy")
    for sql_type, length in {"vector": "vector_dims", "real[]": "cardinality"}.items():
        if sql_type == "vector" and not bench.has_pgvector:
            continue
        data.create_table(db, "train", train, sql_type)
        data.create_table(db, "test", test, sql_type)
        db.run("VACUUM ANALYZE train, test")
        read, worker = race(
            [
                bench.statement(
                    f"SELECT sum({length}(e)) FROM (TABLE test UNION ALL TABLE train) u"
                ),
                bench.statement(f"SELECT count(*) FROM {JOIN}", "required"),
            ],
            4,
        )
        found = db.run(f"SELECT * FROM {JOIN}")
        db.run("SET pgexact.offload = off")
        backend = seconds(lambda: db.run(f"CREATE TEMP TABLE found AS SELECT * FROM {JOIN}"))
        if db.run("TABLE found; DROP TABLE found") != found:
            raise AssertionError("the backend and the worker disagree")
        if peer and not on_gpu:
            backend, peer_time = race([bench.statement(f"SELECT count(*) FROM {JOIN}"), peer], 9)
        accuracy = np.mean([test_labels[q] == train_labels[n] for q, n, _, _ in found[::10]])
        ours = worker if on_gpu else backend
        against = (duration(peer_time), f"{ours / peer_time:.2f}") if peer_time else ("", "")
        times = *map(duration, (read, backend, worker)), f"{worker / read:.2f}"
        row(sql_type, *times, *against, f"{accuracy:.4f}")


def _load_gaussian(bench: Bench, table: str, rows: int, dims: int) -> None:
    vectors = np.random.default_rng(rows).standard_normal((rows, dims), dtype="f4")
    data.create_table(bench.db, table, vectors, storage="EXTERNAL")
    bench.db.run(f"VACUUM ANALYZE {table}")


def placement(bench: Bench) -> None:
    modes = "off", "required", "auto"
    heading("Placement of knn_join, top 10", "dimensions", "size", *modes, "auto / best")
    sizes = {100: (1, 100), 1000: (1, 10, 100, 1000), 10_000: (10, 100, 1000), 100_000: (1, 10_000)}
    for dims in (128, 768):
        for rows, query_counts in sizes.items():
            _load_gaussian(bench, "train", rows, dims)
            for queries in query_counts:
                _load_gaussian(bench, "test", queries, dims)
                times = race([bench.statement(f"SELECT count(*) FROM {JOIN}", m) for m in modes], 1)
                ratio = f"{times[2] / min(times[:2]):.2f}"
                row(dims, f"{queries:,} × {rows:,}", *map(duration, times), ratio)


def placement_after_load(bench: Bench) -> None:
    """The worker measures the host while other programs keep its cores and its GPU busy."""
    programs = ["print(flush=True)\nwhile True: pass"] * (3 * len(os.sched_getaffinity(0)))
    if bench.device != "cpu" and optional_module("torch"):
        square = "import torch; a = torch.ones(8192, 8192, device='cuda'); print(flush=True)"
        programs += [f"{square}\nwhile True: a @ a"] * 2
    with contextlib.ExitStack() as stack:
        for program in reversed(programs):
            process = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE)
            stack.callback(stack.enter_context(process).kill)
            assert process.stdout and process.stdout.readline()
        bench.db.run("SELECT pgexact_calibrate()")
    placement(bench)
    bench.db.run("SELECT pgexact_calibrate()")


def cancel_delay(bench: Bench) -> None:
    heading("Longest delay after statement_timeout, of 12", "metric", "backend", "worker")
    _load_gaussian(bench, "train", 15_000, 768)
    endless = "SELECT id, e FROM train, generate_series(1, 100000)"

    def time_out(metric: str, offload: str, timeout_ms: int) -> None:
        join = f"SELECT count(*) FROM knn_join('TABLE train', '{endless}', 100, '{metric}')"
        bench.db.run(f"SET statement_timeout = {timeout_ms}")
        with contextlib.suppress(DatabaseError):
            bench.statement(join, offload)()
        bench.db.run("RESET statement_timeout")

    for metric in ("l2", "l1"):
        worst = [
            max(
                seconds(functools.partial(time_out, metric, mode, ms)) - ms / 1000
                for ms in range(30, 630, 50)
            )
            for mode in ("off", "required")
        ]
        row(metric, *map(duration, worst))
