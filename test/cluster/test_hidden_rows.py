"""No error tells a role anything about a row that a policy hides from it."""

import pytest

from reference import raises
from scans import create_index, uses_index


@pytest.fixture(params=["on", "off"], ids=["scan node", "plain scan"])
def db(backend_db, request):
    """Only the hidden row has a first element, or a secret."""
    backend_db.run(f"""
        CREATE TABLE t AS SELECT id, true AS is_shared, 0 AS secret, ARRAY[0, 0, id]::real[] AS e
          FROM generate_series(1, 3000) id;
        INSERT INTO t VALUES (0, false, 7, '{{7,0,0}}'); ANALYZE t;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (is_shared);
        SET enable_seqscan = off; SET pgexact.enable_scan_node = {request.param}""")
    create_index(backend_db, "ip")
    return backend_db


def test_overflow_in_a_hidden_rows_distance(db):
    sql = "SELECT id FROM t ORDER BY e <#> '{1e308,0,1}' LIMIT 2"
    with raises("22003"):
        db.run(sql)
    db.run("SET ROLE pg_read_all_data")
    assert db.column(sql) == [3000, 2999] and uses_index(db, sql)


@pytest.mark.parametrize("query", ["{1,2}", "{}", "{NaN,0,0}"])
def test_bad_query_fails_only_for_a_row_that_is_visible(db, query):
    sql = f"SELECT id FROM t WHERE {{}} ORDER BY e <#> '{{{query}}}' LIMIT 1"
    db.run("SET ROLE pg_read_all_data")
    assert db.run(sql.format("secret = 7")) == [] and uses_index(db, sql.format("secret = 7"))
    with raises("22000"):
        db.run(sql.format("id = 9"))


def test_failing_query_under_a_policy_on_a_distance(db):
    db.run("""ALTER POLICY own ON t USING (e <#> '{1,0,0}' = 0); SET pgexact.enable_scan_node = on;
              CREATE FUNCTION fail() RETURNS float8[] LANGUAGE plpgsql STABLE
                AS 'BEGIN RAISE division_by_zero; END'; SET ROLE pg_read_all_data""")
    for secret in (7, 8):
        assert (
            db.run(f"SELECT id FROM t WHERE secret = {secret} ORDER BY e <#> fail() LIMIT 1") == []
        )
