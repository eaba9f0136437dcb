"""Builds with parallel workers, and what writes put in the WAL."""

import numpy as np
import pytest

from harness import data
from reference import gaussian, raises
from scans import assert_nearest, assert_verified, build_in_parallel, indexed_table, vector_text

DEFINITIONS = {
    "plain": ("e array_cosine_ops", "e <=> {}"),
    "filter columns": ("e array_l2_ops, id, (id % 3)", "e <-> {}"),
    "expression": ("(e[1:24]) array_l1_ops", "e[1:24] <+> {}"),
}


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
@pytest.mark.parametrize("kind", DEFINITIONS)
def test_parallel_build_holds_every_row_once(db, kind, how):
    columns, distance = DEFINITIONS[kind]
    rows = gaussian(30_000, 24) + np.arange(30_000)[:, None] // 6000 * 20  # starts segments
    rows[::1000] = 0
    data.create_table(db, "t", rows)
    db.run("UPDATE t SET e = NULL WHERE id % 997 = 1")
    build_in_parallel(db, "t", f"CREATE INDEX {how} i ON t USING exact ({columns})")
    assert db.run("SELECT reltuples FROM pg_class WHERE relname IN ('t', 'i')") == [(30_000,)] * 2
    data.append(db, "t", rows[:500] + 1, first_id=30_000)
    distance = distance.format(vector_text(rows[12_345] + 1))
    assert_nearest(db, distance, table="t WHERE id % 3 = 1")
    assert len(assert_nearest(db, distance, "")) == 30_500
    assert_verified(db, "i")


def test_parallel_build_takes_documents_of_any_length(backend_db):
    db = backend_db
    data.create_table(db, "t", gaussian(3000 * 7, 16).reshape(-1, 7, 16))
    data.append(db, "t", gaussian(3 * 9000, 16).reshape(3, -1, 16), first_id=3000)
    data.append(db, "t", gaussian(3000 * 2, 16).reshape(-1, 2, 16), first_id=4000)
    build_in_parallel(db, "t", "CREATE INDEX i ON t USING exact (e array_maxsim_ops, id)")
    assert db.value("SELECT live_rows FROM pgexact_indexes") == 6003
    assert_verified(db, "i")


@pytest.mark.parametrize("bad_id", [0, 10_000, 19_999])
def test_parallel_build_refuses_a_bad_row_wherever_it_is(backend_db, bad_id):
    db = backend_db
    create = "CREATE INDEX i ON t USING exact (e array_l2_ops)"
    for bad in (np.full((1, 7), np.nan), np.full((1, 8), np.inf)):
        data.create_table(db, "t", gaussian(bad_id, 8))
        data.append(db, "t", bad, first_id=-1)
        data.append(db, "t", gaussian(19_999 - bad_id, 8, 1), first_id=bad_id)
        with raises("22000"):
            build_in_parallel(db, "t", create)
    with db.another() as old:
        old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.run("DELETE FROM t WHERE id < 0")
        build_in_parallel(db, "t", create)
        assert db.value("SELECT indcheckxmin FROM pg_index WHERE indexrelid = 'i'::regclass")
    assert_verified(db, "i")


@pytest.mark.parametrize("dims", [128, 768])
def test_an_insert_logs_little_more_than_its_codes(backend_db, dims):
    db = backend_db
    indexed_table(db, 100, dims)
    data.create_table(db, "source", gaussian(2000, dims, 1))
    db.run("DROP TABLE IF EXISTS plain; CREATE TABLE plain (LIKE t); SELECT count(*) FROM source")

    def logged(table):
        sql = f"EXPLAIN (ANALYZE, WAL, FORMAT JSON) INSERT INTO {table} TABLE source"
        return db.value(sql)[0]["Plan"]["WAL Bytes"] / 2000

    logged("plain")  # with checksums, the first read of the source logs its hint bits
    assert dims < logged("t") - logged("plain") <= dims + 200
