"""Patterns, transitions and graphs, beside plain SQL and beside only reading their input."""

from bench.common import Bench, duration, heading, race, row, seconds

MODES = "off", "required", "auto"
PLACES = "backend", "worker", "auto"


def _in_each_place(bench: Bench, sql: str, floor: str) -> list[float]:
    """Seconds of the floor, and then in each mode. The modes must agree."""
    actions = [bench.statement(sql, mode) for mode in MODES]
    if actions[0]() != actions[1]():
        raise AssertionError(f"the backend and the worker disagree on {sql}")
    return race([bench.statement(floor), *actions], 3)


def _create(bench: Bench, **tables: str) -> None:
    for name, query in tables.items():
        bench.db.run(f"DROP TABLE IF EXISTS {name}; CREATE UNLOGGED TABLE {name} AS {query}")
        bench.db.run(f"VACUUM ANALYZE {name}")


def patterns(bench: Bench) -> None:
    columns = "reading the rows", *PLACES, "nested loop", "that / backend", "pairs"
    heading("`pattern_join` of 1,000,000 rows with 1,000 patterns", "flags", *columns)
    words = [f"hashint8extended(i, {seed})" for seed in range(16)]
    # A pattern requires a quarter of one word's bits, or a 64th of all.
    cases = {
        "bigint": (words[0], f"{words[1]} & {words[2]}", "flags"),
        "bit(1024)": (
            " || ".join(f"{word}::bit(64)" for word in words),
            " || ".join(
                f"({' & '.join(word.replace('i,', f'i + {n}000,') for n in range(6))})::bit(64)"
                for word in words
            ),
            "length(flags)",
        ),
    }
    for name, (flags, required, read) in cases.items():
        _create(
            bench,
            flagged=f"SELECT i AS id, {flags} AS flags FROM generate_series(10001, 1010000) i",
            masks=f"SELECT i AS id, {required} AS required FROM generate_series(1, 1000) i",
        )
        join = "SELECT count(*) FROM pattern_join('flagged', 'masks')"
        times = _in_each_place(bench, join, f"SELECT max(id), max({read}) FROM flagged")
        # The loop takes a minute, so it runs on a fiftieth of the rows.
        loop = "SELECT count(*) FROM (TABLE flagged LIMIT 20000) f, masks"
        looped = 50 * seconds(bench.statement(f"{loop} WHERE flags & required = required"))
        ratio = f"{looped / times[1]:.0f}×"
        row(name, *map(duration, [*times, looped]), ratio, f"{bench.db.value(join):,}")


def transitions(bench: Bench) -> None:
    _create(
        bench,
        machines="""SELECT i::bigint AS id, i % 100 AS state, hashint8extended(i, 0) AS flags
                    FROM generate_series(1, 10000000) i""",
        rules="""SELECT i % 100 AS from_state, abs(hashint4(i) % 100) AS to_state,
                   CASE WHEN i < 900 THEN 3::bigint << i % 61 ELSE 0 END AS required,
                   1::bigint << i % 59 AS set_flags FROM generate_series(0, 999) i""",
    )
    title = "`apply_transitions` on 10,000,000 rows that all move, by 1,000 transitions"
    heading(title, "result", "reading and storing", *PLACES, "auto / that")
    copied = "(SELECT *, 1 AS steps FROM machines) s"
    stores = {
        "in a table": "BEGIN; CREATE TABLE moved AS SELECT * FROM {}; ROLLBACK",
        "in a tuplestore": "SELECT sum(state), sum(steps) FROM {}",
    }
    bench.db.run(f"""CREATE OR REPLACE FUNCTION copied(OUT id bigint, OUT state integer,
        OUT flags bigint, OUT steps integer) RETURNS SETOF record LANGUAGE plpgsql
        AS 'BEGIN RETURN QUERY SELECT * FROM {copied}; END'""")
    for (name, store), floor in zip(stores.items(), (copied, "copied()"), strict=True):
        moved = store.format("apply_transitions('machines', 'rules')")
        times = _in_each_place(bench, moved, store.format(floor))
        row(name, *map(duration, times), f"{times[3] / times[0]:.2f}")
    long = "SELECT sum(state) FROM apply_transitions('TABLE machines LIMIT 100000', 'rules', 1000)"
    row("100,000 rows, 1,000 steps", "", *map(duration, _in_each_place(bench, long, "")[1:]), "")


# With UNION a node comes once for each depth, so it needs the limit.
RECURSIVE = """WITH RECURSIVE walk (id, depth) AS (SELECT 0::bigint, 0 UNION
    SELECT target, depth + 1 FROM walk JOIN edges ON source = id WHERE depth < {})
    SELECT count(*), sum(depth) FROM (SELECT min(depth) AS depth FROM walk GROUP BY id) s"""


def graphs(bench: Bench) -> None:
    node = "abs(hashint8extended(i, {}) % 1000000)"
    ends = (
        f"SELECT {node.format(0)} AS a, {node.format(1)} AS b FROM generate_series(1, 10000000) i"
    )
    _create(
        bench,
        edges=f"SELECT a AS source, b AS target FROM ({ends}) e",
        acyclic="""SELECT least(source, target) AS source, greatest(source, target) AS target
                   FROM edges WHERE source <> target""",
        chain="SELECT i - 1 AS source, i AS target FROM generate_series(1000000, 1, -1) i",
    )
    columns = "reading the edges", *PLACES, "auto / reading"
    heading("Graphs of 1,000,000 nodes", "", *columns)
    walk = "SELECT count(*), sum(depth) FROM graph_traverse('{}', 'SELECT 0')"
    order = "SELECT count(*), sum(level) FROM graph_order('{}')"
    found = {}
    for name, sql, table in [
        ("`graph_traverse`, 10,000,000 random edges", walk, "edges"),
        ("`graph_order`, as many", order, "acyclic"),
        ("`graph_traverse`, a chain", walk, "chain"),
    ]:
        floor = f"SELECT max(source), max(target) FROM {table}"
        found[table] = times = _in_each_place(bench, sql.format(table), floor)
        row(name, *map(duration, times), f"{times[3] / times[0]:.2f}")
    depth = bench.db.value("SELECT max(depth) FROM graph_traverse('edges', 'SELECT 0')")
    bench.db.run("SET work_mem = '2GB'")
    rows: list[object] = []
    recursive = seconds(lambda: rows.extend(bench.db.run(RECURSIVE.format(depth))))
    if rows != bench.db.run(walk.format("edges")):
        raise AssertionError("the recursive query finds other depths")
    ratio = recursive / found["edges"][3]
    print(
        f"\nA recursive query for the first takes {duration(recursive)}: {ratio:.0f} times as long."
    )
    bench.db.run("RESET work_mem; DROP TABLE edges, acyclic, chain")
