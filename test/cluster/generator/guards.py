"""Statements with an expression that fails on rows which the statement keeps from it."""

from dataclasses import replace

from generator.draft import Statement
from generator.expressions import Scope
from generator.spaces import ARRAYS

# Each keeps the rows that have a price, which row 9 has not.
JOINS = [
    "JOIN kinds k ON k.g = a.g WHERE on_sale",
    "WHERE a.g IN (SELECT g FROM kinds WHERE on_sale)",
    "WHERE NOT EXISTS (SELECT FROM kinds k WHERE k.g = coalesce(a.g, 9) AND NOT on_sale)",
]


def rows_that_a_join_drops(draft):
    draft.space = ARRAYS
    sql = Scope(draft).expand(
        "SELECT a.id FROM {table} a {join} ORDER BY {order}, price::integer, a.id {limit}",
        "SELECT a.id FROM t a {join} ORDER BY (a.e <#> {query}) * 1e290, a.id {limit}",
        "SELECT a.id FROM t a {join} AND a.id = 9 ORDER BY a.e <-> '{1,2}' LIMIT 3",
        join=draft.pick(*JOINS),
    )
    return Statement(sql, True)


def rows_that_a_filter_drops(draft):
    scope, inner = Scope(draft), Scope(draft, o="o")
    sql = scope.expand(
        "SELECT a.id {rows} AND {near} AND only_if({near}, true)",
        "SELECT a.id {rows} AND a.g < 3 ORDER BY {order}, price::integer, a.id {limit}",
        "SELECT a.id {rows} AND a.id % 2 = 5 ORDER BY {failing_distance}, a.id {limit}",
        """SELECT o.id AS o, n.id FROM q o, LATERAL (SELECT a.id FROM {table} a WHERE a.g = o.g
           ORDER BY {by_row}, 1 LIMIT 2) n""",
        """SELECT o.id AS o, a.id FROM q o JOIN {table} a
           ON a.g = o.g AND {from_row} < only_if(o.g >= 0, 2)""",
        near=scope.threshold(),
        by_row=lambda: inner.order(
            inner.score(inner.distance(f"only_if(o.g >= 0, o.{draft.space.column})"))
        ),
        from_row=inner.distance,
    )
    return Statement(sql)


def rows_that_a_policy_hides(draft):
    """The distance overflows on row 9 alone."""
    draft.space = replace(ARRAYS, forms=[form for form in ARRAYS.forms if "<#>" in form[0]])
    draft.needs["pgexact.enable_scan_node"] = draft.pick("on", "off")
    scope = Scope(draft, depth=1)
    query = draft.constant(draft.space.literal([draft.pick(1e290, -1e290), 0, 1, 0, 2]), "float8[]")
    score = scope.score(scope.distance(query))
    sql = scope.expand(
        "SELECT a.id FROM {x} a WHERE {filters} ORDER BY {by}, a.id {limit}",
        "SELECT a.id FROM {x} a WHERE {near}",
        x=draft.pick("secured", "own_rows", "barrier"),
        by=scope.order(score),
        near=scope.threshold(score),
    )
    return Statement(sql)


def rows_past_the_end(draft):
    """Only the first outer rows are wanted, and a later one fails. The table q has no index."""
    draft.needs["max_parallel_workers_per_gather"] = 0  # workers read ahead too
    draft.shows_places = True
    sql = Scope(draft, o="o").expand(
        "SELECT o.id AS o, n.id FROM {outer}, LATERAL ({found} LIMIT 2) n {end}",
        "SELECT o.id, ({found} LIMIT 1) AS n FROM {outer} {end}",
        outer=draft.pick(
            "(SELECT * FROM q WHERE only_if(id < 9, true)) o",
            "(SELECT * FROM q WHERE 1 / (id - 9) IS NOT NULL) o",
        ),
        found=Scope(draft, o="o").expand(
            "SELECT a.id FROM {table} a WHERE a.id <> o.id ORDER BY {order}, 1"
        ),
        end="" if draft.stops_early else "LIMIT 6",
    )
    return Statement(sql, True)
