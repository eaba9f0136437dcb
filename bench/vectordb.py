"""VectorDBBench's own runner and pgvector client, on local embeddings, for HNSW and for pgexact.

It loads the rows and builds HNSW. The exact index then takes that one's place, since the client has
no way to name another access method.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bench.common import Bench, duration, heading, optional_module, row, seconds
from harness.data import Matrix

K = 100  # its default
CLIENTS = 16
SECONDS = 10
SHARES = [None, 0.2, 0.01]  # of the rows that a label filter keeps
TABLE = "vdbbench_table_test"


def _label(share: float) -> str:
    return f"label_{round(100 * share)}p"


def _nearest(rows: Matrix, queries: Matrix, ids: Matrix) -> Matrix:
    """By float64 cosines."""
    parts = (rows[some].astype("f8") for some in np.array_split(ids, len(ids) // 20_000 + 1))
    cosines = np.hstack([queries @ part.T / np.linalg.norm(part, axis=1) for part in parts])
    return np.array([ids[np.argsort(-one, kind="stable")[:K]] for one in cosines])


def _write_dataset(folder: Path, rows: Matrix, queries: Matrix) -> None:
    def write(name: str, column: str, values: Matrix) -> None:
        frame = import_module("polars").DataFrame({"id": np.arange(len(values)), column: values})
        frame.write_parquet(folder / f"{name}.parquet")

    write("train", "emb", rows)
    write("test", "emb", queries)
    write("neighbors", "neighbors_id", _nearest(rows, queries, np.arange(len(rows))))
    labels = np.full(len(rows), "unlabelled")
    unused = np.random.default_rng(0).permutation(len(rows))
    for share in filter(None, SHARES):
        ids, unused = np.split(unused, [round(share * len(rows))])
        labels[ids] = _label(share)
        write(f"neighbors_labels_{_label(share)}", "neighbors_id", _nearest(rows, queries, ids))
    write("scalar_labels", "labels", labels)


def _run(bench: Bench, dataset: dict[str, object], share: float | None, ef_search: int) -> Any:
    """One case. It loads the rows first if there is no table."""
    models, configs, assembler = (
        import_module(f"vectordb_bench.{name}")
        for name in ("models", "backend.clients.pgvector.config", "backend.assembler")
    )
    loads = bench.db.value("SELECT to_regclass($1) IS NULL", TABLE)
    case = {"name": "local", "description": "", "load_timeout": 36_000, "optimize_timeout": 36_000}
    case |= {"dataset_config": dataset, "use_filter": bool(share), "label_percentage": share}
    task = models.TaskConfig(
        db=models.DB.PgVector,
        db_config=configs.PgVectorConfig(
            host=str(bench.cluster.folder), db_name="postgres", password="unused"
        ),
        db_case_config=configs.PgVectorHNSWConfig(
            m=16, ef_construction=64, ef_search=ef_search, maintenance_work_mem="8GB"
        ),
        case_config=models.CaseConfig(
            case_id=models.CaseType.PerformanceCustomDataset,
            custom_case=case,
            k=K,
            concurrency_search_config=models.ConcurrencySearchConfig(
                num_concurrency=[CLIENTS], concurrency_duration=SECONDS
            ),
        ),
        stages=["drop_old", "load"] if loads else ["search_serial", "search_concurrent"],
    )
    return assembler.Assembler.assemble("local", task, assembler.DatasetSource.S3).run(loads)


def cases(bench: Bench) -> None:
    if bench.rows_file is None:
        print("skipped: vectordbbench, which needs --rows and --queries")
        return
    folder = bench.cluster.folder / "vectordbbench"
    folder.mkdir()
    os.environ |= {"LOG_LEVEL": "WARNING", "LOG_FILE": str(folder / "log")}
    if not optional_module("vectordb_bench"):
        return
    db, rows = bench.db, np.load(bench.rows_file).astype("f4", copy=False)
    _write_dataset(folder, rows, np.vstack([np.load(file) for file in bench.query_files]))
    dataset = {"dir": str(folder), "size": len(rows), "dim": rows.shape[1], "metric_type": "COSINE"}

    def measure(name: str, built: float, ef_search: int = K) -> None:
        db.run(f"VACUUM ANALYZE {TABLE}")
        db.run("CHECKPOINT")
        results = (_run(bench, dataset, share, ef_search) for share in SHARES)
        cells = (
            f"{one.qps:,.0f}; {duration(one.serial_latency_p99)}; {one.recall:.3f}"
            for one in results
        )
        row(name, duration(built), *cells)

    built = _run(bench, dataset, SHARES[-1], K).optimize_duration
    title = f"VectorDBBench's top {K} of {bench.rows_file.stem}: a second; p99 alone; recall"
    heading(
        title, "", "built in", *(f"{share:.0%} pass" if share else "no filter" for share in SHARES)
    )
    for ef_search in (K, 4 * K):
        measure(f"HNSW, ef_search {ef_search}", built, ef_search)
    db.run("DROP INDEX pgvector_index")
    index = f"CREATE INDEX ON {TABLE} USING exact (embedding vector_cosine_ops, label)"
    built = seconds(lambda: db.run(index))
    for recall in (1, 0.95):
        db.run(f"ALTER DATABASE postgres SET pgexact.recall = {recall}")
        measure(f"pgexact, recall {recall}", built)
    db.run(f"ALTER DATABASE postgres RESET ALL; ALTER ROLE postgres RESET ALL; DROP TABLE {TABLE}")
