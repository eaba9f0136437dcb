"""Makes up queries that search a table, in the many places where SQL lets a search stand.

Every table has the columns (id, g, e). Each order ends in a unique key, so a query has one result.
"""

import random

DIMS = 5
TABLES = ["t", "t", "parted", "parent", "plain_view", "halves"]
MEASURES = [
    ("{e} <-> {q}", "", [0, 1, 2, 3.2]),
    ("l2_distance({q}, {e})", "", [0, 1.5, 3]),
    ("2 - ({e} <-> {q})", "DESC", [1, 0, -1]),
    ("{e} <=> {q}", "", [0, 0.05, 0.2]),
    ("1 - ({e} <=> {q})", "DESC", [1, 0.9, 0.8]),
    ("cosine_similarity({e}, {q})", "DESC", [0.99, 0.85]),
    ("{e} <#> {q}", "", [-18, -12]),
    ("dot_product({e}, {q})", "DESC", [20, 13]),
]
FILTERS = [
    "{t}.g = 3",
    "{t}.g < 7",
    "{t}.g IS NULL",
    "{t}.id % 97 = 0",
    "{t}.id < 40",
    "{t}.id < (SELECT 9)",
    "{t}.id IN (5, 60, 700)",
    "({t}.id < 20 OR {t}.g = 1)",
    "{t}.e IS NOT NULL",
    "{t}.e[1] > 0",
    "(SELECT true)",
    "(SELECT false)",
    "{t}.g IN (SELECT id FROM q WHERE g < 2)",
    "{t}.g NOT IN (SELECT id FROM q WHERE id < 5)",
    "NOT EXISTS (SELECT FROM q z WHERE z.id = {t}.g AND z.g = 1)",
    "{t}.g > (SELECT max(z.g) FROM q z WHERE z.id < {t}.id % 7)",
]
COLUMNS = ["{t}.g", "{t}.e", "{t}", "coalesce({t}.g, 0) + 1", "7", "{t}.e <+> '{{1,1,1,1,1}}'"]
LIMITS = [
    "LIMIT 1",
    "LIMIT 7",
    "LIMIT 7",
    "LIMIT 5 OFFSET 30",
    "LIMIT (SELECT 12)",
    "LIMIT 400",
    "LIMIT 0",
    "FETCH FIRST 3 ROWS WITH TIES",
]
SETTINGS = {
    "enable_seqscan": ["off", "off", "on"],
    "enable_sort": ["off", "off", "on"],
    "enable_hashjoin": ["on", "off"],
    "enable_mergejoin": ["on", "off"],
    "enable_memoize": ["on", "off"],
    "enable_material": ["on", "off"],
    "enable_bitmapscan": ["on", "off"],
    "enable_partitionwise_join": ["on", "off"],
    "work_mem": ["4MB", "64kB"],
    "parallel_setup_cost": [1000, 1000, 0],
    "pgexact.enable_scan_node": ["on"] * 5 + ["off"],
}


class Queries:
    def __init__(self, seed):
        self.chance = random.Random(seed)

    def pick(self, *choices):
        return self.chance.choice(choices)

    def settings(self):
        return "; ".join(f"SET {name} = '{self.pick(*all_)}'" for name, all_ in SETTINGS.items())

    def constant(self):
        values = ",".join(str(self.chance.randint(-3, 3)) for _ in range(DIMS))
        of_a_row = f"(SELECT e FROM q WHERE id = {self.chance.randint(0, 12)})"
        return self.pick(f"'{{{values}}}'::real[]", f"ARRAY[{values}]::float8[]", of_a_row)

    def measure(self, alias, query=None):
        """The expression, the direction that puts near rows first, and a threshold."""
        form, direction, limits = self.pick(*MEASURES)
        value = f"({form.format(e=f'{alias}.e', q=query or self.constant())})"
        comparison = (">" if direction else "<") + self.pick("", "=")
        nulls = self.pick("", "", "NULLS FIRST", "NULLS LAST")
        return value, f"{direction} {nulls}", f"{value} {comparison} {self.pick(*limits)}"

    def filters(self, alias, *more):
        chosen = self.chance.sample(FILTERS, self.pick(0, 1, 1, 2))
        return " AND ".join([*(each.format(t=alias) for each in chosen), *more]) or "true"

    def search(self, outer=None, table=None):
        """Returns the columns (id, d, x)."""
        value, direction, threshold = self.measure("s", outer and f"{outer}.e")
        extra = self.pick(*COLUMNS).format(t="s")
        more = [self.pick(f"s.g <> {outer}.g", f"s.id < {outer}.id * 9", "true")] if outer else []
        start = (
            f"SELECT s.id, {value} AS d, ({extra})::text AS x FROM {table or self.pick(*TABLES)} s"
        )
        order = f"ORDER BY 2 {direction}, {self.pick('s.id', 's.id DESC', 's.g, s.id')}"
        return self.pick(
            f"{start} WHERE {self.filters('s', *more)} {order} {self.pick(*LIMITS)}",
            f"{start} WHERE {self.filters('s', *more, threshold)} {order} {self.pick(*LIMITS)}",
            f"{start} WHERE {self.filters('s', *more, threshold)}",
        )

    def query(self):
        table, join = self.pick(*TABLES), self.pick("JOIN", "LEFT JOIN")
        value, direction, threshold = self.measure("a")
        where, limit = self.filters("a"), self.pick(*LIMITS)
        by_row, row_direction, near = self.measure("a", "o.e")
        exists, written = self.pick("EXISTS", "NOT EXISTS"), self.pick("t", "parted", "parent")
        some = f"FROM {table} a WHERE {where}"
        first = f"ORDER BY {value} {direction}"
        outer = self.pick(
            "q o",
            "(SELECT * FROM q ORDER BY id DESC LIMIT 20) o",
            "(SELECT * FROM parted WHERE id < 25) o",
            "q p LEFT JOIN q o ON o.id = p.id + 20",
            "q p FULL JOIN (SELECT id, g, coalesce(e, '{1,0,0,0,0}') e FROM q) o ON o.id = p.g",
        )
        return self.pick(
            self.search(),
            f"({self.search()}) UNION ALL ({self.search()})",
            f"WITH c AS MATERIALIZED ({self.search()}) SELECT * FROM c, c d WHERE c.id = d.id",
            f"SELECT o.id, n.* FROM {outer} {join} LATERAL ({self.search('o')}) n ON true",
            f"SELECT o.id, n.* FROM {outer} {join} LATERAL ({self.search('o')}) n ON n.id > o.id",
            f"SELECT o.id, (SELECT sum(id) FROM ({self.search('o')}) n) FROM {outer}",
            f"SELECT o.id FROM {outer} WHERE o.g IN (SELECT id % 9 FROM ({self.search('o')}) n)",
            f"SELECT o.id, a.id, {by_row} FROM {outer} {join} {table} a ON {near} AND {where}",
            f"SELECT o.id FROM {outer} WHERE {exists} (SELECT {some} AND {near})",
            f"SELECT o.id, a.id FROM {outer} JOIN {table} a ON a.g = o.g AND {near}",
            f"SELECT a.id, q.id FROM {table} a {join} q ON q.id = a.g {first}, 1, 2 {limit}",
            f"SELECT a.id, q.id FROM q {join} {table} a ON q.id = a.g {first}, 1, 2 {limit}",
            f"SELECT a.id, b.id FROM {table} a JOIN parted b USING (id) WHERE {threshold}",
            f"SELECT {self.pick('min', 'max')}({value}) {some}",
            f"SELECT {value} {some} {first} {limit}",
            f"SELECT {value}, count(*) {some} GROUP BY 1 ORDER BY 1 {direction} {limit}",
            f"SELECT DISTINCT {value} {some} ORDER BY 1 {direction} {limit}",
            f"SELECT a.id, rank() OVER ({first}) {some} {first}, a.id {limit}",
            f"SELECT a.id, generate_series(1, 2) {some} {first}, a.id LIMIT 9",
            f"SELECT a.g, count(*) {some} AND {threshold} GROUP BY ROLLUP (a.g)",
            f"SELECT a.id, q.id FROM {table} a JOIN q ON {value} = q.id WHERE {where}",
            f"""SELECT o.id, ARRAY(SELECT a.id {some} ORDER BY {by_row} {row_direction}, 1 LIMIT 3)
                FROM {outer}""",
            f"""WITH RECURSIVE walk (step, id, e) AS (SELECT 0, id, e FROM q WHERE id < 4 UNION ALL
                  SELECT step + 1, n.id, n.e FROM walk o, LATERAL (SELECT a.id, a.e {some}
                    AND a.id > o.id ORDER BY {by_row} {row_direction}, 1 LIMIT 1) n WHERE step < 3)
                TABLE walk""",
            f"SELECT a.id, a.ctid, a.tableoid FROM t a WHERE {where} {first}, 1 LIMIT 5 FOR SHARE",
            f"""UPDATE {written} a SET g = -g WHERE {where} AND {threshold}
                RETURNING a.id, {value}""",
            f"DELETE FROM t a USING {outer} WHERE {near} RETURNING a.id",
        )
