"""The index stays tight and lean when its rows move elsewhere, as with a new model."""

import pytest

from harness import data
from reference import gaussian
from scans import (
    FORCE_INDEX,
    OPERATORS,
    assert_nearest,
    assert_verified,
    build_in_parallel,
    plan_nodes,
    vector_text,
)

ROWS = 12_000


def model(number, rows=ROWS, dims=64, seed=0):
    """Each model's rows are close together, and far from every other's."""
    return gaussian(1, dims, 1000 + number) + 0.02 * gaussian(rows, dims, 100 * seed + number)


def scanned_slots(db):
    return db.value("SELECT slots FROM pgexact_indexes")


def rows_verified(db, number, metric="l2", dims=64):
    distance = f"e {OPERATORS[metric]} {vector_text(model(number, 1, dims, seed=9)[0])}"
    assert_nearest(db, distance)
    db.run(FORCE_INDEX)
    [node] = plan_nodes(db, f"SELECT id FROM t ORDER BY {distance} LIMIT 10")
    return node["Rows Verified"]


def embed_again(db, number, where="true", rows=ROWS, dims=64):
    data.create_table(db, "fresh", model(number, rows, dims))
    db.run("RESET enable_seqscan")
    db.run(f"UPDATE t SET e = fresh.e FROM fresh WHERE t.id = fresh.id AND {where}")


@pytest.mark.parametrize(("metric", "columns"), [("l2", ""), ("cosine", ", id"), ("ip", "")])
def test_index_recovers_from_each_new_model(db, metric, columns):
    data.create_table(db, "t", model(0))
    db.run(f"CREATE INDEX i ON t USING exact (e array_{metric}_ops{columns})")
    built = scanned_slots(db)
    for number in range(1, 6):
        embed_again(db, number)
        assert rows_verified(db, number, metric) < 150
        db.run("VACUUM t")
        assert scanned_slots(db) < 1.25 * built
        assert rows_verified(db, number, metric) < 150
    assert_verified(db, "i")


def test_new_rows_stay_out_of_the_slots_that_old_ones_left(backend_db):
    db = backend_db
    data.create_table(db, "t", model(0))
    db.run("CREATE INDEX i ON t USING exact (e array_l2_ops)")
    built = scanned_slots(db)
    for part in range(10):
        with db.another() as session:
            embed_again(session, 1, f"t.id % 10 = {part}")
        db.run("VACUUM t")
        assert rows_verified(db, 0) < 150 and rows_verified(db, 1) < 150
    assert scanned_slots(db) < 1.25 * built
    assert_verified(db, "i")


def test_single_inserts_follow_a_new_model(backend_db):
    db = backend_db
    data.create_table(db, "t", model(0))
    db.run("CREATE INDEX i ON t USING exact (e array_l2_ops)")
    db.run("DELETE FROM t WHERE id % 5 = 0")
    db.run("VACUUM t")
    for i, row in enumerate(model(1, 1000)):
        db.run(f"INSERT INTO t VALUES ({ROWS + i}, {vector_text(row)})")
    assert rows_verified(db, 1) < 150


@pytest.mark.parametrize("parallel", [False, True])
def test_a_build_follows_the_models_in_a_table(backend_db, parallel):
    db = backend_db
    data.create_table(db, "t", model(0, 15_000, 384))
    data.append(db, "t", model(1, 10_000, 384), first_id=15_000)
    statement = "CREATE INDEX i ON t USING exact (e array_l2_ops)"
    if parallel:
        build_in_parallel(db, "t", statement)
    else:
        db.run(f"SET max_parallel_maintenance_workers = 0; {statement}")
    # In each process, one batch of 1,280 rows has those of both.
    assert max(rows_verified(db, number, dims=384) for number in (0, 1)) < 4000
    assert_verified(db, "i")


def test_a_writer_forgets_a_centre_that_the_index_has_left(backend_db):
    db = backend_db
    data.create_table(db, "t", model(0))
    db.run("CREATE INDEX i ON t USING exact (e array_l2_ops)")
    with db.another() as writer:
        for number, statement in enumerate(["VACUUM t", "REINDEX INDEX i", "TRUNCATE t"], 1):
            data.append(writer, "t", model(number - 1, 5, seed=1), first_id=0)
            embed_again(db, number)
            db.run(statement)
            data.append(writer, "t", model(number, 5, seed=2), first_id=0)
            assert_verified(db, "i")
