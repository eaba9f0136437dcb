"""pattern_join, against the nested loop that it replaces."""

import pytest

from reference import calls, raises

CASTS = {"bit(32)::integer": 32, "bit(64)::bigint": 64, "bit(11)": 11, "varbit": 130}


def random_string(cast, share):
    return f"""(SELECT string_agg((random() < {share})::integer::text, '')::{cast}
                FROM generate_series(id * 0 + 1, {CASTS[cast]}))"""


@pytest.mark.parametrize("cast", CASTS)
@pytest.mark.parametrize("forbids", [False, True])
def test_pairs_are_those_of_a_nested_loop(db, place, cast, forbids):
    db.run(f"""SELECT setseed(0);
        CREATE TABLE t AS SELECT id, {random_string(cast, 0.6)} AS flags
          FROM generate_series(1, 1300) id;
        CREATE TABLE p AS SELECT id, {random_string(cast, 0.07)} AS required,
          {random_string(cast, 0.02)} AS forbidden FROM generate_series(1, 230) id;
        INSERT INTO p SELECT 0, required # required, required # required FROM p LIMIT 1;
        INSERT INTO t VALUES (0, NULL)""")
    allowed = "AND (flags & forbidden) = (flags # flags)" if forbids else ""
    expected = db.run(f"""SELECT t.id, p.id FROM t, p WHERE flags & required = required {allowed}
                          ORDER BY 1, 2""")
    patterns = "p" if forbids else "SELECT id, required FROM p"
    assert db.run("SELECT * FROM pattern_join('t', $1) ORDER BY 1, 2", patterns) == expected
    assert 1400 < len(expected) < 250_000
    assert calls(db, "pattern_join") == ((1, 0, 0) if place == "backend" else (0, 1, 0))


@pytest.mark.parametrize(("rows", "patterns"), [(200_000, 3), (700, 140_000)])
def test_many_rows_or_many_patterns(db, rows, patterns):
    db.run("SET pgexact.batch_memory = '1MB'")
    counts = db.run(
        """SELECT count(*), count(DISTINCT row_id), bool_and(row_id = pattern_id)
           FROM pattern_join($1, $2)""",
        f"SELECT i, i FROM generate_series(1, {rows}) i",
        f"SELECT i, i, ~i FROM generate_series(1, {patterns}) i",
    )
    assert counts == [(min(rows, patterns), min(rows, patterns), True)]


def test_types_mix_and_keys_may_be_text(db):
    found = db.run(
        "SELECT * FROM pattern_join(NULL::text, $1, $2) ORDER BY 1, 2",
        "VALUES ('low', 1::smallint), ('negative', -2::smallint)",
        r"""VALUES ('odd', 1::bit(64), '\x0000000000000000'::bytea),
                   ('high', B'1'::bit(64), '\x0000000000000001')""",
    )
    assert found == [("low", "odd"), ("negative", "high")]


def test_nothing_in_gives_nothing_out(db):
    one, none = "SELECT 1, 1", "SELECT 1, 1 LIMIT 0"
    for arguments in [(one, none), (none, one), (None, one), (one, None)]:
        assert db.run("SELECT * FROM pattern_join($1, $2)", *arguments) == []


def test_timeout_ends_it(db):
    db.run("SET statement_timeout = 200")
    with raises("57014"):
        db.run("SELECT pattern_join('SELECT generate_series(1, 2000000000), 0', 'SELECT 1, 1')")


@pytest.mark.parametrize(
    ("rows", "patterns", "sqlstate", "message"),
    [
        ("7, B'101'", "1, B'10'", "22000", "bit lengths 2 and 3.*key 7 in rows_sql"),
        ("7, B'10'", "8, B'10', B'1'", "22000", "bit lengths 2 and 1.*key 8 in patterns_sql"),
        ("7, 1", "8, B'1'", "22000", "bit lengths 1 and 64"),
        ("7, 1", "8, NULL::integer", "22004", "NULL mask.*key 8"),
        ("7, 1", "8, 1, NULL::integer", "22004", "NULL mask.*key 8"),
        ("NULL::integer, 1", "8, 1", "22004", "rows_sql returned a NULL key"),
        ("7, '101'", "8, 1", "22023", "second column is of type text"),
        ("7, 1", "8, 1, 1.5", "22023", "third column is of type numeric"),
        ("7, 1, 1", "8, 1", "22023", r"\(key, flags\).*3 columns"),
        ("'a', 1", "8, 1", "22023", "NULL::text"),
    ],
)
def test_bad_input_is_refused(backend_db, rows, patterns, sqlstate, message):
    with raises(sqlstate, message):
        backend_db.run("SELECT * FROM pattern_join($1, $2)", f"SELECT {rows}", f"SELECT {patterns}")
