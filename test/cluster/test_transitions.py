"""apply_transitions, against a plain loop."""

import random

import pytest

from reference import calls, raises

APPLY = "SELECT * FROM apply_transitions($1, $2, $3::bigint) ORDER BY id"


def move(state, flags, rules, max_steps):
    for steps in range(max_steps):
        rule = next((r for r in rules.get(state, []) if flags & r[2] == r[2]), None)
        if rule is None:
            return state, flags, steps
        state, flags = rule[1], flags & ~rule[4] | rule[3]
    return state, flags, max_steps


def values(rows):
    return "VALUES " + ", ".join(str(tuple(row)) for row in rows)


@pytest.mark.parametrize("max_steps", [0, 1, 4, 5, 90])
def test_rows_move_as_a_plain_loop_moves_them(db, place, max_steps):
    chance = random.Random(0)
    states = [-(2**31), -1, 0, 1, 2, 3, 70_000, 2**31 - 1]

    def mask(count):
        return sum(chance.sample([1, 2, 4, 8, 16, 2**40, -(2**63)], count))

    rules = [
        (chance.choice(states[:6] + [1] * 9), chance.choice(states), mask(3), mask(2), mask(2))
        for _ in range(70)
    ]
    rules += [(70_000, 70_000, 1, 2, 6)]
    rows = [(i, chance.choice([*states, 9]), mask(chance.randint(0, 6))) for i in range(900)]
    by_state = {state: [rule for rule in rules if rule[0] == state] for state in states}
    moved = [(i, *move(state, flags, by_state, max_steps)) for i, state, flags in rows]
    assert db.run(APPLY, values(rows), values(rules), max_steps) == [r for r in moved if r[3] > 0]
    if max_steps > 0:
        assert {0, 1, max_steps} <= {row[3] for row in moved}
        assert calls(db, "apply_transitions") == ((1, 0, 0) if place == "backend" else (0, 1, 0))


def test_result_updates_a_table_of_many_tiles(db):
    db.run("""CREATE TABLE t AS SELECT id, id % 3 AS state, id % 2 AS flags
                FROM generate_series(1, 150000) id;
              UPDATE t SET state = m.state, flags = m.flags
              FROM apply_transitions('t', 'VALUES (0, 1, 1, 4), (1, 2, 0, 8)') m
              WHERE m.id = t.id""")
    found = db.run("SELECT DISTINCT id % 6, state, flags FROM t ORDER BY 1")
    assert found == [(0, 0, 0), (1, 2, 9), (2, 2, 0), (3, 1, 5), (4, 2, 8), (5, 2, 1)]


def test_a_cycle_runs_until_the_last_step_or_a_timeout(db):
    cycle = "VALUES (0, 1, 0, 0), (1, 0, 0, 0)"
    assert db.run(APPLY, "SELECT 1, 0, 0", cycle, 1_000_001) == [(1, 1, 0, 1_000_001)]
    db.run("SET statement_timeout = 200")
    with raises("57014"):
        db.run(APPLY, "SELECT generate_series(1, 9999), 0, 0", cycle, 2**40)


def test_more_transitions_than_the_worker_takes(worker_db):
    chain = "SELECT i, i + 1, 0, 0 FROM generate_series(0, 150000) i"
    worker_db.run("SET pgexact.offload = always")
    assert worker_db.run(APPLY, "SELECT 1, 0, 0", chain, 10**6) == [(1, 150_001, 0, 150_001)]
    assert calls(worker_db, "apply_transitions") == (1, 0, 1)


def test_keys_of_other_types_and_empty_input(db):
    rule = "SELECT 0, 1, 0, 2"
    by_name = "SELECT * FROM apply_transitions(NULL::text, 'SELECT ''a'', 0, 1', $1)"
    assert db.run(by_name, rule) == [("a", 1, 3, 1)]
    assert db.run(by_name, f"{rule} LIMIT 0") == db.run(APPLY, None, rule, 1) == []
    with raises("42725", r"\$1::integer"):
        db.run("SELECT * FROM apply_transitions($1, $2, $3)", "SELECT 1, 0, 1", rule, 2)


@pytest.mark.parametrize(
    ("row", "rule", "max_steps", "sqlstate", "message"),
    [
        ("7, NULL::integer, 0", "0, 1, 0, 0", 1, "22004", "NULL state.*key 7"),
        ("7, 0, NULL::integer", "0, 1, 0, 0", 1, "22004", "flags.*key 7"),
        ("7, 0, 0", "0, NULL::integer, 0, 0", 1, "22004", "NULL state.*row 1 of transitions_sql"),
        ("7, 0, 0", "0, 1, 0, 0, NULL::integer", 1, "22004", "flags"),
        ("7, 0, 0", "0, 1, 0, 0", None, "22004", "max_steps"),
        ("7, 0, 0", "0, 1, 0, 0", -1, "22023", "at least 0"),
        ("7, 3000000000, 0", "0, 1, 0, 0", 1, "22003", "state 3000000000.*key 7"),
        ("7, 0, B'1'", "0, 1, 0, 0", 1, "22023", "third column is of type bit"),
        ("7, 0, 0", "0, 1, 0", 1, "22023", "3 columns"),
    ],
)
def test_bad_input_is_refused(backend_db, row, rule, max_steps, sqlstate, message):
    with raises(sqlstate, message):
        backend_db.run(APPLY, f"SELECT {row}", f"SELECT {rule}", max_steps)
