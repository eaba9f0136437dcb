"""One index holds vectors of several lengths, and serves each query from the rows of its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from reference import raises
from scans import FORCE_INDEX, assert_same_rows, assert_verified, build_in_parallel, plan_nodes

LENGTHS = [40, 300, 7]
INDEX = "CREATE INDEX i ON t USING exact (e array_cosine_ops, model)"
SIZE = "SELECT pg_relation_size('i')"


@pytest.fixture
def db(db):
    db.run("""CREATE TABLE t (id integer, model integer, e real[]);
              CREATE FUNCTION embed(id integer, dims integer) RETURNS real[] LANGUAGE sql IMMUTABLE
                AS 'SELECT array_agg(sin(id * d + d)::real) FROM generate_series(1, dims) d'""")
    return db


def insert(db, first, count):
    """Each row has another length than the last, and a few have no code."""
    db.run(f"""INSERT INTO t SELECT id, dims, CASE id % 700 WHEN 5 THEN NULL
                   WHEN 6 THEN array_fill(0, ARRAY[dims]) ELSE embed(id, dims) END
                 FROM generate_series({first}, {first + count - 1}) id,
                   LATERAL (SELECT (ARRAY{LENGTHS})[1 + id % 3]) m (dims)""")


def assert_each_length_is_served(db):
    db.run("ANALYZE t")
    for dims in LENGTHS:
        sql = f"SELECT id, e <=> embed(-5, {dims}) FROM t WHERE model = {dims} ORDER BY 2 LIMIT 5"
        assert len(assert_same_rows(db, sql)) == 5
        [node] = plan_nodes(db, sql)
        assert node["Rows Verified"] < 200 and node["Passes"] == 1
    assert_verified(db, "i")


def test_lengths_that_take_turns_are_inserted_and_found(db):
    db.run(INDEX)
    insert(db, 0, 9000)
    assert_each_length_is_served(db)
    grown = db.value(SIZE)
    db.run("REINDEX INDEX i")
    assert grown < 1.7 * db.value(SIZE)
    assert_each_length_is_served(db)


@pytest.mark.parametrize("place", ["backend"])
@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_parallel_build_takes_every_length(db, how):
    insert(db, 0, 6000)
    build_in_parallel(db, "t", INDEX.replace("INDEX", f"INDEX {how}"))
    assert_each_length_is_served(db)


@pytest.mark.parametrize("place", ["backend"])
def test_writers_of_several_lengths_reuse_the_room_that_vacuum_frees(db):
    db.run(INDEX)

    def write(first):
        with db.another() as own:
            insert(own, first, 1500)

    sizes = []
    for turn in range(4):
        with ThreadPoolExecutor(4) as writers:
            list(writers.map(write, range(turn * 6000, (turn + 1) * 6000, 1500)))
        db.run(f"DELETE FROM t WHERE id < {turn * 6000}")
        db.run("VACUUM t")
        sizes.append(db.value(SIZE))
    assert sizes[3] <= 1.6 * sizes[1]
    assert_each_length_is_served(db)


def test_only_a_row_of_another_length_that_passes_is_an_error(db):
    insert(db, 0, 3000)
    db.run(f"{INDEX}; ANALYZE t; {FORCE_INDEX}")
    sql = "SELECT id, e <=> embed(-5, 40) FROM t WHERE {} ORDER BY 2 LIMIT 5"
    assert len(assert_same_rows(db, sql.format("id % 3 = 0"))) == 5
    for where in ["true", "model = 40 OR id = 2999", "model = 7"]:
        with raises("22000", "dimensions"):
            db.run(sql.format(where))


def test_one_statement_searches_each_length(db):
    insert(db, 0, 3000)
    db.run(f"{INDEX}; ANALYZE t")
    sql = """SELECT ARRAY(SELECT id FROM t WHERE model = o.model ORDER BY e <=> o.e, id LIMIT 3)
             FROM t o WHERE id BETWEEN 10 AND 60 ORDER BY id"""
    expected = db.run(f"SET enable_indexscan = off; {sql}")
    assert db.run(f"{FORCE_INDEX}; {sql}") == expected and plan_nodes(db, sql)


def test_the_worker_keeps_each_length_resident(worker_db):
    db = worker_db
    db.run("""CREATE TABLE t AS SELECT n, array_fill(n::real, ARRAY[2 + n % 2]) AS e
                FROM generate_series(1, 500) n;
              CREATE INDEX i ON t USING exact (e array_l2_ops); SELECT pgexact_prewarm('i')""")
    assert db.value("SELECT count(*) FROM pgexact_resident") == 2


@pytest.mark.parametrize("place", ["backend"])
def test_too_many_lengths_are_refused_and_the_known_ones_go_on(db):
    db.run(INDEX)
    insert(db, 0, 30)
    with raises("54000", "partial index"):
        db.run("INSERT INTO t SELECT -n, n, embed(n, n) FROM generate_series(400, 600) n")
    insert(db, 30, 3000)
    assert_each_length_is_served(db)
