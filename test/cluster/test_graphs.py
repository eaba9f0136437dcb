"""graph_traverse and graph_order, against SciPy's csgraph and Python's graphlib."""

import graphlib
import re

import numpy as np
import pytest

from harness import data
from harness.cluster import Cluster, create_extensions, program, wait_for_worker
from reference import calls, gaussian, raises

TRAVERSE = "SELECT * FROM graph_traverse('edges', $1, $2::integer, $3::boolean)"


def load_edges(db, edges):
    db.run(
        "CREATE TABLE edges AS SELECT * FROM unnest($1::bigint[], $2::bigint[]) u (source, target)",
        *edges.T,
    )


def expected_walk(edges, starts, max_depth, directed):
    sparse = pytest.importorskip("scipy.sparse", reason="SciPy is not installed")
    nodes = max(edges.max(), *starts) + 1
    matrix = sparse.csr_matrix((np.ones(len(edges)), tuple(edges.T)), (nodes, nodes))
    depths = sparse.csgraph.dijkstra(matrix, directed, starts, unweighted=True, min_only=True)
    parents = {}
    for source, target in edges.tolist():
        for a, b in [(source, target), (target, source)][: 1 if directed else 2]:
            if depths[b] == depths[a] + 1 < np.inf:
                parents.setdefault(b, a)
    rows = {}
    for node in np.argsort(depths).tolist():
        if depths[node] <= (nodes if max_depth is None else max_depth):
            parent = parents.get(node)
            rows[node] = node, depths[node], parent, node if parent is None else rows[parent][3]
    return sorted(rows.values())


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(("nodes", "count"), [(40, 300), (4000, 5000), (3000, 20_000)])
def test_traversal_matches_scipy(db, place, nodes, count, directed):
    edges = np.random.default_rng(count).integers(nodes, size=(count, 2))
    load_edges(db, edges)
    starts = [3, 17, nodes + 5]  # the last has no edge
    for max_depth in (None, 0, 2):
        found = db.run(TRAVERSE, f"VALUES (3), (17), (3), ({nodes + 5})", max_depth, directed)
        assert sorted(found) == expected_walk(edges, starts, max_depth, directed)
        assert [row[1] for row in found] == sorted(row[1] for row in found)
    assert calls(db, "graph_traverse") == ((3, 0, 0) if place == "backend" else (0, 3, 0))


@pytest.mark.parametrize("scale", [1, -(2**48)])
def test_levels_are_the_longest_chains(db, scale):
    chance = np.random.default_rng(0)
    edges = np.sort(chance.integers(2000, size=(9000, 2)))
    edges = scale * chance.permutation(2000)[edges[edges[:, 0] < edges[:, 1]]]
    load_edges(db, edges)
    needs, levels = {}, {}
    for before, after in edges.tolist():
        needs.setdefault(after, []).append(before)
    for node in graphlib.TopologicalSorter(needs).static_order():
        levels[node] = max((levels[each] + 1 for each in needs.get(node, [])), default=0)
    found = db.run("SELECT * FROM graph_order('edges')")
    assert sorted(found) == sorted(levels.items())
    assert [level for _, level in found] == sorted(levels.values())


def test_long_chain_in_several_messages(db):
    chain = "SELECT generate_series(1099999, 0, -1), generate_series(1100000, 1, -1)"
    walk = """SELECT count(*) FROM graph_traverse($1, 'SELECT 0')
              WHERE id = depth AND coalesce(parent_id, -1) = id - 1"""
    assert db.value(walk, chain) == 1_100_001
    assert db.value("SELECT count(*) FROM graph_order($1) WHERE id = level", chain) == 1_100_001


@pytest.mark.parametrize("length", [1, 3, 5000])
def test_cycle_is_listed(db, length):
    ring = [(i, (i + 1) % length) for i in range(length)]
    load_edges(db, np.array([(-2, -3), (0, -2), (-1, 0), *ring]))
    more = ["(4900 more)"] if length > 100 else []
    shown = " -> ".join([*map(str, range(min(length, 100))), *more, "0"])
    with raises("22023", re.escape(f"One cycle is {shown}.")):
        db.run("SELECT * FROM graph_order('edges')")


@pytest.mark.parametrize(
    ("key_type", "key"),
    [("text", "repeat('n', {} + 1)"), ("uuid", "md5({}::text)::uuid"), ("bit", "{}::bit(3)")],
)
def test_keys_of_other_types(db, key_type, key):
    edges = f"""SELECT {key.format("a")}, {key.format("b")}
                FROM (VALUES (0, 1), (1, 2), (0, 2)) v (a, b)"""
    a, b, c = (db.value(f"SELECT {key.format(i)}") for i in range(3))
    walk = f"SELECT * FROM graph_traverse(NULL::{key_type}, $1, $2)"
    found = db.run(walk, edges, f"SELECT {key.format(0)}")
    assert found == [(a, 0, None, a), (b, 1, a, a), (c, 1, a, a)]
    order = f"SELECT * FROM graph_order(NULL::{key_type}, $1)"
    assert db.run(order, edges) == [(a, 0), (b, 1), (c, 2)]


def test_edges_may_come_from_a_join(db):
    data.create_table(db, "t", gaussian(300, 2))
    pairs = "SELECT * FROM similarity_join('t', 't', 0.3)"
    reached = db.column("SELECT id FROM graph_traverse($1, 'SELECT 0') ORDER BY 1", pairs)
    group = db.column("SELECT id FROM duplicate_groups('t', 0.3) WHERE group_id = 0 ORDER BY 1")
    assert reached == group and len(group) > 9


def test_empty_input(db):
    none = "SELECT 1, 2 LIMIT 0"
    assert db.run("SELECT * FROM graph_traverse($1, 'SELECT 5')", none) == [(5, 0, None, 5)]
    assert db.run("SELECT * FROM graph_traverse('SELECT 1, 2', 'SELECT 1 LIMIT 0')") == []
    assert db.run("SELECT * FROM graph_order($1) UNION SELECT * FROM graph_order(NULL)", none) == []


def test_timeout_ends_it(db):
    db.run("SET statement_timeout = 200")
    with raises("57014"):
        db.run("SELECT * FROM graph_order('SELECT generate_series(1, 2000000000), 0')")
    assert db.run("TABLE pgexact_progress") == []


@pytest.mark.parametrize(
    ("call", "sqlstate", "message"),
    [
        ("graph_order('SELECT 1, NULL::integer')", "22004", "edges_sql returned a NULL key"),
        ("graph_traverse('SELECT 1, 2', 'SELECT NULL::integer')", "22004", "starts_sql"),
        ("graph_traverse('SELECT 1, 2', 'SELECT 1', directed => NULL)", "22004", "directed"),
        ("graph_traverse('SELECT 1, 2', 'SELECT 1', -1)", "22023", "max_depth"),
        ("graph_traverse('SELECT 1, 2', 'SELECT 1, 2')", "22023", r"returns \(key\)"),
        ("graph_order('SELECT 1')", "22023", r"\(before, after\).*1 column"),
        ("graph_order($$SELECT 1, 'a'$$)", "22023", "NULL::text"),
        ("graph_order('VACUUM pg_class')", "22023", "not a single SELECT"),
        ("graph_order(NULL::json, 'SELECT to_json(1), to_json(2)')", "42883", "json"),
    ],
)
def test_bad_input_is_refused(backend_db, call, sqlstate, message):
    with raises(sqlstate, message):
        backend_db.run(f"SELECT * FROM {call}")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("fault", ["memory", "error"])
def test_backend_takes_over_from_a_failing_device(settings_for, device, fault):
    cases = {
        "graph_order": ("'SELECT 1, 2'", [(1, 0), (2, 1)]),
        "graph_traverse": ("'SELECT 1, 2', 'SELECT 1'", [(1, 0, None, 1), (2, 1, 1, 1)]),
        "apply_transitions": ("'SELECT 1, 0, 0', 'SELECT 0, 0, 0, 1', 9", [(1, 0, 1, 9)]),
        "pattern_join": ("'SELECT 1, 3', 'SELECT 2, 1'", [(1, 2)]),
    }
    settings = settings_for(device) | {"pgexact.worker_path": program("faulty_worker")}
    with Cluster(settings | {"pgexact.offload": "always"}) as cluster, cluster.connect() as db:
        create_extensions(db)
        for function, (arguments, rows) in cases.items():
            pid = wait_for_worker(db)
            (cluster.data / "fault").write_text(fault)
            assert db.run(f"SELECT * FROM {function}({arguments})") == rows
            assert calls(db, function) == (1, 0, 1)
            (cluster.data / "fault").unlink()
            wait_for_worker(db, other_than=pid if fault == "error" else 0)
