"""A statement that stops early, moves backwards or names its current row works with an index."""

import pytest

from harness import data
from reference import gaussian, raises
from scans import create_index, plan_nodes, vector_text

QUERY = vector_text(gaussian(1, 64, 5)[0])
NEAREST = "(SELECT id FROM t ORDER BY t.e <-> todo.e LIMIT 1)"
SEARCHES = {
    "select list": f"SELECT id, {NEAREST} FROM todo",
    "lateral": f"SELECT todo.id, n.id FROM todo, LATERAL {NEAREST} n",
}


@pytest.fixture
def db(backend_db):
    data.create_table(backend_db, "t", gaussian(6000, 64))
    backend_db.run("""CREATE TABLE todo AS SELECT id, e, false AS done FROM t WHERE id < 40;
                      ANALYZE t, todo; SET jit = off""")
    create_index(backend_db)
    return backend_db


@pytest.mark.parametrize("kind", ["", "SCROLL", "NO SCROLL"])
@pytest.mark.parametrize("rows", ["todo", "(SELECT * FROM todo OFFSET 0) todo"])
def test_current_row_is_the_one_last_fetched(db, kind, rows):
    sql = f"SELECT id, {NEAREST} FROM {rows}"
    assert plan_nodes(db, sql, "Exact Lookahead")
    db.run(f"BEGIN; DECLARE c {kind} CURSOR FOR {sql}; MOVE 19 FROM c")
    assert db.run("FETCH c") == [(19, 19)]
    assert db.column("UPDATE todo SET done = true WHERE CURRENT OF c RETURNING id") == [19]


def test_current_row_of_a_table_with_children(db):
    db.run("""CREATE TABLE later () INHERITS (todo);
              INSERT INTO later SELECT id, e FROM t WHERE id BETWEEN 40 AND 50; ANALYZE""")
    assert plan_nodes(db, SEARCHES["select list"])
    db.run("SET cursor_tuple_fraction = 1")  # or no look-ahead is considered
    db.run(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {SEARCHES['select list']}; MOVE 42 FROM c")
    assert db.column("DELETE FROM todo WHERE CURRENT OF c RETURNING id") == [41]


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT id FROM t ORDER BY e <-> {QUERY} LIMIT 9",
        f"SELECT id FROM t WHERE e <-> {QUERY} < 9",
        f"SELECT id, {NEAREST} FROM todo",
    ],
    ids=["order", "threshold", "look-ahead"],
)
def test_cursor_moves_backwards_without_being_declared_to_scroll(db, sql):
    assert plan_nodes(db, sql)
    db.run(f"BEGIN; DECLARE c CURSOR FOR {sql}")
    rows = db.run("FETCH 3 FROM c")
    assert db.run("FETCH BACKWARD ALL FROM c") == rows[1::-1]
    rows = db.run("FETCH ALL FROM c")
    assert sorted(rows) == sorted(db.run(sql)) and len(rows) > 5
    assert db.run("FETCH BACKWARD 2 FROM c") == rows[:-3:-1]
    assert db.run("FETCH ABSOLUTE 2 FROM c") == [rows[1]]


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
@pytest.mark.parametrize("filter", ["1 / (todo.id - 5) < 9", "todo.id < 5 OR (SELECT 1 / $) > 0"])
def test_rows_past_the_last_one_wanted_raise_no_error(db, search, filter):
    sql = f"{search} WHERE {filter.replace('$', '(count(*) - 40) FROM todo')}"
    assert plan_nodes(db, sql, "Exact Lookahead", "COSTS")
    db.run(f"DO $$ DECLARE first record; BEGIN {sql} INTO first; ASSERT first.id = 0; END $$")
    db.run(f"BEGIN; SET cursor_tuple_fraction = 1; DECLARE c NO SCROLL CURSOR FOR {sql}")
    assert db.column("FETCH 5 FROM c") == [0, 1, 2, 3, 4]
    with raises("22012"):
        db.run("FETCH c")


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_statement_that_is_run_to_its_end_shares_passes_whatever_its_filter(db, search):
    [scan] = plan_nodes(db, f"{search} WHERE 1 / (todo.id + 1) < 9")
    assert scan["Actual Loops"] == 40 and scan["Passes"] < 5


def test_look_ahead_that_was_left_early_starts_afresh(db):
    first = f"SELECT n.id FROM todo, LATERAL {NEAREST} n WHERE todo.id >= start LIMIT 1"
    sql = f"SELECT ({first}) FROM generate_series(35, 39) start"
    assert db.column(sql) == [35, 36, 37, 38, 39] and plan_nodes(db, sql, "Exact Lookahead")
