"""Queries give the sequential scan's rows, in the backend and through the worker."""

import numpy as np
import pytest

from harness import data
from harness.cluster import private_memory
from reference import DTYPES, calls, gaussian, raises
from scans import (
    FORCE_INDEX,
    OPERATORS,
    assert_nearest,
    assert_same_rows,
    create_index,
    every_way,
    indexed_table,
    uses_index,
    vector_text,
)


def test_every_metric_type_and_width_matches_seq_scan(db, sql_type, place):
    for dims, rows in [
        (1, 300),
        (3, 700),
        (100, 900),
        (3072, 70),
        (8122, 12),
        (8123, 12),
        (16000, 45),
    ]:
        vectors = gaussian(rows + 1, dims, dims, sql_type)
        data.create_table(db, "t", vectors[: rows // 2], sql_type)
        for metric in OPERATORS:
            create_index(db, metric, sql_type)
        db.run("INSERT INTO t VALUES (-1, NULL)")
        data.append(db, "t", vectors[rows // 2 : rows], sql_type, rows // 2)
        for operator in OPERATORS.values():
            assert_nearest(db, f"e {operator} {vector_text(vectors[-1], sql_type)}")
    assert calls(db, "index_scan") == ((56, 0, 0) if place == "backend" else (0, 56, 0))


def test_extreme_magnitudes_match_seq_scan(db, sql_type):
    top = {"halfvec": 3, "float8[]": 140}.get(sql_type, 36)
    noise = gaussian(400, 6, 1, "float8[]")
    scales = 10.0 ** np.linspace(-top - 4, top, 400)[:, None]
    vectors = np.vstack([noise * scales, noise + 1000, noise[:9].repeat(9, 0), noise[:3] * 0])
    vectors = vectors.astype(DTYPES[sql_type])
    data.create_table(db, "t", vectors[:0], sql_type)
    for metric in OPERATORS:
        create_index(db, metric, sql_type)
    data.append(db, "t", vectors[::-1], sql_type)
    for operator in OPERATORS.values():
        for query in vectors[[0, 130, 200, 399, 400, 800, -1]]:
            assert_nearest(db, f"e {operator} {vector_text(query, sql_type)}", "")


def test_limits_and_offsets_match_seq_scan(db):
    distance = indexed_table(db, 30_000, 8)
    for rest in ("LIMIT 1", "LIMIT 5000", "LIMIT 30 OFFSET 3000", ""):
        assert assert_nearest(db, distance, rest)


def test_generic_plan_uses_the_index(db):
    indexed_table(db, 30_000, 8)
    db.run(FORCE_INDEX)
    db.run("SET plan_cache_mode = force_generic_plan")
    for name, query in [("q", "$1"), ("q_real", "$1::real[]")]:
        db.run(f"PREPARE {name} AS SELECT id FROM t ORDER BY e <-> {query} LIMIT $2")
        execute = f"EXECUTE {name}('{{1,0,0,0,0,0,0,0}}', 70)"
        assert uses_index(db, execute)
        assert db.column(execute) == assert_nearest(db, "e <-> ARRAY[1,0,0,0,0,0,0,0]", "LIMIT 70")


def test_row_level_security_gives_the_rows_of_the_same_filter(db):
    distance = indexed_table(db, 20_000, 8)
    allowed = assert_nearest(db, distance, table="t WHERE id % 1000 = 7")
    assert len(allowed) == 10
    db.run("""ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id % 1000 = 7);
              SET ROLE pg_read_all_data""")
    assert assert_nearest(db, distance) == allowed


def test_null_and_zero_vectors_match_seq_scan(db):
    distance = indexed_table(db, 50, 4, "cosine")
    db.run("""INSERT INTO t SELECT -i, CASE WHEN i % 2 = 0 THEN '{0,0,0,0}'::real[] END
              FROM generate_series(1, 2500) i""")
    assert len(assert_nearest(db, distance, "LIMIT 9999")) == 2550
    assert len(assert_nearest(db, "e <=> '{0,0,0,0}'", "LIMIT 9999")) == 2550
    assert len(assert_nearest(db, "e <=> (SELECT e FROM t WHERE id = 9999)", "LIMIT 7")) == 7
    assert db.value("SELECT count(*) FROM t") == len(db.run("SELECT id FROM t")) == 2550


def test_no_matching_rows_gives_an_empty_result(db):
    distance = indexed_table(db, 0)
    assert assert_nearest(db, distance) == []
    data.append(db, "t", gaussian(5000, 24))
    assert assert_nearest(db, distance, table="t WHERE id < 0") == []
    db.run("DELETE FROM t")
    assert assert_nearest(db, distance) == []


def identical_vectors(db):
    data.create_table(db, "t", np.ones((50_000, 16), "f4"))
    create_index(db)
    return f"e <-> {vector_text(np.arange(16))}"


def test_paging_through_identical_vectors_returns_each_once(db):
    distance = identical_vectors(db)
    db.run("SET enable_seqscan = off")
    page = f"SELECT id FROM t ORDER BY {distance}, id LIMIT 5000 OFFSET $1"
    assert [i for start in range(0, 50_000, 5000) for i in db.column(page, start)] == [
        *range(50_000)
    ]


def test_cursor_over_identical_vectors_uses_little_memory(db):
    distance = identical_vectors(db)
    db.run(f"{FORCE_INDEX}; BEGIN; DECLARE c CURSOR FOR SELECT id FROM t ORDER BY {distance}")
    before = private_memory(db.pid)
    first = db.column("FETCH 1 FROM c")
    assert private_memory(db.pid) - before < 8 << 20
    assert sorted(first + db.column("FETCH ALL FROM c")) == [*range(50_000)]


def test_rows_keep_their_ctid(db):
    expected, plain, node = every_way(
        db, f"SELECT ctid FROM t ORDER BY {indexed_table(db)} LIMIT 5"
    )
    assert plain == node == expected


def test_nearest_rows_can_be_locked(db):
    sql = f"SELECT id FROM t ORDER BY {indexed_table(db)} LIMIT 5 FOR UPDATE SKIP LOCKED"
    expected, plain, node = every_way(db, sql)
    assert plain == node == expected


def delete_nearest_five(db, distance):
    nearest = f"SELECT ctid FROM t ORDER BY {distance} LIMIT 5"
    return db.column(f"DELETE FROM t WHERE ctid IN ({nearest}) RETURNING id")


def test_nearest_rows_can_be_deleted_by_ctid(db):
    distance = indexed_table(db)
    order = assert_nearest(db, distance)
    assert sorted(delete_nearest_five(db, distance)) == sorted(order[:5])


def test_where_current_of_deletes_the_cursors_row(db):
    distance = indexed_table(db)
    order = assert_nearest(db, distance)
    delete_nearest_five(db, distance)  # the cursor has dead rows to skip
    db.run(f"BEGIN; DECLARE c CURSOR FOR SELECT id FROM t ORDER BY {distance} LIMIT 5 FOR UPDATE")
    db.run("FETCH 2 FROM c")
    assert db.column("DELETE FROM t WHERE CURRENT OF c RETURNING id") == [order[6]]


def test_two_distances_in_one_order(db):
    data.create_table(db, "t", np.round(gaussian(3000, 3)))
    create_index(db)
    for first in ("'{0,0,0}'", "(SELECT NULL::float8[])"):
        sql = f"SELECT id, e <-> {first}, e <-> '{{0.3,0.11,2}}' FROM t ORDER BY 2, 3 LIMIT 900"
        assert_same_rows(db, sql)


def test_scroll_cursor_fetches_backward(db):
    distance = indexed_table(db, 6000, 8)
    db.run("DELETE FROM t WHERE id % 2 = 0")
    order = assert_nearest(db, distance, "")
    db.run(f"BEGIN; DECLARE s SCROLL CURSOR FOR SELECT id FROM t ORDER BY {distance}")
    assert db.column("FETCH 9 FROM s; FETCH BACKWARD 3 FROM s") == order[7:4:-1]


def test_open_cursor_is_unaffected_by_vacuum_and_inserts(db):
    distance = indexed_table(db, 6000, 8)
    db.run("DELETE FROM t WHERE id % 2 = 0")
    order = assert_nearest(db, distance, "")
    db.run(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY {distance}")
    head = db.column("FETCH 5 FROM c")
    with db.another() as other:
        other.run("VACUUM (INDEX_CLEANUP on, TRUNCATE off) t")
        data.append(other, "t", gaussian(5000, 8, 5), first_id=10_000)
        assert_nearest(other, distance)
    assert head + db.column("FETCH ALL FROM c") == order


def test_partial_index_on_mixed_dimensions(db):
    data.create_table(db, "t", gaussian(200, 3))
    create_index(db, options="WHERE cardinality(e) = 3")
    data.append(db, "t", gaussian(200, 5), first_id=1000)
    assert len(assert_nearest(db, "e <-> '{1,2,3}'", "", "t WHERE cardinality(e) = 3")) == 200
    with raises("22000", "dimensions 3 and 5"):
        assert_nearest(db, "e <-> '{1,2,3,4,5}'", "", "t WHERE cardinality(e) = 3")


def test_lateral_rescans_keep_memory_flat(db):
    indexed_table(db, 200, 520)  # out of line
    join = """SELECT sum(n.d) FROM (SELECT e FROM t, generate_series(1, $1)) q,
              LATERAL (SELECT t.e <-> q.e AS d FROM t ORDER BY 1 LIMIT 3) n"""
    db.run("SET enable_memoize = off; SET jit = off")
    expected, plain, node = every_way(db, join, 2)
    assert plain == node == expected
    db.run(f"BEGIN; DECLARE c CURSOR FOR {join.replace('sum(n.d)', 'n.d').replace('$1', '100')}")
    db.run("MOVE 3000 FROM c")
    before = private_memory(db.pid)
    db.run("MOVE 56990 FROM c")
    assert private_memory(db.pid) - before < 1 << 20


@pytest.mark.parametrize("kind", ["expression", "partitioned", "unlogged", "temporary"])
def test_each_kind_of_index_matches_seq_scan(db, kind):
    column = "(e[1:4])" if kind == "expression" else "e"
    if kind == "partitioned":
        db.run("CREATE TABLE t (id integer, e real[]) PARTITION BY HASH (id)")
        for i in range(3):
            db.run(f"CREATE TABLE t{i} PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER {i})")
    else:
        db.run(f"CREATE {kind.replace('expression', '')} TABLE t (id integer, e real[])")
    dims = 9 if kind == "expression" else 4
    data.append(db, "t", gaussian(500, dims))
    db.run(f"CREATE INDEX ON t USING exact ({column} array_cosine_ops)")
    data.append(db, "t", gaussian(500, dims, 1), first_id=500)
    assert_nearest(db, f"{column} <=> '{{1,2,3,4}}'", "LIMIT 200")
    if kind == "temporary":
        assert calls(db, "index_scan") == (2, 0, 0)


@pytest.mark.parametrize("node", ["on", "off"])
def test_planner_picks_the_index_only_where_it_wins(backend_db, node):
    db = backend_db
    db.run(f"SET pgexact.enable_scan_node = {node}")
    distance = indexed_table(db, 0, 600)
    db.run("ALTER TABLE t ALTER e SET STORAGE EXTERNAL")
    db.run("ALTER TABLE t ADD tenant integer GENERATED ALWAYS AS (id % 2000) STORED")
    data.append(db, "t", gaussian(20_000, 600))
    db.run("VACUUM ANALYZE t")

    def picked(where, limit="LIMIT 10"):
        return uses_index(db, f"SELECT id FROM t WHERE {where} ORDER BY {distance} {limit}")

    assert picked("true") and picked("tenant < 400") and picked("true", "LIMIT (SELECT 10)")
    # The node finds a quicker way when it runs, if the estimate was right.
    assert picked("tenant = 7") == (node == "on")
    db.run("CREATE INDEX ON t (tenant); CREATE UNIQUE INDEX ON t (id)")
    assert picked("tenant < 400") and picked("tenant < 10") == (node == "on")
    assert not picked("id = 7") and not picked("tenant < 10", "")
