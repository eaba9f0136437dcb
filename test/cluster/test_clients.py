"""Python's usual clients, unchanged, get the index and the rows that NumPy finds."""

from contextlib import contextmanager

import numpy as np
import pytest

from harness.cluster import has_pgvector
from reference import distances, gaussian

VECTORS, QUERY = gaussian(600, 520, 1), gaussian(1, 520, 2)


def nearest(metric, among=slice(None), count=5):
    ids = np.arange(len(VECTORS))[among]
    return ids[np.argsort(distances(QUERY, VECTORS[among], metric)[0])[:count]].tolist()


def address(db, scheme="postgresql"):
    return f"{scheme}://postgres@/{db.name}?host={db.cluster.folder}&port=5432"


@contextmanager
def searches_index(db, times):
    db.run("ANALYZE; SELECT pgexact_stats_reset()")
    yield
    offloaded = "SELECT offloaded_calls FROM pgexact_stats WHERE operation = 'index_scan'"
    assert db.value(offloaded) == times


@pytest.fixture
def engine(worker_db):
    if not has_pgvector(worker_db):
        pytest.skip("pgvector is not installed")
    made = pytest.importorskip("sqlalchemy").create_engine(address(worker_db, "postgresql+psycopg"))
    yield made
    made.dispose()


def test_psycopg_with_plain_lists(worker_db):
    with pytest.importorskip("psycopg").connect(address(worker_db), autocommit=True) as client:
        client.execute("CREATE TABLE items (id integer, e real[])")
        client.execute("CREATE INDEX ON items USING exact (e array_cosine_ops)")
        client.cursor().executemany(
            "INSERT INTO items VALUES (%s, %s)", enumerate(VECTORS.tolist())
        )
        orders = ["e <=> %s", "1 - (e <=> %s) DESC", "cosine_similarity(e, %s) DESC"]
        with searches_index(worker_db, 12 * len(orders)):
            for order in orders * 12:  # often enough to be prepared, and planned generically
                sql = f"SELECT id FROM items WHERE id %% 2 = %s ORDER BY {order} LIMIT %s"
                found = client.execute(sql, [0, QUERY[0].tolist(), 5])
                assert [row[0] for row in found] == nearest("cosine", slice(0, None, 2))


def test_sqlalchemy_with_pgvector(worker_db, engine):
    vector = pytest.importorskip("pgvector.sqlalchemy").Vector
    from sqlalchemy import Column, Index, Integer, MetaData, Table, select

    items = Table("items", MetaData(), Column("id", Integer), e := Column("e", vector(520)))
    for metric in ("l2", "cosine", "ip"):
        Index(metric, e, postgresql_using="exact", postgresql_ops={"e": f"vector_{metric}_ops"})
    with engine.begin() as client:
        items.create(client)
        client.execute(items.insert(), [{"id": i, "e": row} for i, row in enumerate(VECTORS)])
    ids, query = select(items.c.id), QUERY[0]
    radius = float(np.sort(distances(QUERY, VECTORS, "l2")[0])[4:6].mean())
    with searches_index(worker_db, 4), engine.connect() as client:
        for metric, order in [
            ("l2", e.l2_distance(query)),
            ("cosine", (1 - e.cosine_distance(query)).desc()),
            ("inner_product", e.max_inner_product(query)),
        ]:
            assert client.scalars(ids.order_by(order).limit(5)).all() == nearest(metric)
        assert {*client.scalars(ids.where(e.l2_distance(query) < radius))} == {*nearest("l2")}
