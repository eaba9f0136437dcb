"""What a role may run, and what a caller's objects and queries cannot do."""

import pytest

from harness import data
from reference import gaussian, raises
from scans import FORCE_INDEX, create_index, indexed_table


def test_privileged_functions_refuse_an_ordinary_role(worker_db):
    db = worker_db
    indexed_table(db)
    db.run("SELECT pgexact_prewarm('t_l2'); SET ROLE pg_signal_backend")
    for sql in [
        "pgexact_verify('t_l2')",
        "pgexact_check()",
        "pgexact_calibrate()",
        "pgexact_stats_reset()",
        "set_config('pgexact.request_timeout', '1', true)",
        "current_setting('pgexact.worker_path')",
        "knn_join('TABLE t', 'TABLE t', 1)",
        "similarity_join('TABLE t', 'TABLE t', 1)",
        "duplicate_groups('TABLE t', 1)",
        "kmeans('TABLE t', 1)",
    ]:
        with raises("42501"):
            db.run(f"SELECT * FROM {sql}")
    assert db.run("SELECT state, last_error FROM pgexact_worker") == [("ready", None)]


def test_pg_monitor_may_run_the_check(worker_db):
    checks = "SELECT FROM pgexact_check()"
    assert len(worker_db.run(f"SET ROLE pg_monitor; {checks}")) == 6


def test_objects_earlier_in_the_search_path_change_no_result(db):
    data.create_table(db, "t", gaussian(300, 4))
    create_index(db)
    statements = [
        "SELECT id FROM public.t ORDER BY e OPERATOR(public.<->) '{1,2,3,4}' LIMIT 3",
        "SELECT id FROM public.t ORDER BY public.l2_distance(e, '{1,2,3,4}'::float8[]) LIMIT 3",
        "SELECT * FROM public.duplicate_groups(NULL::pg_catalog.int4, 'TABLE public.t', 0.4)",
        "SELECT * FROM public.kmeans('TABLE public.t', 2)",
        "SELECT * FROM public.knn_join('TABLE public.t', 'TABLE public.t', 1, 'l2', true)",
        "SELECT name FROM public.pgexact_verify('public.t_l2')",
        "SELECT state FROM public.pgexact_worker",
    ]
    db.run(FORCE_INDEX)
    expected = [db.run(sql) for sql in statements]
    fail = "LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RAISE division_by_zero; END'"
    db.run(f"""CREATE SCHEMA hostile; SET search_path = hostile, pg_catalog;
               CREATE FUNCTION l2_distance(anyarray, float8[]) RETURNS float8 {fail};
               CREATE FUNCTION btint4cmp(integer, integer) RETURNS integer {fail};
               CREATE FUNCTION less(float8, float8) RETURNS boolean {fail};
               CREATE FUNCTION pgexact_worker_row() RETURNS TABLE (state text) {fail};
               CREATE OPERATOR <->
                 (LEFTARG = anyarray, RIGHTARG = float8[], FUNCTION = l2_distance);
               CREATE OPERATOR < (LEFTARG = float8, RIGHTARG = float8, FUNCTION = less)""")
    assert [db.run(sql) for sql in statements] == expected
    with raises("22012"):  # a function of the same name is not taken for ours
        db.run("SELECT id FROM public.t ORDER BY l2_distance(e, '{1,2,3,4}') LIMIT 3")
    assert db.run("SET search_path = ''; " + statements[0]) == expected[0]


@pytest.mark.parametrize(
    "call", ["similarity_join($1, $1, 1)", "duplicate_groups($1, 1)", "kmeans($1, 1)"]
)
def test_queries_run_read_only(backend_db, call):
    data.create_table(backend_db, "t", gaussian(3, 2))
    backend_db.run("CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t RETURNING 1'")
    for sqlstate, sql in [
        ("22023", "DELETE FROM t RETURNING *"),
        ("25006", "SELECT wipe(), e FROM t"),
    ]:
        with raises(sqlstate):
            backend_db.run(f"SELECT * FROM {call}", sql)
    assert backend_db.value("SELECT count(*) FROM t") == 3
