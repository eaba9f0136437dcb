"""Index files of every format version can still be used.

`formats/VERSION` holds files that the version wrote for the table below. With PGEXACT_ACCEPT=1, the
test adds the current version's if they are missing. Never replace one.
"""

import lzma
import os
import struct
from pathlib import Path

from harness.cluster import Cluster, create_extensions, has_pgvector
from scans import (
    FORCE_INDEX,
    FORCE_TABLE,
    OPERATORS,
    assert_nearest,
    assert_same_rows,
    create_index,
    plan_nodes,
)

FORMATS = Path(__file__).with_name("formats")
# The rows lie far from the first, so that the index starts a second segment.
ROWS = """SELECT id, CASE id WHEN 0 THEN array_fill(0, '{8}') WHEN 1 THEN array_fill(-99, '{8}')
            WHEN 2 THEN NULL
            ELSE ARRAY(SELECT id * id * d % 37 + 9 * d FROM generate_series(1, 8) d)
          END::real[] AS e FROM generate_series(0, 319) id"""
DOCUMENT = """(CASE WHEN e IS NOT NULL
                 THEN (ARRAY[e, e[2:] || e[1], e[3:] || e[:2]])[:1 + id % 3] END)"""
QUERY = "'{9,30,40,50,60,70,80,90}'"
# By index: its column, its operator class, and the rest of a distance.
OF_PGVECTOR = {
    "bits": ("(id::bit(70))", "bit_jaccard_ops", "<%> 77::bit(70)"),
    "sparse": ("((e || e || e || e || e)::sparsevec)", "sparsevec_l2_ops", "<-> '{1:9,40:90}/40'"),
}


# A filter column's values must stay as they were written, whatever its type.
FILTERS = {
    "id": "id > 100",
    "(id / 8::real)": "id / 8::real < 20",
    "(id % 2 = 0)": "id % 2 = 0",
    "(date '2026-01-01' + id)": "date '2026-01-01' + id > '2026-05-01'",
    "((id % 5)::text)": "(id % 5)::text = '3'",
    "(md5((id % 3)::text)::uuid)": "md5((id % 3)::text)::uuid = md5('1')::uuid",
    "(id % 4 * 0.50)": "id % 4 * 0.50 = 1",
    "(ARRAY[id % 9, id % 7])": "ARRAY[id % 9, id % 7] && '{2}'",
}


def make_table(db, table):
    """Returns each index's file. The table is unlogged, so its pages refer to no WAL position."""
    db.run(f"CREATE UNLOGGED TABLE {table} WITH (autovacuum_enabled = off) AS {ROWS}")
    for metric in OPERATORS:
        create_index(db, metric, table=table)
    columns = ", ".join(["e array_l2_ops", *FILTERS])
    db.run(f"CREATE INDEX {table}_filters ON {table} USING exact ({columns})")
    db.run(f"CREATE INDEX {table}_maxsim ON {table} USING exact ({DOCUMENT} array_maxsim_ops, id)")
    others = OF_PGVECTOR if has_pgvector(db) else {}
    for name, (column, operators, _) in others.items():
        db.run(f"CREATE INDEX {table}_{name} ON {table} USING exact ({column} {operators}, id)")
    db.run(f"DELETE FROM {table} WHERE id % 10 = 5")
    db.run(f"VACUUM (INDEX_CLEANUP on) {table}")
    names = [*OPERATORS, "filters", "maxsim", *others]
    return {name: db.value(f"SELECT pg_relation_filepath('{table}_{name}')") for name in names}


def keep_if_new(cluster, files):
    for name, path in files.items():
        content = (cluster.data / path).read_bytes()
        kept = FORMATS / str(struct.unpack_from("=I", content, 48)[0]) / f"{name}.xz"
        if os.environ.get("PGEXACT_ACCEPT") and not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(lzma.compress(content))
        assert kept.exists()


def test_files_of_every_version_can_be_searched_and_written():
    with Cluster() as cluster:
        with cluster.connect() as db:
            create_extensions(db)
            current = make_table(db, "t")
            versions = {v.name: make_table(db, f"t{v.name}") for v in FORMATS.glob("*")}
        cluster.stop()
        keep_if_new(cluster, current)
        for version, files in versions.items():
            for kept in (FORMATS / version).glob("*.xz"):
                if path := files.get(kept.stem):
                    (cluster.data / path).write_bytes(lzma.decompress(kept.read_bytes()))
        cluster.start()
        with cluster.connect() as db:
            for table in (f"t{version}" for version in versions):
                db.run(f"INSERT INTO {table} SELECT id + 1000, e FROM t WHERE id < 99")
                for name in current:
                    verdicts = db.column(f"SELECT status FROM pgexact_verify('{table}_{name}')")
                    assert verdicts == ["ok", "ok", "skipped"]
                best = f"""SELECT maxsim(ARRAY[{QUERY}::real[]], {DOCUMENT}) FROM {table}
                           WHERE id > 9 ORDER BY 1 DESC NULLS LAST"""
                every_score = db.run(f"{FORCE_TABLE}; {best}")
                assert db.run(f"{FORCE_INDEX}; {best} LIMIT 9") == every_score[:9]
                assert plan_nodes(db, f"{best} LIMIT 9")[0]["Passes"] == 1
                db.run(f"BEGIN; DROP INDEX {table}_l2")
                for condition in FILTERS.values():
                    sql = f"""SELECT id, e <-> {QUERY} FROM {table} WHERE {condition}
                              ORDER BY 2 LIMIT 5"""
                    assert_same_rows(db, sql)
                    assert plan_nodes(db, sql)[0]["Rows Kept in Pass"] < 300
                db.run(f"ROLLBACK; DROP INDEX {table}_filters")
                for operator in OPERATORS.values():
                    for rest in ("LIMIT 5", ""):
                        assert_nearest(db, f"e {operator} {QUERY}", rest, table)
                for column, _, rest in (OF_PGVECTOR[name] for name in current.keys() & OF_PGVECTOR):
                    assert_nearest(db, f"{column} {rest}", "LIMIT 5", table)
