"""The extensions in a schema of the user's choice."""

import pytest

from harness import data
from harness.cluster import has_pgvector
from reference import gaussian, raises
from scans import assert_nearest, vector_text

OBJECTS = """SELECT count(*) FROM pg_depend
             WHERE refclassid = 'pg_namespace'::regclass AND refobjid = $1::regnamespace"""


@pytest.mark.parametrize("sql_type", ["real[]", "vector"])
def test_in_another_schema_through_dump_and_restore(worker_db, sql_type):
    db, schema, copy = worker_db, '"My ""Schema"""', f"{worker_db.name}_copy"
    if sql_type == "vector" and not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    db.run(f"""DROP EXTENSION pgexact CASCADE; DROP EXTENSION IF EXISTS vector;
               CREATE SCHEMA {schema}; CREATE SCHEMA theirs; CREATE SCHEMA ours;
               CREATE EXTENSION pgexact SCHEMA {schema}""")
    family, operator = f"{schema}.array", f"OPERATOR({schema}.<=>)"
    if sql_type == "vector":
        db.run("""CREATE EXTENSION vector SCHEMA theirs; SET search_path = public, theirs;
                  CREATE EXTENSION pgexact_vector SCHEMA ours""")
        family, operator = "ours.vector", "OPERATOR(theirs.<=>)"
    data.create_table(db, "t", rows := gaussian(900, 9), sql_type)
    db.run(f"CREATE INDEX ON t USING exact (e {family}_cosine_ops); SET search_path = ''")
    distance = f"e {operator} {vector_text(rows[0] + 1, sql_type)}"
    join = f"SELECT * FROM {schema}.knn_join('TABLE public.t', 'TABLE public.t', 2)"
    expected = assert_nearest(db, distance, table="public.t"), db.run(join)

    db.cluster.run("pg_dump", "-Fc", "-f", f"{copy}.dump", db.name)
    db.run(f"CREATE DATABASE {copy}")
    db.cluster.run("pg_restore", "--exit-on-error", "-d", copy, f"{copy}.dump")
    with db.cluster.connect(copy) as restored:
        assert (assert_nearest(restored, distance), restored.run(join)) == expected
    db.run(f"DROP DATABASE {copy} (FORCE)")

    with raises("2BP01"):
        db.run("DROP EXTENSION IF EXISTS pgexact_vector, pgexact")
    db.run("DROP EXTENSION pgexact CASCADE")
    assert [db.value(OBJECTS, name) for name in (schema, "ours")] == [0, 0]
    assert db.value("SELECT count(*) FROM public.t") == len(rows)
