"""Makes two databases that are alike down to each row's place, but for the vector indexes."""

from pathlib import Path

from generator.json_conditions import create_papers
from harness.cluster import create_extensions, has_pgvector, wait_for_worker
from scans import OPERATORS
from typed_filters import create_typed_table

DIMS = 5
EXACT_INDEXES = """SELECT c.oid::regclass FROM pg_class c JOIN pg_am a ON a.oid = relam
                   WHERE amname = 'exact'"""
VECTOR_INDEXES = EXACT_INDEXES.replace("= 'exact'", "IN ('exact', 'hnsw', 'ivfflat')")
PGVECTOR_COLUMNS = """e::vector AS v, CASE WHEN id <> 9 THEN e::halfvec END AS h,
    binary_quantize((e || e[2:])::vector) AS bits,
    (SELECT array_agg(CASE WHEN i % 4 <= id % 4 THEN e[1 + i % 5] ELSE 0 END)
     FROM generate_series(1, 90) i WHERE e IS NOT NULL)::sparsevec AS sparse"""


def _index(db, table, *definitions):
    for columns in definitions:
        db.run(f"CREATE INDEX ON {table} USING exact ({columns})")


def _each_metric(column, family, more=""):
    return [f"{column} {family}_{metric}_ops{more}" for metric in OPERATORS]


def _add_pgvector_types(db):
    db.run(f"""CREATE TABLE others AS SELECT *, {PGVECTOR_COLUMNS} FROM tenants;
               CREATE INDEX ON others (id); ALTER TABLE q RENAME TO bare_q;
               CREATE TABLE q AS SELECT *, {PGVECTOR_COLUMNS} FROM bare_q""")
    # The table "rivals" has approximate indexes too, which need the dimensions.
    db.run(f"""CREATE TABLE rivals AS SELECT id, e, g, price, v::vector({DIMS}), h::halfvec({DIMS}),
                 bits::bit(9), sparse::sparsevec(90) FROM others WHERE id NOT IN (9, 11)""")
    classes = ["bits bit_hamming_ops", "bits bit_jaccard_ops"]
    for column, family in {"v": "vector", "h": "halfvec", "sparse": "sparsevec"}.items():
        classes += _each_metric(column, family)
    for each in classes:
        for table in ("others", "rivals"):
            _index(db, table, each if "jaccard" in each else f"{each}, g")
        db.run(f"CREATE INDEX ON rivals USING hnsw ({each}) WITH (m = 2, ef_construction = 4)")
    db.run("CREATE INDEX ON rivals USING ivfflat (v vector_l2_ops) WITH (lists = 30)")


def _fill(db):
    create_extensions(db)
    create_typed_table(db, DIMS)
    db.run(Path(__file__).with_name("schema.sql").read_text())
    create_papers(db)
    if has_pgvector(db):
        _add_pgvector_types(db)
    db.run("""CREATE TABLE keyed AS TABLE q; ALTER TABLE keyed ADD PRIMARY KEY (id);
              CREATE TABLE arrivals (LIKE q) PARTITION BY LIST (g);
              CREATE TABLE first_arrivals PARTITION OF arrivals FOR VALUES IN (0, 1, 2);
              CREATE TABLE other_arrivals PARTITION OF arrivals DEFAULT;
              INSERT INTO arrivals TABLE q; CREATE INDEX ON documents (id);
              GRANT ALL ON ALL TABLES IN SCHEMA public TO stranger""")
    for table in ("t", "parted", "parent", "child"):
        db.run(f"CREATE INDEX ON {table} (id); CREATE INDEX ON {table} (g)")
        with_filters = "e array_l2_ops, g, id", "g, e array_cosine_ops"
        _index(db, table, *with_filters, "e array_ip_ops", "e array_l1_ops")
    for table, column in {"few": "e", "tenants": "e", "doubles": "e", "wide": "w"}.items():
        _index(db, table, *_each_metric(column, "array", ", g"))
    db.run("CREATE INDEX ON doubles USING exact (e array_l2_ops) WHERE g < 7")
    _index(db, "documents", "tokens array_maxsim_ops, g")
    for table in ("numbered", "numbered_parent", "numbered_child"):
        _index(db, table, *_each_metric("e", "array"))
    _index(db, "mixed", *_each_metric("e", "array", ", g"))
    db.run("""INSERT INTO mixed SELECT id + 1000 * n, e[n:], CASE n WHEN 1 THEN g ELSE 99 END, price
              FROM tenants, generate_series(1, 2) n ORDER BY id; ANALYZE""")


def create_databases(cluster):
    """They are named "indexed" and "plain"."""
    with cluster.connect() as admin:
        admin.run("CREATE DATABASE indexed")
        with cluster.connect("indexed") as db:
            _fill(db)
        admin.run("CREATE DATABASE plain TEMPLATE indexed STRATEGY file_copy")
    with cluster.connect("plain") as db:
        db.run(f"DROP INDEX {', '.join(db.column(f'{VECTOR_INDEXES} AND NOT relispartition'))}")
        db.run("CHECKPOINT")
        if "shared_preload_libraries" in cluster.settings:
            wait_for_worker(db)
