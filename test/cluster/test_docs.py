"""The examples in the manual run as written."""

import re
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from harness import data
from harness.cluster import Cluster, has_pgvector, wait_for_worker, wait_until
from reference import calls, distances, gaussian
from scans import plan_nodes, vector_text

REPO = Path(__file__).parents[2]
PAGES = ["README.md", *(str(page.relative_to(REPO)) for page in sorted(REPO.glob("docs/**/*.md")))]


def examples(page):
    return re.findall(r"```sql\n(.*?)```", (REPO / page).read_text(), re.DOTALL)


def shown_rows(example):
    """An example may end with its last statement's rows, as comments."""
    return [
        line[3:].split(" | ") for line in re.findall(r"^-- .*", example.rpartition(";")[2], re.M)
    ]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p != "docs/scaling.md"])
def test_examples_run(worker_db, page):
    if page == "docs/pgvector.md" and not has_pgvector(worker_db):
        pytest.skip("pgvector is not installed")
    if any("CREATE EXTENSION" in example for example in examples(page)):
        worker_db.run("DROP EXTENSION pgexact CASCADE; DROP EXTENSION IF EXISTS vector")
    for example in examples(page):
        rows = worker_db.run(example)
        if shown := shown_rows(example):
            assert [[str(value) for value in row] for row in rows] == shown
    assert rows


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", (REPO / page).read_text()):
            assert (REPO / page).parent.joinpath(target).exists(), (page, target)


def scaling_example(title):
    [example] = [text for text in examples("docs/scaling.md") if text.startswith(f"-- {title}")]
    return example


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_sharding_example_searches_each_shard_once(settings_for):
    rows, query = gaussian(4500, 520, 1), gaussian(1, 520, 2)
    with ExitStack() as stack:
        coordinator = stack.enter_context(stack.enter_context(Cluster()).connect())
        setup, shards = scaling_example("On the coordinator"), []
        for i in range(3):
            own = {"listen_addresses": "127.0.0.1", "port": free_port(), "log_statement": "all"}
            cluster = stack.enter_context(Cluster(settings_for("cpu") | own))
            shard = stack.enter_context(cluster.connect())
            shard.run(scaling_example("On each shard"))
            wait_for_worker(shard)
            shards.append((cluster, shard))
            setup = setup.replace(f"'shard{i}.example'", f"'127.0.0.1', port '{own['port']}'")
        coordinator.run(setup)
        data.create_table(coordinator, "source", rows)
        coordinator.run("INSERT INTO items SELECT id, id % 4, e FROM source")
        for _, shard in shards:
            shard.run("ANALYZE; SELECT pgexact_stats_reset()")

        found = coordinator.column(scaling_example("Search"), query[0])
        allowed = np.arange(3, len(rows), 4)
        assert (
            found == allowed[np.argsort(distances(query, rows[allowed], "cosine")[0])[:10]].tolist()
        )
        for cluster, shard in shards:
            assert calls(shard, "index_scan") == (0, 1, 0)
            assert shard.value("SELECT sum(rows_verified) FROM pgexact_stats") < 100
            log = cluster.log.read_text()
            assert re.findall(r"FETCH (\d+)", log) == ["20"] and "LIMIT 10" in log


def test_standby_example_searches_the_replayed_index(settings_for):
    with Cluster(settings_for("cpu")) as primary, primary.connect() as writer:
        writer.run(scaling_example("On each shard"))
        with Cluster(settings_for("cpu"), primary) as standby, standby.connect() as db:
            data.create_table(writer, "source", rows := gaussian(2000, 768))
            writer.run("INSERT INTO items SELECT id, 3, e FROM source; ANALYZE")
            end = writer.value("SELECT pg_current_wal_flush_lsn()")
            wait_until(lambda: db.value("SELECT pg_last_wal_replay_lsn() >= $1", end), "the replay")
            wait_for_worker(db)
            assert db.value(scaling_example("On the replica")) == len(rows)
            search = scaling_example("Search").replace("$1", vector_text(rows[5]))
            assert db.column(search)[0] == 5 and plan_nodes(db, search)


def test_removing_duplicates_leaves_a_near_row_for_each_that_it_deletes(backend_db):
    """The rows form one chain around a circle, each within the threshold of the next two."""
    angles = np.arange(40) * 0.02
    rows = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype("f4")
    data.create_table(backend_db, "notes", rows)
    backend_db.run("ALTER TABLE notes RENAME e TO embedding")
    [recipe] = [text for text in examples("docs/recipes.md") if text.startswith("DELETE")]
    close = distances(rows, rows, "cosine") <= 0.001
    while backend_db.run(recipe):
        kept = backend_db.column("SELECT id FROM notes")
        assert close[:, kept].any(axis=1).all()
    assert close[np.ix_(kept, kept)].sum() == len(kept) == 14
