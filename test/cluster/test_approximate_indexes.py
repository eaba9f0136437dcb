"""A search that an exact index can serve never goes to an approximate one."""

import pytest

from harness import data
from reference import gaussian
from scans import FORCE_TABLE, create_index, plan_nodes, vector_text

QUERY = vector_text(gaussian(1, 8, 5)[0], "vector")


@pytest.fixture
def db(backend_db, with_pgvector):
    """Its settings make the approximate indexes the cheapest by far, and short of rows."""
    data.create_table(backend_db, "t", gaussian(2000, 8, 1, "vector"), "vector")
    backend_db.run("""ALTER TABLE t ALTER e TYPE vector(8);
                      CREATE INDEX hnsw ON t USING hnsw (e vector_l2_ops)
                        WITH (m = 2, ef_construction = 4);
                      CREATE INDEX ivfflat ON t USING ivfflat (e vector_l2_ops) WITH (lists = 100);
                      ANALYZE t; SET hnsw.ef_search = 1; SET enable_seqscan = off;
                      SET random_page_cost = 0; SET cpu_index_tuple_cost = 0""")
    return backend_db


def nearest(table="t", rest=""):
    return f"SELECT id FROM {table} {rest} ORDER BY e <-> {QUERY} LIMIT 200"


@pytest.mark.parametrize("node", ["on", "off"])
def test_exact_index_takes_the_search(db, node):
    assert len(db.run(nearest())) < 200
    create_index(db, "l2", "vector")
    db.run(f"SET pgexact.enable_scan_node = {node}")
    assert "t_l2" in "".join(db.column(f"EXPLAIN {nearest()}"))
    assert db.run(nearest()) == db.run(f"{FORCE_TABLE}; {nearest()}")


def test_partitions_too_small_for_the_exact_index_are_read_whole(db):
    db.run("""CREATE TABLE parted (LIKE t) PARTITION BY HASH (id);
              CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
              CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
              INSERT INTO parted SELECT * FROM t WHERE id < 300; RESET enable_seqscan;
              CREATE INDEX ON parted USING hnsw (e vector_l2_ops); ANALYZE parted""")
    assert len(db.run(nearest("parted"))) < 200
    create_index(db, "l2", "vector", "parted")
    assert len(db.run(nearest("parted"))) == 200


def test_approximate_index_keeps_the_searches_that_no_exact_one_serves(db):
    create_index(db, "cosine", "vector")
    create_index(db, "l2", "vector", options="WHERE id > 5")
    assert len(db.run(nearest())) < 200 and not plan_nodes(db, nearest())
    assert len(db.run(nearest(rest="WHERE id > 9"))) == 200
