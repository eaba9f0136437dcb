"""Joins of a searched table with up to 13 other relations."""

from generator.draft import Statement
from generator.expressions import Scope
from generator.searches import outer_rows
from generator.spaces import ARRAYS

# Each has the columns (id, g), and is unique in id.
SIDES = [
    *["kinds"] * 4,
    "keyed",
    "keyed",
    "q",
    "arrivals",
    "likes",
    "(SELECT id, g FROM kinds WHERE id <> 4)",
    "(SELECT id, coalesce(g, 1) AS g FROM keyed)",
    "(SELECT id, max(g) AS g FROM q GROUP BY id)",
    "(SELECT id, g FROM kinds WHERE lower(on_sale::text) = 'true')",
    "(SELECT n AS id, 9 - n AS g FROM generate_series(0, 9) n)",
]
ONE_ROW = [
    *(f"(SELECT * FROM keyed WHERE id = {n}) o" for n in (3, 3, 12, -1)),
    "(SELECT * FROM q ORDER BY id DESC LIMIT 1) o",
    "c o",
    "(SELECT * FROM q ORDER BY g FETCH FIRST 1 ROW WITH TIES) o",  # which has two
]
ONE_ARRAY = [
    "(SELECT 1 AS id, 2 AS g, max(e) AS e FROM q) o",
    "(SELECT 1 AS id, 2 AS g, e FROM only_if(true, '{1,2,0,0,1}'::real[]) e) o",
]
# The exhaustive planner would take seconds over more.
MOST_WITHOUT_GEQO = 6


class Join:
    """A FROM list, to which relations are added so that no row is multiplied.

    `keys` tell its rows apart.
    """

    def __init__(self, draft, items):
        self.draft, self.conditions = draft, []
        # Each item of the list, with the aliases in it.
        self.items = [[sql, [alias]] for alias, sql in items.items()]
        self.keys = [f"{alias}.id" for alias in items]
        self.aliases = list(items)

    def add(self, alias):
        draft, pick = self.draft, self.draft.pick
        side, item = pick(*SIDES), pick(*self.items)
        column = "id" if side == "likes" else pick("g", "g", "g", "id")
        link = f"{alias}.id = {pick(*item[1])}.{column}{pick(*[''] * 5, ' % 7')}"
        kind = pick(
            *[","] * 5, "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "LATERAL", "SEMI", "OUTER"
        )
        if draft.chance(0.15):
            link += f" AND {alias}.g {pick('< 8', '<> 1', '= 2')}"
        if kind == "SEMI":
            self.conditions.append(
                f"{pick('', '', 'NOT')} EXISTS (SELECT FROM {side} {alias} WHERE {link})"
            )
            return
        self.aliases.append(alias)
        if kind == ",":
            self.items.append([f"{side} {alias}", [alias]])
            self.conditions.append(link)
            return
        if kind == "LATERAL":
            inner = f"SELECT id, g FROM {side} {alias} WHERE {link} {pick('', 'LIMIT 1')}"
            item[0] += f" {pick('JOIN', 'LEFT JOIN')} LATERAL ({inner}) {alias} ON true"
        else:
            if kind == "OUTER":
                kind = pick("RIGHT JOIN", "FULL JOIN")
                self.keys.append(f"{alias}.id")
            item[0] += f" {kind} {side} {alias} ON {link}"
        item[1].append(alias)

    def grow(self, count):
        for number in range(count):
            self.add(f"r{number}")
        if len(self.keys) + count > MOST_WITHOUT_GEQO:
            self.draft.needs |= {"geqo_threshold": MOST_WITHOUT_GEQO}
        return self

    def column(self):
        return f"{self.draft.pick(*self.aliases)}.{self.draft.pick('id', 'g')}"

    def rows(self, *conditions):
        items = self.draft.random.sample(self.items, len(self.items))
        where = " AND ".join([*self.conditions, *conditions])
        return f"FROM {', '.join(sql for sql, _ in items)} WHERE {where}"


def _size(draft):
    return draft.pick(*[1] * 6, 2, 2, 2, 3, 4, draft.random.randint(5, 12), 12)


def _in_order(scope, join, start=""):
    score = scope.score()
    more = scope.pick("true", "true", "true", scope.condition(score))
    rows, order = join.rows(scope.filters(), more), scope.order(score)
    later = [join.column() for _ in range(scope.pick(0, 1, 1, 2))]
    if scope.chance(0.2):
        later.append(scope.pick(f"{join.column()} + a.id", "a.id IN (SELECT id * 2 FROM likes)"))
    keys = scope.draft.random.sample(join.keys, len(join.keys))
    # A column that is sorted by need not be selected.
    columns = ", ".join(
        f"{c} AS c{i}" for i, c in enumerate([*keys, join.column(), score][: scope.pick(1, 9, 9)])
    )
    if scope.chance(0.1):
        limit = f"FETCH FIRST {scope.pick(1, 5)} ROWS WITH TIES"
        return Statement(f"{start} SELECT {columns} {rows} ORDER BY {order} {limit}")
    if scope.chance(0.1):
        order = f"ORDER BY 1 {scope.direction(score)}"
        return Statement(f"{start} SELECT DISTINCT {score} {rows} {order} {scope.limit()}", True)
    order = ", ".join([order, *later, *keys])
    return Statement(f"{start} SELECT {columns} {rows} ORDER BY {order} {scope.limit()}", True)


def ordered_join(draft):
    scope = Scope(draft)
    join = Join(draft, {"a": f"{scope.table()} a"}).grow(_size(draft) + draft.chance(0.2))
    return _in_order(scope, join)


def query_from_a_join(draft):
    scope = Scope(draft, o="o")
    one_row = draft.pick(*ONE_ROW, *(ONE_ARRAY if draft.space is ARRAYS else []))
    outer = draft.pick(one_row, outer_rows(draft))
    join = Join(draft, {"o": outer, "a": f"{scope.table()} a"}).grow(draft.pick(0, _size(draft)))
    cte = f"WITH c AS MATERIALIZED (SELECT * FROM q WHERE id = 4 {draft.pick('', 'LIMIT 1')})"
    return _in_order(scope, join, cte * (outer == "c o"))


def threshold_join(draft):
    scope = Scope(draft, o="o")
    score = scope.score()
    sql = scope.expand(
        "SELECT o.id AS o, a.id, {x} FROM {outer} JOIN {table} a ON {near} AND {filters}",
        "SELECT o.id AS o, a.id, {x} FROM {outer} LEFT JOIN {table} a ON {near} AND {filters}",
        "SELECT o.id FROM {outer} WHERE {maybe_not} EXISTS (SELECT {rows} AND {near})",
        "SELECT o.id AS o, a.id FROM {outer} JOIN {table} a ON a.g = o.g AND {near}",
        "SELECT o.id AS o, a.id {joined}",
        x=score,
        near=lambda: scope.condition(score),
        outer=outer_rows(draft),
        joined=lambda: (
            Join(draft, {"o": outer_rows(draft), "a": f"{scope.table()} a"})
            .grow(_size(draft))
            .rows(scope.threshold(score))
        ),
    )
    return Statement(sql)


def joined_threshold(draft):
    scope = Scope(draft)
    sql = scope.expand(
        "SELECT a.id, b.g FROM {table} a JOIN parted b ON b.id = a.id WHERE {condition}",
        "SELECT a.id, q.g FROM {table} a JOIN q ON {score} = q.id",
        "SELECT a.id {joined}",
        joined=lambda: (
            Join(draft, {"a": f"{scope.table()} a"}).grow(_size(draft)).rows(scope.condition())
        ),
    )
    return Statement(sql)
