"""Aggregates, the best of each group, and windows."""

from generator.draft import Statement
from generator.expressions import Scope
from generator.searches import outer_rows
from generator.spaces import ARRAYS

GROUPS = ["a.g", "a.g", "a.id / 4", "a.id / 9", "a.price, a.g", "a.id"]
RANKS = ["row_number() OVER ({x}, a.id)", "rank() OVER ({x})", "dense_rank() OVER ({x})"]


def _scope(draft):
    return Scope(draft, o="o" if draft.chance(0.1) else "")


def _statement(scope, sql, is_ordered):
    """Runs the query for each outer row, if it refers to one."""
    if scope.o:
        return Statement(f"SELECT o.id AS o, n.* FROM {outer_rows(scope.draft)}, LATERAL ({sql}) n")
    return Statement(sql, is_ordered)


def best_of_each_group(draft):
    scope = _scope(draft)
    score, group = scope.score(), draft.pick(*GROUPS)
    join = draft.pick("", "", "", "JOIN kinds k ON k.g = a.g")
    rows = f"FROM {scope.table()} a {join} WHERE {scope.filters()}"
    if draft.chance(0.15):
        rows += f" AND {scope.condition(score)}"
    best = f"{'max' if score.near_is_large else 'min'}({score})"
    best += scope.expand(*[""] * 15, " FILTER (WHERE {filter})")
    having = draft.pick("", "", f"HAVING {best} <> 1", "HAVING count(*) > 1")
    direction = scope.direction(score)
    outer_direction = draft.pick(*[direction] * 5, scope.direction(score))
    other, grouping = draft.pick(*[("", "")] * 8, ("min(a.id) AS m,", ""), ("", "ROLLUP"))
    holes = {
        "grouped": f"""SELECT ROW({group})::text AS k, {other} {best} AS d {rows}
                       GROUP BY {grouping} ({group}) {having}""",
        "distinct": f"""SELECT DISTINCT ON ({group}) a.id AS k, {score} AS d {rows}
                        ORDER BY {group}, 2 {direction}, a.id""",
        "top": f"ORDER BY d {outer_direction}, k {scope.limit()}",
        "rank": scope.expand(*RANKS, x=f"PARTITION BY {group} ORDER BY {score} {direction}"),
        "first": scope.expand(
            "n <= {count}", "n < {count}", "n = {count}", "{count} >= n", "n <= 2"
        ),
        "cut": draft.pick("", "LIMIT 8", "OFFSET 3"),
        "rows": rows,
    }
    form = draft.pick(
        "{grouped} {top}",
        "{grouped} {top}",
        "SELECT * FROM ({grouped}) s {top}",
        "SELECT * FROM ({distinct}) s {top}",
        "SELECT * FROM ({distinct} {cut}) s {top}",
        "SELECT * FROM ({distinct}) s JOIN likes ON likes.id = k {top}",
        "{grouped}",
        "{distinct}",
        *["SELECT * FROM (SELECT a.id, {rank} AS n {rows}) s WHERE {first}"] * 2,
    )
    return _statement(scope, scope.expand(form, **holes), form.endswith("{top}"))


def groups_by_key(draft):
    """As an ORM counts a row's relatives."""
    draft.space = ARRAYS
    scope = _scope(draft)
    sql = scope.expand(
        """SELECT a.id, {x} FROM {keyed} a {join} likes l ON {link} WHERE {filters}
           GROUP BY {key} {having} ORDER BY {order}, {key} {limit}""",
        x=draft.pick("count(l.id)", "array_agg(l.id ORDER BY l.id DESC)", "count(DISTINCT l.g)"),
        keyed=draft.pick("numbered", "numbered", "numbered_parent"),
        join=draft.pick("LEFT JOIN", "LEFT JOIN", "JOIN", "FULL JOIN"),
        link=draft.pick("l.id / 3 = a.id", "l.id = a.g"),
        key=draft.pick("a.id", "a.id", "l.g, a.id"),
        having=draft.pick(*[""] * 5, "HAVING count(*) > 1"),
    )
    return _statement(scope, sql, True)


def aggregate(draft):
    scope = _scope(draft)
    score = scope.score()
    form = draft.pick(
        "SELECT min({x}) {rows}",
        "SELECT max({x}) {rows}",
        "SELECT {x} AS d, count(*) {rows} GROUP BY 1 {top}",
        "SELECT DISTINCT {x} {rows} {top}",
        "SELECT a.g, count(*) {rows} AND {near} GROUP BY ROLLUP (a.g)",
    )
    top = f"ORDER BY 1 {scope.direction(score)} {scope.limit()}"
    sql = scope.expand(form, x=score, top=top, near=lambda: scope.condition(score))
    return _statement(scope, sql, form.endswith("{top}"))


def window(draft):
    scope = _scope(draft)
    form = draft.pick(
        "SELECT a.id, rank() OVER ({x}) {rows} {x}, a.id {limit}",
        "SELECT a.id, lead(a.id) OVER ({x}, a.id) {rows} {x}, a.id {limit}",
        *["SELECT a.id, count(*) OVER () {rows} {x}, a.id {limit}"] * 8,
        "SELECT a.id, a.g + count(*) OVER (), count(a.g) OVER () {rows} {x}, a.id {limit}",
        """SELECT a.id, count(*) OVER () - k.id FROM {table} a JOIN kinds k ON k.g = a.g
           WHERE {filters} {x}, a.id {limit}""",
        "SELECT * FROM (SELECT a.id, {rank} AS n {rows}) w WHERE n < 9",
        "SELECT * FROM (SELECT a.id, {rank} AS n {rows}) w WHERE n <= {count} AND id % 2 = 0",
        "SELECT a.id, row_number() OVER ({x}, a.id) AS n {rows} ORDER BY n {limit}",
        "SELECT a.id, {rank} AS n {rows} ORDER BY n, 1 {limit}",
        "SELECT a.id, {rank} AS n {rows} ORDER BY n DESC, 1 {limit}",
        "SELECT a.id, generate_series(1, 2) {rows} {x}, a.id LIMIT 8",
    )
    order = f"ORDER BY {scope.order()}"
    sql = scope.expand(form, x=order, rank=scope.expand(*RANKS, x=order))
    return _statement(scope, sql, form.endswith("{limit}"))
