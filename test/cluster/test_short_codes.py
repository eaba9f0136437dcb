"""Short codes on each of the worker's devices: they are used, and change no answer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from conftest import DEVICES, has_gpu, vulkan_kind
from harness import data
from harness.cluster import Cluster, create_extensions, has_pgvector, wait_for_worker, wait_until
from scans import OPERATORS, assert_nearest, create_index, plan_nodes, vector_text


def structured(count, seed, axes_seed=0, dims=256):
    """Rows near a subspace of 12 dimensions."""
    axes = np.random.default_rng(axes_seed).standard_normal((12, dims))
    random = np.random.default_rng([seed, 1])
    rows = random.standard_normal((count, 12)) @ axes + 0.1 * random.standard_normal((count, dims))
    return rows.astype("f4")


@pytest.fixture(scope="module", params=DEVICES)
def db(request, settings_for):
    with Cluster(settings_for(request.param)) as cluster, cluster.connect() as db:
        # A GPU makes no short codes for a small index.
        on_gpu = vulkan_kind() == "gpu" if request.param == "vulkan" else has_gpu()
        db.rows = 400_000 if request.param != "cpu" and on_gpu else 20_000
        create_extensions(db)
        wait_for_worker(db)
        db.cluster = cluster
        yield db


def coded_table(db, metric="l2", sql_type="real[]"):
    data.create_table(db, "t", structured(db.rows, 0), sql_type)
    create_index(db, metric, sql_type)
    db.run(f"SELECT pgexact_prewarm('t_{metric}')")
    wait_until(
        lambda: db.value("SELECT max(short_code_bytes) FROM pgexact_resident"), "short codes"
    )


def scan_node(db, distance, rest="LIMIT 10"):
    """Checks the answer against the sequential scan's, and returns the node's figures."""
    assert_nearest(db, distance, rest)
    [node] = plan_nodes(db, f"SELECT id FROM t ORDER BY {distance} {rest}")
    return node


def is_screened(db, node):
    return node["Short Codes Read"] > db.rows / 2 and node["Short Codes Survived"] < 10


@pytest.mark.parametrize(
    ("metric", "sql_type"),
    [("l2", "real[]"), ("cosine", "float8[]"), ("ip", "vector"), ("cosine", "halfvec")],
)
def test_searches_use_short_codes_and_keep_their_answers(db, metric, sql_type):
    if not sql_type.endswith("[]") and not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    coded_table(db, metric, sql_type)
    for query in structured(4, 1):
        assert is_screened(
            db, scan_node(db, f"e {OPERATORS[metric]} {vector_text(query, sql_type)}")
        )
    [(share, added)] = db.run(
        "SELECT short_codes_survived, short_code_bytes::float8 / bytes FROM pgexact_resident"
    )
    assert 0 < share < 0.1 and 0 < added < 0.26


def test_new_rows_are_found_at_once(db):
    coded_table(db)
    for number, count in enumerate([1, 5, 3000], 1):  # the last makes the resident index grow
        rows = structured(count, 1 + number)
        data.append(db, "t", rows, first_id=number * db.rows)
        distance = f"e <-> {vector_text(rows[0])}"
        assert assert_nearest(db, distance)[0] == number * db.rows
        wait_until(lambda d=distance: is_screened(db, scan_node(db, d)), "the new rows' codes")


def test_searches_keep_their_answers_beside_writes_and_each_other(db):
    coded_table(db)

    def search(seed):
        with db.cluster.connect() as reader:
            for query in structured(15, seed):
                reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
                assert_nearest(reader, f"e <-> {vector_text(query)}")
                reader.run("COMMIT")

    with ThreadPoolExecutor(3) as pool:
        searches = [pool.submit(search, seed) for seed in (1, 2, 3)]
        for step in range(1, 13):
            # The readers' own queries become rows, in slots that other rows have left.
            db.run(f"DELETE FROM t WHERE id % 13 = {step} AND id < 4000")
            db.run("VACUUM t")
            data.append(db, "t", structured(500, step), first_id=step * db.rows)
        for one in searches:
            one.result()
    assert db.value("SELECT short_codes_survived FROM pgexact_resident") > 0


def test_query_from_elsewhere_and_a_large_limit_keep_their_answers(db):
    coded_table(db)
    scan_node(db, f"e <-> {vector_text(structured(1, 1, axes_seed=5)[0])}")
    node = scan_node(db, f"e <-> {vector_text(structured(1, 1)[0])}", "LIMIT 1000")
    assert node["Short Codes Read"] == 0


def test_short_codes_follow_rows_that_drift(db):
    coded_table(db)
    db.run("DELETE FROM t WHERE id > 0")
    db.run("VACUUM t")
    data.append(db, "t", structured(db.rows, 2, axes_seed=5), first_id=1)
    distance = f"e <-> {vector_text(structured(1, 3, axes_seed=5)[0])}"
    wait_until(lambda: is_screened(db, scan_node(db, distance)), "a new fit")


def test_lateral_searches_share_a_pass_over_short_codes(db):
    coded_table(db)
    data.create_table(db, "q", structured(10, 1))
    db.run("RESET enable_seqscan; RESET enable_sort; SET pgexact.enable_scan_node = on")
    sql = """SELECT q.id, n.id FROM q, LATERAL (SELECT id FROM t ORDER BY t.e <-> q.e LIMIT 5) n
             ORDER BY 1, 2"""
    db.run("SET enable_indexscan = off")
    expected = db.run(sql)
    db.run("SET enable_indexscan = on")
    assert db.run(sql) == expected
    [node] = plan_nodes(db, sql)
    assert node["Passes"] < 10 and node["Short Codes Read"] > 5 * db.rows


@pytest.mark.parametrize(("sql_type", "tenant"), [("integer", "{}"), ("text", "'t' || {}")])
def test_a_tenant_reads_only_its_own_short_codes(db, sql_type, tenant):
    if db.value("SELECT device FROM pgexact_worker") != "cpu":
        pytest.skip("only the cpu device orders rows by tenant")
    data.create_table(db, "t", structured(db.rows, 0))
    # Tenant 0 has half of the rows, 1 to 4 a tenth each, and the others 20 rows each.
    number = (
        "CASE WHEN id % 2 = 0 THEN 0 WHEN id % 10 < 9 THEN id % 10 / 2 + 1 ELSE 5 + id % 1000 END"
    )
    db.run(f"""ALTER TABLE t ADD tenant {sql_type}
                 GENERATED ALWAYS AS ({tenant.format(f"({number})::{sql_type}")}) STORED;
               CREATE INDEX t_l2 ON t USING exact (e array_l2_ops, tenant); ANALYZE t;
               SET pgexact.offload = required; SET pgexact.enable_scan_node = on""")
    distance = f"e <-> {vector_text(structured(1, 1)[0])}"

    def short_codes_read(*numbers):
        listed = ", ".join(tenant.format(one) for one in numbers)
        sql = f"SELECT id FROM t WHERE tenant IN ({listed}) ORDER BY {distance} LIMIT 10"
        assert db.column(sql) == db.column(
            f"""WITH own AS MATERIALIZED (SELECT * FROM t WHERE tenant IN ({listed}))
                SELECT id FROM own ORDER BY {distance} LIMIT 10"""
        )
        [node] = plan_nodes(db, sql)
        return node["Short Codes Read"] / node["Passes"]

    wait_until(lambda: short_codes_read(1) == db.rows / 10, "the rows to be ordered by tenant")
    assert short_codes_read(0) == db.rows / 2
    assert short_codes_read(2, 4) == db.rows / 5
    assert short_codes_read(3, 14, 24, 34, 44, 54, 64, 9999) < db.rows / 10 + 6 * 300
    assert short_codes_read(14) == 0
    db.run("DELETE FROM t WHERE id % 70 = 1")
    db.run("VACUUM t")
    data.append(db, "t", np.repeat(structured(1, 1), 10, axis=0), first_id=db.rows)
    assert short_codes_read(1) == db.rows / 10
