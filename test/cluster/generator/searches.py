"""A search of one table, and the places in a query where one may stand."""

from dataclasses import replace

from generator.draft import Statement
from generator.expressions import PAGES, Scope
from generator.json_conditions import INDEXES, JsonConditions
from generator.settings import ZONES
from generator.spaces import ARRAYS
from generator.typed_conditions import COLUMNS_OF, TypedConditions

# Each has a unique or NULL id. Only the first few are large enough for a look-ahead to fill.
OUTER_ROWS = [
    "q o",
    "(SELECT * FROM q ORDER BY id DESC LIMIT 18) o",
    "(SELECT o.* FROM q p LEFT JOIN q o ON o.id = p.id + 15 WHERE p.id < 6) o",
    "(SELECT * FROM arrivals WHERE id > 8 AND id < 14) o",
    *["(SELECT * FROM q WHERE id BETWEEN 10 AND 13) o", "(SELECT * FROM q WHERE id < 3) o"] * 2,
    "(SELECT * FROM keyed WHERE id % 7 = 5) o",
]
OUTER_ARRAYS = [
    "(SELECT * FROM parted WHERE id < 6) o",
    """(SELECT o.* FROM kinds p FULL JOIN (SELECT id, g, coalesce(e, '{1,0,0,0,0}') e FROM q
       WHERE id BETWEEN 8 AND 13) o ON o.id = p.g + 9 WHERE coalesce(p.id, 0) < 6) o""",
]
LATER_KEYS = ["a.id", "a.id", "a.id DESC", "a.g, a.id", "3, a.id", "3 DESC, a.id"]


def outer_rows(draft):
    return draft.pick(*OUTER_ROWS, *(OUTER_ARRAYS if draft.space is ARRAYS else []))


def search_in(scope):
    """Its columns are (id, d, x)."""
    score = scope.score()
    related = lambda: scope.condition(scope.pick(score, score, None))  # noqa: E731
    where = scope.expand(
        *["{filters}"] * 3,
        *["{filters} AND {related}", "{related} AND {filters}", "{filters} AND {page}"],
        "{related} AND {page}",
        related=related,
        page=lambda: scope.condition(score, PAGES),
    )
    rows = f"FROM {scope.table()} a WHERE {where}"
    start = f"SELECT a.id, {score} AS d, {scope.output()} AS x {rows}"
    order, draw = f"ORDER BY 2 {scope.direction(score)}", scope.draft.random.random()
    if draw < 0.15:
        return Statement(f"{start} AND {related()}")
    if draw < 0.22:
        return Statement(f"{start} {order} FETCH FIRST {scope.pick(1, 3, 20)} ROWS WITH TIES")
    if draw < 0.3:  # with no later key, so the result must not tell equal scores apart
        limit = scope.pick("LIMIT 1", "LIMIT 9", "LIMIT 5 OFFSET 30")
        return Statement(f"SELECT 0 AS id, {score} AS d, '' AS x {rows} {order} {limit}", True)
    limit = "" if draw < 0.33 else scope.limit()
    return Statement(f"{start} {order}, {scope.pick(*LATER_KEYS)} {limit}", True)


def search(draft):
    return search_in(Scope(draft))


def _correlated(draft, **options):
    return search_in(Scope(draft, o="o", **options)).sql


def top_rows(draft):
    """The plainest search, which is also a plain index scan's."""
    scope = Scope(draft, depth=0)
    if draft.chance(0.3):
        draft.needs["pgexact.enable_scan_node"] = "off"
    near = scope.distance()
    order = f"ORDER BY 1 {'DESC' if near.near_is_large else ''}"
    return Statement(f"SELECT {near} {scope.rows()} {order} LIMIT {draft.pick(1, 5, 300)}", True)


def lateral(draft):
    join, on = draft.pick("JOIN", "LEFT JOIN"), draft.pick("true", "true", "n.id > o.id")
    rows = f"{outer_rows(draft)} {join} LATERAL ({_correlated(draft)}) n ON {on}"
    return Statement(f"SELECT o.id AS o, n.* FROM {rows}")


def subquery(draft):
    scope = Scope(draft, o="o")
    sql = scope.expand(
        "SELECT o.id, ARRAY(SELECT (id, x)::text FROM ({search}) n ORDER BY 1) FROM {outer}",
        "SELECT o.id, (SELECT min(id) FROM ({search}) n) FROM {outer}",
        "SELECT o.id FROM {outer} WHERE o.g IN (SELECT id % 9 FROM ({search}) n)",
        "SELECT o.id, (SELECT a.id {rows} ORDER BY {order}, 1 LIMIT 1) AS n FROM {outer}",
        """SELECT o.id, ARRAY(SELECT a.id {rows} ORDER BY {order}, 1
             LIMIT (SELECT 1 + count(*) % 5 FROM likes WHERE id < o.id)) FROM {outer}""",
        search=lambda: _correlated(draft),
        outer=outer_rows(draft),
    )
    return Statement(sql)


def changed_settings(draft):
    """The statement sets, for each outer row, what that row's search reads."""
    scope = Scope(draft, o="o", reads_settings=True)
    sets = f"""set_config('app.tenant', (o.id % 10)::text, true) AS tenant,
               set_config('app.vector', o.{draft.space.column}::text, true) IS NULL AS vector"""
    where = scope.expand(*["a.g = {fixed:integer}"] * 2, "{filter}", "{threshold}", "true")
    # This keeps a subquery from becoming a join, which might hold on to the table's rows.
    where += " IS TRUE" * ("FROM" in where)
    found = scope.expand(
        "SELECT a.id FROM {table} a WHERE {x} ORDER BY {order}, a.id + o.id LIMIT 3", x=where
    )
    outer = "q o WHERE o.id BETWEEN 1 AND 5"
    return Statement(
        draft.pick(
            f"SELECT {sets}, ARRAY({found}) FROM {outer}",
            f"SELECT o.tenant, n.id FROM (SELECT *, {sets} FROM {outer}) o, LATERAL ({found}) n",
        )
    )


def typed_filter(draft):
    draft.space = ARRAYS
    operator = draft.pick(*COLUMNS_OF)
    conditions = TypedConditions(draft, operator)
    where = " AND ".join(conditions.condition() for _ in range(draft.pick(1, 1, 2)))
    if draft.chance(0.1):
        draft.changes.append(conditions.update())
    rest = f"AS d FROM typed WHERE {{}} ORDER BY 2, 1 LIMIT {draft.pick(1, 7, 7, 90)}"
    if draft.chance(0.75):
        return Statement(
            f"SELECT id, e {operator} {Scope(draft).query()} {rest.format(where)}", True
        )
    link = draft.pick("true", "true", "owner < o.id * 9", "i2 = o.g", "id > o.id")
    found = f"SELECT id, e {operator} o.e {rest.format(f'{where} AND {link}')}"
    zone = f"set_config('TimeZone', (ARRAY{ZONES})[1 + o.id % 4], true)"
    if "FROM access" in where or draft.chance(0.5):
        return Statement(f"SELECT o.id AS o, n.* FROM q o, LATERAL ({found}) n WHERE o.id % 4 = 0")
    return Statement(f"SELECT {zone}, ARRAY(SELECT id FROM ({found}) n) FROM q o WHERE o.id < 3")


def json_filter(draft):
    draft.space = ARRAYS
    near = f"e {draft.pick(*INDEXES)} {Scope(draft).query()}"
    rest = f"ORDER BY {near}, id LIMIT {draft.pick(7, 600)}"
    if draft.chance(0.7):
        draft.needs["pgexact.debug_way"] = "index"
    return Statement(
        f"SELECT id FROM papers WHERE {JsonConditions(draft).condition()} {rest}", True
    )


def thresholds(draft):
    """Any of several on one kind of distance, perhaps in another order."""
    draft.space = replace(draft.space, forms=[draft.pick(*draft.space.forms)])
    scope = Scope(draft, depth=2)
    near = " OR ".join(scope.threshold() for _ in range(draft.pick(1, 2, 2, 3)))
    rest = scope.expand("", "ORDER BY a.id {limit}")
    return Statement(f"SELECT a.id {scope.rows()} AND ({near}) {rest}", bool(rest))


def union_of_tables(draft):
    scope = Scope(draft)
    score = scope.score()
    order = f"{scope.direction(score)}, id, part {scope.limit()}"

    def parts(columns):
        return " UNION ALL ".join(
            f"SELECT a.id, {columns}, {n} AS part {scope.rows()} AND a.id <> {n}" for n in (1, 2)
        )

    if draft.chance(0.5):
        return Statement(f"{parts(f'{score} AS d')} ORDER BY d {order}", True)
    columns = ", ".join(sorted({"a.g", "a.price", "a.e", f"a.{draft.space.column}"}))
    return Statement(f"SELECT id, part FROM ({parts(columns)}) a ORDER BY {score} {order}", True)


def combined(draft):
    sql = Scope(draft).expand(
        "SELECT id, d + 0 AS d, x FROM (({search}) {operation} ({search})) u",
        "SELECT id, d + 0 AS d, x FROM (({search}) {operation} ({search})) u",
        "WITH c AS MATERIALIZED ({search}) SELECT c.*, b.d AS e FROM c, c b WHERE c.id = b.id",
        "SELECT id, m.d, w.x FROM ({search}) m FULL JOIN ({search}) w USING (id)",
        search=lambda: search(draft).sql,
        operation=draft.pick("UNION ALL", "UNION", "INTERSECT", "EXCEPT"),
    )
    return Statement(sql)


def recursion(draft):
    draft.space = replace(draft.space, tables=[t for t in draft.space.tables if t != "doubles"])
    sql = Scope(draft, o="o").expand(
        """WITH RECURSIVE walk AS (SELECT 0 AS step, id, g, {column} FROM q WHERE id < 2
             UNION ALL SELECT step + 1, n.* FROM walk o, LATERAL (
               SELECT a.id, a.g, a.{column} {rows} AND a.id > o.id
               ORDER BY {order}, 1 LIMIT 1) n WHERE step < 3)
           SELECT step, id FROM walk""",
        column=draft.space.column,
    )
    return Statement(sql)


def more_rows_read_than_planned(draft):
    """The planner cannot see that few rows make an output, so a fallback must start again."""
    draft.needs["parallel_setup_cost"] = draft.pick(1000, 0)
    sql = Scope(draft).expand(
        """SELECT unnest(CASE WHEN a.id % {step} = 1 THEN ARRAY[a.id] END)
           {rows} AND a.id % 5 < 4 ORDER BY {order}, a.id LIMIT {few}""",
        step=draft.pick(70, 150),
        few=draft.pick(4, 9),
    )
    return Statement(sql, True)
