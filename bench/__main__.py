import argparse
import os
import tempfile
from pathlib import Path

import psycopg

from bench import (
    applications,
    breaker,
    cores,
    devices,
    documents,
    embeddings,
    frameworks,
    functions,
    hard_cases,
    index,
    joins,
    orms,
    other_types,
    own_table,
    pairs,
    recall,
    resident,
    rules,
    scale,
    shapes,
    spill,
    startup,
    tables,
    tenants,
    vectordb,
    waits,
    ways,
    writes,
)
from bench.common import Bench
from harness import data
from harness.cluster import Cluster, create_extensions, has_pgvector, wait_for_worker, with_worker

SECTIONS = {
    "pair": pairs.pair_functions,
    "arithmetic": functions.arithmetic,
    "batches": functions.batches,
    "join": joins.fashion_join,
    "placement": joins.placement,
    "busy-start": joins.placement_after_load,
    "cancel": joins.cancel_delay,
    "breaker": breaker.open_breaker,
    "index": index.synthetic_sets,
    "real": index.real_sets,
    "inserts": writes.statements,
    "writers": writes.many_writers,
    "beside-writers": resident.beside_writers,
    "builds": writes.builds,
    "churn": writes.churn,
    "useless": hard_cases.useless_bounds,
    "partitions": hard_cases.small_partitions,
    "parallel": hard_cases.parallel_passes,
    "beyond": embeddings.beyond_the_device,
    "spill": spill.beyond_memory,
    "large": scale.large_table,
    "shards": scale.shards,
    "resident": resident.resident,
    "startup": startup.restarts,
    "applications": applications.searches,
    "tenants": tenants.filtered_searches,
    "recall": recall.curves,
    "recall-targets": recall.targets,
    "scann": recall.beside_scann,
    "ways": ways.forced_ways,
    "embeddings": embeddings.from_files,
    "embeddings-worker": embeddings.at_the_worker,
    "cores": cores.whole_table,
    "turns": cores.in_turns,
    "many-tenants": cores.many_tenants,
    "passes": resident.passes,
    "filters": shapes.filters,
    "json": orms.json_filters,
    "orms": orms.shapes,
    "never-slower": orms.never_slower,
    "diversify": orms.diverse_rows,
    "frameworks": frameworks.filtered_searches,
    "vectordbbench": vectordb.cases,
    "maxsim": documents.late_interaction,
    "l1": other_types.l1,
    "bits": other_types.random_bits,
    "fingerprints": other_types.fingerprints,
    "sparse": other_types.sparse,
    "patterns": rules.patterns,
    "transitions": rules.transitions,
    "graphs": rules.graphs,
    "lateral": shapes.lateral,
    "kmeans": tables.fashion_kmeans,
    "tables": tables.whole_tables,
    "loaded-join": tables.loaded_join,
    "contention": resident.scans_during_join,
    "waits": waits.behind_heavy_work,
}
NEED_PGVECTOR = set(SECTIONS) - {
    "batches",
    "join",
    "placement",
    "busy-start",
    "cancel",
    "breaker",
    "passes",
    "loaded-join",
    "embeddings-worker",
    "beyond",
    "patterns",
    "transitions",
    "graphs",
    "waits",
}

SETTINGS = {
    "shared_buffers": "8GB",
    "max_wal_size": "16GB",
    "max_parallel_workers_per_gather": 0,
    "max_worker_processes": 32,
    "max_parallel_workers": 32,
    "dynamic_shared_memory_type": "sysv",  # the HNSW build outgrows a small /dev/shm
    "max_locks_per_transaction": 256,
    "jit": "off",
    "autovacuum": "off",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--fashion-mnist", type=Path, default=data.FASHION_MNIST, metavar="FOLDER")
    parser.add_argument("--rows", type=Path, metavar="FILE.npy", help="real embeddings")
    parser.add_argument(
        "--queries", type=Path, action="append", default=[], metavar="FILE.npy", help="may repeat"
    )
    parser.add_argument("--table", help="compare with HNSW on a sample of this table of yours")
    parser.add_argument("--column", default="embedding", help="its vectors; default: %(default)s")
    parser.add_argument("--database", default="", metavar="URL", help="default: as for psql")
    parser.add_argument("--sample", type=int, default=100_000, help="rows; default: %(default)s")
    parser.add_argument("--smiles", type=Path, metavar="FILE", help="a molecule on each line")
    parser.add_argument("--device", default="auto", choices=["auto", *devices.KINDS])
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        choices=devices.KINDS,
        help="another device for embeddings, tenants, many-tenants and startup; may repeat",
    )
    parser.add_argument("--threads", type=int, default=0, help="of the cpu device; 0: one a core")
    parser.add_argument(
        "--beside",
        type=Path,
        metavar="FILE",
        help="the output of scripts/stage-release, for cores, turns, many-tenants and tables",
    )
    parser.add_argument("--no-hnsw", action="store_true", help="skip its build, of minutes")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="of embeddings or recall")
    parser.add_argument("sections", nargs="*", help=f"default: all of {', '.join(SECTIONS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}")
    if bool(arguments.rows) != bool(arguments.queries):
        parser.error("--rows and --queries go together")
    if arguments.rows and arguments.table:
        parser.error("give either --rows or --table")
    caller = Path(os.environ["PGEXACT_CALLER_DIR"])
    folder = caller / arguments.fashion_mnist
    rows = caller / arguments.rows if arguments.rows else None
    queries = [caller / file for file in arguments.queries]
    smiles = caller / arguments.smiles if arguments.smiles else None
    beside = caller / arguments.beside if arguments.beside else None
    scratch = tempfile.TemporaryDirectory()
    if arguments.table:
        source = arguments.database, arguments.table, arguments.column, arguments.sample
        try:
            rows, *queries = own_table.save_sample(
                own_table.read_sample(*source), Path(scratch.name)
            )
        except (psycopg.Error, ValueError) as error:
            parser.exit(1, f"cannot use {arguments.table}: {str(error).splitlines()[0]}\n")
        arguments.sections = arguments.sections or ["recall"]
    for file in filter(None, [rows, smiles, beside, *queries]):
        if not file.is_file():
            parser.error(f"there is no file {file}")

    worker = with_worker(arguments.device) | {"pgexact.threads": arguments.threads}
    with scratch, Cluster(worker | SETTINGS) as cluster, cluster.connect() as db:
        create_extensions(db)
        wait_for_worker(db)
        [(device, name)] = db.run("SELECT device, device_name FROM pgexact_worker")
        print(f"PostgreSQL {db.value('SHOW server_version')}; worker on {device} ({name})")
        bench = Bench(
            cluster,
            db,
            folder,
            device,
            has_pgvector(db),
            not arguments.no_hnsw,
            arguments.threads,
            rows,
            queries,
            caller / arguments.plot if arguments.plot else None,
            smiles,
            [kind for kind in dict.fromkeys(arguments.also) if kind != device],
            dict(line.split("=", 1) for line in beside.read_text().splitlines()) if beside else {},
        )
        for section in arguments.sections or SECTIONS:
            if section in NEED_PGVECTOR and not bench.has_pgvector:
                print(f"skipped: {section}, since pgvector is not installed")
            else:
                SECTIONS[section](bench)


main()
