"""Arguments as people type them give their result, or an error that names the cause."""

import pytest

from harness.cluster import has_pgvector
from reference import raises
from scans import FORCE_INDEX, OPERATORS, create_index, plan_nodes

NEAREST = [(1, 1, 1, 0), (2, 2, 1, 0)]


@pytest.fixture
def db(backend_db):
    backend_db.run("""CREATE TABLE t (id integer, e real[]);
                      INSERT INTO t VALUES (1, '{1,0}'), (2, '{0,1}')""")
    return backend_db


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("l2_distance('[0,0]', ' [3, 4] ')", 5),
        ("l2_distance('[0:1]={0,0}', '{3,4}')", 5),
        ("l2_norm('[3,4]')", 5),
        ("batch_distance('[0,0]', '[[3,4],[0,1]]')", [5, 1]),
        ("e <-> pgexact_read_vector('[1,2]')", 2),
        ("'{1,2}' <-> e", 2),
        ("'[1,2]' <-> e::float8[]", 2),
        ("'[2,2]' <#> e", -2),
        ("'[2,0]' <=> e", 0),
        ("'{0.5,2}' <+> ARRAY[1,1]", 1.5),
        ("dot_product(ARRAY[1,2], '{0.5,0.5}')", 1.5),
        ("dot_product('[0.5,0.5]', ARRAY[1,2]::smallint[])", 1.5),
        ("dot_product(ARRAY[1,2], ARRAY[0.5,0.5])", 1.5),
        ("l1_distance(ARRAY[1,2]::bigint[], '{0.5,0.5}')", 2),
        ("batch_dot_product(ARRAY[1,2], '{{0.5,0.5}}')", [1.5]),
        ("batch_dot_product('[0.5,0.5]', ARRAY[[1,2]])", [1.5]),
        ("batch_distance('{4,4}', ARRAY[e])", [5]),
        ("matmul('{{0.5}}', ARRAY[[3]])", [[1.5]]),
    ],
)
def test_literal_is_read_as_a_vector(db, expression, value):
    assert db.value(f"SELECT {expression} FROM t WHERE id = 1") == value


@pytest.mark.parametrize("metric", OPERATORS)
def test_literal_on_the_left_uses_the_index(db, metric):
    create_index(db, metric)
    db.run(f"""{FORCE_INDEX}; SET plan_cache_mode = force_generic_plan;
               PREPARE p AS SELECT id FROM t ORDER BY $1 {OPERATORS[metric]} e LIMIT 1""")
    constant = f"SELECT id FROM t ORDER BY '[0,2]' {OPERATORS[metric]} e LIMIT 1"
    for sql in (constant, "EXECUTE p ('{0,2}')"):
        assert db.column(sql) == [2] and plan_nodes(db, sql)


def test_other_operators_on_text_keep_their_meaning(db):
    db.run("""CREATE FUNCTION apart(text, text) RETURNS integer RETURN 42;
              CREATE OPERATOR <-> (LEFTARG = text, RIGHTARG = text, FUNCTION = apart)""")
    assert db.run("SELECT 'a' <-> 'b', 'a'::varchar <-> 'b', 'a' <-> 'b'::name") == [(42, 42, 42)]


@pytest.mark.parametrize("name", ["t", " T\n", "public.t", '"a ""b"".c"', "order"])
def test_table_name_as_a_query(db, name):
    db.run('CREATE VIEW "a ""b"".c" AS TABLE t; CREATE VIEW "order" AS TABLE t')
    assert db.run("SELECT * FROM knn_join($1, $1, 1)", name) == NEAREST


def test_query_without_spaces_is_not_taken_for_a_name(db):
    assert db.run("SELECT * FROM knn_join('VALUES(1,ARRAY[1,0])', 't', 1)") == NEAREST[:1]


def test_table_with_more_columns_gets_a_hint(db):
    db.run("ALTER TABLE t ADD title text")
    with raises("22023", "3 columns.*SELECT id, embedding"):
        db.run("SELECT * FROM knn_join('t', 't', 1)")


@pytest.mark.parametrize("k", ["2::smallint", "(SELECT count(*) FROM t)", "2.0", "sqrt(4)", "'2'"])
def test_count_of_any_numeric_type(db, k):
    for call, rows in [
        (f"knn_join('t', 't', {k})", 4),
        (f"knn_join('t', 't', {k}, 'l2', true)", 2),
        (f"knn_join(NULL::integer, 't', 't', {k})", 4),
        (f"batch_knn('{{0,0}}', '{{{{1,0}},{{0,1}},{{5,5}}}}', {k})", 2),
        (f"batch_knn(ARRAY[0,0], ARRAY[[1,0],[0,1],[5,5]], {k})", 2),
        (f"kmeans('t', {k})", 2),
        (f"kmeans(NULL::integer, 't', {k}, max_iterations => {k})", 2),
    ]:
        assert len(db.run(f"SELECT FROM {call}")) == rows, call


def test_bigint_count_with_pgvector(db):
    if not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    for sql_type in ("vector", "halfvec"):
        call = f"batch_knn('[0,0]'::{sql_type}, ARRAY[[3,4]], 5::bigint)"
        assert db.run(f"SELECT * FROM {call}") == [(1, 1, 1, 5)]


def test_count_past_the_largest_integer_means_all(db):
    assert len(db.run("SELECT FROM knn_join('t', 't', 10000000000)")) == 4


@pytest.mark.parametrize("k", ["1.5", "'NaN'::float8"])
def test_count_must_be_whole(db, k):
    with raises("22023", "k must be a whole number"):
        db.run(f"SELECT FROM knn_join('t', 't', {k})")


@pytest.mark.parametrize(
    ("function", "arguments", "rows"),
    [
        ("duplicate_groups", ["t", 0.2, "cosine"], 0),
        ("duplicate_groups", ["t", 1, "cosine"], 2),
        ("similarity_join", ["t", "t", 0.2, "l2"], 2),
        ("knn_join", ["t", "t", 2, "l2"], 4),
        ("knn_join", ["t", "t", 2, "l2", True], 2),
        ("kmeans", ["t", 2, "l2"], 2),
        ("kmeans", ["t", 1, "l2", 5, 7], 1),
    ],
)
def test_untyped_parameters_choose_the_right_function(db, function, arguments, rows):
    places = ", ".join(f"${i + 1}" for i in range(len(arguments)))
    assert len(db.run(f"SELECT FROM {function}({places})", *arguments)) == rows


def test_text_key_type_with_an_untyped_number_gets_a_hint(db):
    with raises("22004", "give the number a type"):
        db.run("SELECT FROM knn_join(NULL::text, 't', 't', '1')")


@pytest.mark.parametrize(
    ("call", "option"),
    [
        ("knn_join('t', 't', 1, NULL)", "metric"),
        ("knn_join(NULL::integer, 't', 't', 1, exclude_self => NULL)", "exclude_self"),
        ("similarity_join('t', 't', 1, NULL)", "metric"),
        ("duplicate_groups('t', 1, NULL)", "metric"),
        ("kmeans('t', 1, max_iterations => NULL)", "max_iterations"),
        ("kmeans('t', 1, seed => NULL)", "seed"),
        ("batch_knn('{1}', '{{1}}', 1, NULL)", "metric"),
    ],
)
def test_null_option_is_named(db, call, option):
    with raises("22004", f"{option} cannot be NULL"):
        db.run(f"SELECT FROM {call}")


@pytest.mark.parametrize(
    "call",
    ["knn_join('t', NULL, 1)", "kmeans('t', NULL::integer)", "batch_knn(NULL, ARRAY[[1.0]], 1)"],
)
def test_null_input_gives_no_rows(db, call):
    assert db.run(f"SELECT FROM {call}") == []


def test_materialized_view_gets_a_hint_to_name_the_schema(db):
    view = "CREATE MATERIALIZED VIEW m AS SELECT * FROM knn_join('TABLE {0}', '{0}', 1)"
    with raises("42P01", r"with its schema, as in public\.t\."):
        db.run(f"{view.format('t')}; SET search_path = ''; REFRESH MATERIALIZED VIEW public.m")
    assert db.run(f"{view.format('public.t')}; TABLE m") == NEAREST


def test_outer_with_gets_a_hint(db):
    with raises("42P01", "cannot see an outer WITH"):
        db.run("WITH w AS (TABLE t) SELECT * FROM knn_join('TABLE w', 'TABLE w', 1)")
