"""The examples in the manual run as written, and give the results that it shows."""

import os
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
USER_PAGES = [page for page in PAGES if "internals" not in page]
# A block of SQL, and perhaps a block of text with what psql prints for it.
EXAMPLE = re.compile(r"```sql\n(.*?)```\n(?:\n```text\n(.*?)```\n)?", re.DOTALL)


def examples(page):
    return [match[1] for match in EXAMPLE.finditer((REPO / page).read_text())]


def psql_outputs(db, blocks):
    script = db.cluster.folder / f"{db.name}.sql"
    script.write_text("\\echo ====\n".join(blocks))
    script.chmod(0o644)
    options = "-Xq", "-vON_ERROR_STOP=1", "-Pfooter=off", "-f", script.name
    outputs = db.cluster.run("psql", *options, db.name).split("====\n")
    return [re.sub(r" +\n", "\n", output).rstrip() + "\n" for output in outputs]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p != "docs/scaling.md"])
def test_examples_give_the_results_shown(worker_db, page):
    db, blocks, text = worker_db, examples(page), (REPO / page).read_text()
    if "pgexact_vector" in "".join(blocks) and not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    if "CREATE EXTENSION" in "".join(blocks):
        db.run("DROP EXTENSION pgexact CASCADE; DROP EXTENSION IF EXISTS vector")
    outputs = iter(psql_outputs(db, blocks))

    def with_output(match):
        output = next(outputs)
        return match[0] if match[2] is None else f"```sql\n{match[1]}```\n\n```text\n{output}```\n"

    actual = EXAMPLE.sub(with_output, text)
    if os.environ.get("PGEXACT_ACCEPT"):
        (REPO / page).write_text(text := actual)
    assert actual == text


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in (REPO / name for name in [*PAGES, "CHANGELOG.md"]):
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^)#:]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )


def test_the_manual_names_every_setting_view_column_and_operator_class(backend_db):
    names = backend_db.column("""
        LOAD 'pgexact';
        SELECT name FROM pg_settings WHERE name ~ '^pgexact[.](?!debug_)'
        UNION SELECT column_name FROM information_schema.columns WHERE table_name LIKE 'pgexact%'
        UNION SELECT opcname FROM pg_opclass JOIN pg_am am ON am.oid = opcmethod
              WHERE amname = 'exact' AND NOT opcdefault""")
    manual = "".join((REPO / page).read_text() for page in USER_PAGES)
    assert len(names) > 60 and [name for name in names if f"`{name}`" not in manual] == []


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
    """The rows form one chain around a circle, each within the threshold of the next two.

    Another tenant has a copy of one, and must keep it.
    """
    angles = np.arange(40) * 0.02
    rows = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype("f4")
    data.create_table(backend_db, "notes", rows)
    backend_db.run("""ALTER TABLE notes RENAME e TO embedding;
                      ALTER TABLE notes ADD tenant_id integer DEFAULT 1;
                      INSERT INTO notes SELECT 99, embedding, 2 FROM notes WHERE id = 0""")
    [recipe] = [text for text in examples("docs/duplicates.md") if text.startswith("DELETE")]
    close = distances(rows, rows, "cosine") <= 0.001
    while backend_db.run(recipe):
        kept = backend_db.column("SELECT id FROM notes WHERE tenant_id = 1")
        assert close[:, kept].any(axis=1).all()
    assert close[np.ix_(kept, kept)].sum() == len(kept) == 14
    assert backend_db.column("SELECT id FROM notes WHERE tenant_id = 2") == [99]
