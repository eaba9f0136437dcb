"""Installing into a schema of the user's choice, and beside what a database already holds."""

import pytest

from harness import data
from harness.cluster import has_pgvector
from reference import gaussian, raises
from scans import FORCE_INDEX, assert_nearest, plan_nodes, vector_text

OBJECTS = """SELECT count(*) FROM pg_depend
             WHERE refclassid = 'pg_namespace'::regclass AND refobjid = $1::regnamespace"""
SCHEMA = '"My ""Schema"""'
ROWS = gaussian(900, 9)
JOIN = f"SELECT * FROM {SCHEMA}.knn_join('TABLE public.t', 'TABLE public.t', 2)"


@pytest.fixture(params=["real[]", "vector"])
def in_other_schemas(request, worker_db):
    """A database with each extension in a schema of its own, and a distance that t's index has."""
    db, sql_type = worker_db, request.param
    if sql_type == "vector" and not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    db.run(f"""DROP EXTENSION pgexact CASCADE; DROP EXTENSION IF EXISTS vector;
               CREATE SCHEMA {SCHEMA}; CREATE SCHEMA theirs; CREATE SCHEMA ours;
               CREATE EXTENSION pgexact SCHEMA {SCHEMA}""")
    family, operator = f"{SCHEMA}.array", f"OPERATOR({SCHEMA}.<=>)"
    if sql_type == "vector":
        db.run("""CREATE EXTENSION vector SCHEMA theirs; SET search_path = public, theirs;
                  CREATE EXTENSION pgexact_vector SCHEMA ours""")
        family, operator = "ours.vector", "OPERATOR(theirs.<=>)"
    data.create_table(db, "t", ROWS, sql_type)
    db.run(f"CREATE INDEX ON t USING exact (e {family}_cosine_ops); SET search_path = ''")
    return db, f"e {operator} {vector_text(ROWS[0] + 1, sql_type)}"


def test_index_in_another_schema_needs_no_search_path(in_other_schemas):
    db, distance = in_other_schemas
    assert_nearest(db, distance, table="public.t")


def test_dump_of_another_schema_restores_with_the_same_results(in_other_schemas):
    db, distance = in_other_schemas
    target = f"{db.name}_copy"
    expected = assert_nearest(db, distance, table="public.t"), db.run(JOIN)
    db.cluster.run("pg_dump", "-Fc", "-f", f"{target}.dump", db.name)
    db.run(f"CREATE DATABASE {target}")
    db.cluster.run("pg_restore", "--exit-on-error", "-d", target, f"{target}.dump")
    with db.cluster.connect(target) as restored:
        assert (assert_nearest(restored, distance), restored.run(JOIN)) == expected
    db.run(f"DROP DATABASE {target} (FORCE)")


def test_drop_extension_is_refused_while_an_index_needs_it(in_other_schemas):
    db, _ = in_other_schemas
    with raises("2BP01"):
        db.run("DROP EXTENSION IF EXISTS pgexact_vector, pgexact")


def test_drop_extension_cascade_removes_its_objects_and_no_rows(in_other_schemas):
    db, distance = in_other_schemas
    assert_nearest(db, distance, table="public.t")  # makes the index resident
    db.run("DROP EXTENSION pgexact CASCADE")
    assert [db.value(OBJECTS, name) for name in (SCHEMA, "ours")] == [0, 0]
    assert db.value("SELECT count(*) FROM public.t") == len(ROWS)


@pytest.fixture
def bare_db(backend_db):
    backend_db.run("DROP EXTENSION pgexact CASCADE; DROP EXTENSION IF EXISTS vector")
    return backend_db


@pytest.fixture
def pgvector_db(bare_db):
    if not has_pgvector(bare_db):
        pytest.skip("pgvector is not installed")
    return bare_db


OWN_FUNCTION = "CREATE FUNCTION {0}(a {1}, b {1}) RETURNS float8 RETURN 42"
OWN_CALLS = "SELECT cosine_similarity('{1,2}', '{1,2}'), cosine_similarity(ARRAY[1::real], '{1}')"


def test_own_function_of_the_same_name_stops_the_install(bare_db):
    bare_db.run(OWN_FUNCTION.format("cosine_similarity", "float8[]"))
    with raises("42723", r"function cosine_similarity\(double precision.*SCHEMA pgexact"):
        bare_db.run("CREATE EXTENSION pgexact")
    bare_db.run("CREATE SCHEMA pgexact; CREATE EXTENSION pgexact SCHEMA pgexact")
    assert bare_db.run(OWN_CALLS) == [(42, 42)]
    assert bare_db.value("SELECT pgexact.cosine_similarity('{1,2}', '{1,2}')") == 1


def test_own_function_elsewhere_in_the_search_path_stops_the_install(bare_db):
    bare_db.run("CREATE SCHEMA postgres")  # "$user" comes first
    bare_db.run(OWN_FUNCTION.format("postgres.dot_product", "real[]"))
    with raises("42723", "dot_product"):
        bare_db.run("CREATE EXTENSION pgexact SCHEMA public")


def test_own_operator_on_arrays_stops_the_install(bare_db):
    bare_db.run(OWN_FUNCTION.format("apart", "float8[]"))
    bare_db.run("CREATE OPERATOR <=> (LEFTARG = float8[], RIGHTARG = float8[], FUNCTION = apart)")
    with raises("42723", "operator <=>"):
        bare_db.run("CREATE EXTENSION pgexact")


def test_own_function_that_no_call_could_confuse_is_left_alone(bare_db):
    bare_db.run("CREATE FUNCTION dot_product(integer) RETURNS integer RETURN 42")
    assert bare_db.value("CREATE EXTENSION pgexact; SELECT dot_product('1')") == 42


def test_own_aggregate_stops_the_install_only_if_it_takes_arrays(bare_db):
    own = "CREATE AGGREGATE sum({0}) (SFUNC = {1}, STYPE = {0})"
    bare_db.run(own.format("date", "date_larger"))
    with raises("42723", r"sum\(anycompatiblearray"):
        bare_db.run(f"{own.format('anycompatiblearray', 'array_cat')}; CREATE EXTENSION pgexact")
    assert bare_db.value("CREATE EXTENSION pgexact; SELECT sum('{1}'::real[])") == [1]


def test_own_function_on_vectors_stops_pgexact_vector(pgvector_db):
    pgvector_db.run("CREATE EXTENSION pgexact; CREATE EXTENSION vector")
    pgvector_db.run(OWN_FUNCTION.format("cosine_similarity", "vector"))
    with raises("42723", "clashes with extension pgexact_vector.*Rename or drop it"):
        pgvector_db.run("CREATE EXTENSION pgexact_vector")


def test_a_pgvector_without_halfvec_is_named_as_too_old(pgvector_db):
    pgvector_db.run("CREATE EXTENSION vector; ALTER TYPE halfvec RENAME TO absent")
    with raises("55000", "pgvector 0.7 or later"):
        pgvector_db.run("CREATE EXTENSION pgexact_vector CASCADE")


def test_every_form_of_every_function_is_checked_for_a_clash(backend_db):
    forms = backend_db.run("""
        SELECT DISTINCT extname::text, proname::text, count FROM pg_proc p
        JOIN pg_depend d ON d.objid = p.oid AND deptype = 'e'
        JOIN pg_extension e ON e.oid = refobjid AND extname LIKE 'pgexact%',
        generate_series(pronargs - pronargdefaults, pronargs::integer) count
        WHERE proname NOT LIKE 'pgexact%' AND proname NOT IN ('avg', 'sum')""")
    backend_db.run("DROP EXTENSION pgexact CASCADE")
    for extension, name, count in forms:
        needed = "CREATE EXTENSION pgexact;" if extension != "pgexact" else ""
        own = f"CREATE FUNCTION {name}({', '.join(['date'] * count)}) RETURNS integer RETURN 1"
        with raises("42723", "clashes"):
            backend_db.run(f"{needed} {own}; CREATE EXTENSION {extension}")


def test_pgvector_in_a_schema_of_its_own(pgvector_db):
    db = pgvector_db
    db.run("""CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions;
              CREATE EXTENSION pgexact_vector SCHEMA extensions CASCADE;
              CREATE TABLE t (e extensions.vector(2));
              CREATE INDEX ON t USING exact (e extensions.vector_cosine_ops)""")
    db.run(FORCE_INDEX)
    assert plan_nodes(db, "SELECT FROM t ORDER BY e OPERATOR(extensions.<=>) '[1,2]' LIMIT 1")


def test_installing_outside_the_schema_of_pgvector_names_the_fix(pgvector_db):
    db, fix = pgvector_db, "ALTER EXTENSION pgexact_vector SET SCHEMA extensions"
    db.run("""CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions;
              CREATE EXTENSION pgexact_vector CASCADE; CREATE TABLE t (e extensions.vector(2))""")
    assert fix in db.cluster.log.read_text()
    db.run(f"{fix}; CREATE INDEX ON t USING exact (e extensions.vector_cosine_ops)")
