"""A top k over foreign partitions asks them all at once, each for k rows."""

import random

import pytest

from harness import data
from harness.shards import has_postgres_fdw, shard
from reference import gaussian
from scans import assert_same_order, create_index, vector_text

DISTANCE = f"e <-> {vector_text(gaussian(1, 16, 9)[0])}::real[]"


@pytest.fixture
def db(backend_db):
    """The rows of "whole" are also in "sharded", whose last partition is a local one."""
    db = backend_db
    if not has_postgres_fdw(db):
        pytest.skip("postgres_fdw is not installed")
    data.create_table(db, "whole", gaussian(4000, 16))
    db.run("INSERT INTO whole VALUES (4000, NULL)")
    for i in range(4):
        db.run(f"CREATE TABLE t{i} AS SELECT * FROM whole WHERE id % 4 = {i}")
        create_index(db, table=f"t{i}")
    shard(db, "sharded", [f"t{i}" for i in range(4)])
    db.run(
        "DROP FOREIGN TABLE sharded_3; ALTER TABLE sharded ATTACH PARTITION t3 FOR VALUES IN (3)"
    )
    db.run(
        "CREATE FUNCTION odd(n int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN n % 2; END'"
    )
    return db


def shards_asked_at_once(db, sql):
    plan = "\n".join(db.column(f"EXPLAIN (VERBOSE) {sql}"))
    limited = [line for line in plan.splitlines() if "Remote SQL" in line and " LIMIT " in line]
    assert all("ORDER BY" in line for line in limited)
    assert not limited or plan.count("Async Foreign Scan") == len(limited)
    return len(limited)


def test_generated_queries_match_the_whole_table(db):
    chance = random.Random(0)
    conditions = {
        "true": 3,
        "id > 2500": 3,
        "id % 4 IN (1, 3)": 1,
        f"{DISTANCE} > 5": 3,
        "odd(id)": 0,
    }
    ends = {"LIMIT 10": 1, "LIMIT 1500": 1, "LIMIT NULL": 0, "LIMIT 5 OFFSET 9": 0}
    ends |= {"FETCH FIRST 7 ROWS WITH TIES": 0, "LIMIT (SELECT 4)": 1, "LIMIT 3 FOR SHARE": 0}
    for _ in range(60):
        condition, end = chance.choice(list(conditions)), chance.choice(list(ends))
        order = chance.choice([DISTANCE, f"{DISTANCE}, id", f"{DISTANCE} NULLS FIRST"])
        sql = f"SELECT id, {DISTANCE} FROM sharded WHERE {condition} ORDER BY {order} {end}"
        assert_same_order(db.run(sql), db.run(sql.replace("sharded", "whole")))
        if end != "LIMIT NULL":
            assert shards_asked_at_once(db, sql) == conditions[condition] * ends[end], sql


def test_parameters_and_rescans(db):
    db.run("SET plan_cache_mode = force_generic_plan")
    top = "SELECT id FROM sharded WHERE id % 4 <> $3 ORDER BY e <-> $1 LIMIT $2"
    db.run(f"PREPARE top (real[], int, int) AS {top}")
    db.run(f"PREPARE plain (real[], int, int) AS {top.replace('sharded', 'whole')}")
    arguments = f"({vector_text([1] * 16)}, 7, 2)"
    assert shards_asked_at_once(db, f"EXECUTE top {arguments}") == 2
    assert db.run(f"EXECUTE top {arguments}") == db.run(f"EXECUTE plain {arguments}")
    each = """SELECT q.id, n.* FROM whole q,
              LATERAL (SELECT id FROM sharded ORDER BY e <-> q.e LIMIT 3) n WHERE q.id < 9"""
    assert sorted(db.run(each)) == sorted(db.run(each.replace("sharded", "whole")))
