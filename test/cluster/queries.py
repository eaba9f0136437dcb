"""Generates queries that search a table, in the many places where SQL lets a search stand.

Every searched table has the columns (id, g, price, e). Each order ends in a unique key, so a query
has one result. Some expressions raise an error on rows that the query itself keeps from them.
"""

import random
from dataclasses import dataclass

import numpy as np

from harness import data
from harness.cluster import has_pgvector
from scans import OPERATORS, create_index
from typed_filters import INDEXES, ZONES, TypedConditions, create_typed_table

DIMS = 5
WRITABLE = ["t", "parted", "parent"]
TABLES = [*WRITABLE, "t", "parted", "plain_view", "halves", "secured", "barrier"]
DISTANCES = [
    ("{e} <-> {q}", "", [0, 1, 2, 3.2]),
    ("l2_distance({q}, {e})", "", [0, 1.5, 3]),
    ("2 - ({e} <-> {q})", "DESC", [1, 0, -1]),
    ("{e} <=> {q}", "", [0, 0.05, 0.2]),
    ("1 - ({e} <=> {q})", "DESC", [1, 0.9, 0.8]),
    ("cosine_similarity({e}, {q})", "DESC", [0.99, 0.85]),
    ("{e} <#> {q}", "", [-18, -12]),
    ("dot_product({e}, {q})", "DESC", [20, 13]),
    ("{e} <+> {q}", "", [0, 2, 5]),
]
# By column of the table "others". The query is the same column of another row.
OTHER_DISTANCES = {
    "bits": [
        ("{e} <~> {q}", "", [0, 1, 3]),
        ("1 - jaccard_distance({q}, {e})", "DESC", [1, 0.6, 0]),
    ],
    "sparse": [
        ("{e} <-> {q}", "", [0, 3, 9]),
        ("1 - ({e} <=> {q})", "DESC", [0.9, 0.5, 0]),
        ("inner_product({q}, {e})", "DESC", [40, 0]),
        ("{e} <+> {q}", "", [0, 9, 30]),
    ],
}
# Each rises with `x`, or falls if it is marked so. `w` is a number of any sign that all rows share.
WRAPPERS = [
    ("{x}::real", False),
    ("round({x}::numeric, 1)", False),
    ("round({x}::real::numeric, 6)", False),
    ("least({x}, 99)::numeric(9, 2)", False),
    ("least(greatest({x} * 3, -99), 99)::integer", False),
    ("least(greatest({x}, -99), 99)::bigint - 3", False),
    ("floor({x} * 2)", False),
    ("trunc({x}::numeric / 3, 2)", False),
    ("1 / (40 + {x})", True),
    ("1 / (0.7 + {x})", True),
    ("exp(-least(greatest({x}, -99), 99))", True),
    ("ln(greatest({x} + 40, 1))", False),
    ("sqrt(abs({x}))", False),
    ("{x} ^ 2", False),
    ("{x} ^ 3", False),
    ("2 ^ least(greatest({x}, -99), 99)", False),
    ("acos(tanh({x}))", True),
    ("coalesce({x}, 0.1)", False),
    ("greatest({x}, 0.1)", False),
    ("least({x}, 2.5, NULL)", False),
    ("CASE WHEN {x} < 1 THEN {x} / 2 WHEN {x} > 3 THEN NULL ELSE {x} + 1 END", False),
    ("{x} * {w}", False),
    ("{x} + {w}", False),
    ("{w} - {x}", True),
    ("0.8 * {x} + 0.2 * {t}.g", False),
    ("{x} * (1 + {t}.id % 3)", False),
    ("{x} - coalesce({t}.g, 0)::real / 9", False),
    ("round({x}::numeric + {t}.id / 200.0, 1)", False),
    ("CASE WHEN {t}.g < 3 THEN {x} - {t}.price::integer ELSE {x} END", False),
    ("{x} + ({t}.e <=> '{{1,0,2,0,-1}}')", False),
    ("least({x}, {t}.e <-> '{{1,1,0,0,2}}')", False),
]
WEIGHTS = [2, 2, 0.5, 0.5, 0, -1, "NULL", "'NaN'", "'Infinity'"]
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
    "{t}.g < 3 AND {t}.price::integer > 1",
    "{t}.e <+> '{{0,0,0,0,0}}' < 6",
]
# Each holds a hashed subquery whose result changes with the outer row.
HASHED = [
    "{t}.id IN (SELECT id FROM likes WHERE g = {o}.g)",
    "{t}.g NOT IN (SELECT g FROM likes WHERE id = {o}.id)",
    "({t}.id % 2 = 0 AND {t}.id IN (SELECT id FROM likes WHERE g = {o}.g))",
    "({t}.id % 3 = 0 OR EXISTS (SELECT FROM likes l WHERE l.id = {t}.id AND l.g = {o}.g % 5))",
]
SAME_FOR_ALL_ROWS = "1 IN (SELECT g % 2 FROM likes WHERE id = {o}.id)"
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
OUTER_ROWS = [
    "q o",
    "(SELECT * FROM q ORDER BY id DESC LIMIT 20) o",
    "(SELECT * FROM parted WHERE id < 20) o",
    "q p LEFT JOIN q o ON o.id = p.id + 12",
    "q p FULL JOIN (SELECT id, g, coalesce(e, '{1,0,0,0,0}') e FROM q) o ON o.id = p.g",
]
SETTINGS = {
    "enable_seqscan": ["off", "off", "on"],
    "enable_sort": ["off", "off", "on"],
    "enable_incremental_sort": ["on", "on", "off"],
    "enable_hashjoin": ["on", "off"],
    "enable_mergejoin": ["on", "off"],
    "enable_memoize": ["on", "off"],
    "enable_material": ["on", "off"],
    "enable_bitmapscan": ["on", "off"],
    "enable_partitionwise_join": ["on", "off"],
    "work_mem": ["4MB", "64kB"],
    "parallel_setup_cost": [1000, 1000, 1000, 0],
    # The leader would read a small table before its workers had started.
    "parallel_leader_participation": ["on", "off", "off"],
    "pgexact.enable_scan_node": ["on"] * 7 + ["off"],
}
CURSOR_MOVES = ["FETCH 4", "FETCH BACKWARD 2", "FETCH 90", "FETCH ABSOLUTE 3", "FETCH LAST"]


def create_tables(db):
    """Small whole numbers, so that distances often tie, among NULL, zero and huge vectors.

    A price is a number only where g is under 3. Row 9 of t is the huge one.
    """
    for table, rows in {"t": 600, "q": 20}.items():
        vectors = np.random.default_rng(rows).integers(-3, 4, (rows, DIMS)).astype("f4")
        vectors[11::400] = 0
        data.create_table(db, table, vectors)
        db.run(f"""ALTER TABLE {table} ADD g integer, ADD price text;
                   UPDATE {table} SET g = nullif(id % 11, 10),
                     price = CASE WHEN id % 11 < 3 THEN (id % 7)::text ELSE 'n/a' END,
                     e = CASE WHEN id % 400 <> 12 THEN e END""")
    db.run("""UPDATE t SET e[1] = 1e30 WHERE id = 9;
              CREATE TABLE likes AS SELECT id, id * 7 % 10 AS g FROM t WHERE id % 9 > 0;
              CREATE TABLE keyed AS TABLE q; ALTER TABLE keyed ADD PRIMARY KEY (id);
              CREATE TABLE kinds AS SELECT g, g < 3 AS on_sale FROM generate_series(0, 9) g;
              CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
              CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (200);
              CREATE TABLE high (price text, g integer, dropped text, e real[], id integer);
              ALTER TABLE high DROP dropped; ALTER TABLE parted ATTACH PARTITION high DEFAULT;
              INSERT INTO parted TABLE t;
              CREATE TABLE parent AS SELECT * FROM t WHERE id % 2 = 0;
              CREATE TABLE child (more text) INHERITS (parent);
              INSERT INTO child SELECT * FROM t WHERE id % 2 = 1;
              CREATE TABLE arrivals (LIKE t) PARTITION BY LIST (g);
              CREATE TABLE first_arrivals PARTITION OF arrivals FOR VALUES IN (0, 1, 2);
              CREATE TABLE other_arrivals PARTITION OF arrivals DEFAULT;
              INSERT INTO arrivals TABLE q;
              CREATE VIEW plain_view AS SELECT * FROM t WHERE id <> 5;
              CREATE VIEW halves AS TABLE low UNION ALL SELECT id, e, g, price FROM high;
              CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM t WHERE id % 5 > 0;
              ALTER TABLE t ENABLE ROW LEVEL SECURITY;
              CREATE POLICY p ON t USING (id % 4 = 0 OR g IN (SELECT g FROM kinds WHERE on_sale));
              CREATE VIEW secured AS TABLE t; ALTER VIEW secured OWNER TO pg_read_all_data;
              CREATE FUNCTION only_if(allowed boolean, value anyelement) RETURNS anyelement
                LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1000 AS $$BEGIN
                  IF allowed THEN RETURN value; END IF;
                  RAISE data_exception USING MESSAGE = 'saw a row that it must not see';
                END$$""")
    for table in [*WRITABLE, "child"]:
        db.run(f"CREATE INDEX ON {table} (id); CREATE INDEX ON {table} (g)")
        db.run(f"CREATE INDEX {table}_l2 ON {table} USING exact (e array_l2_ops, g, id)")
        db.run(f"CREATE INDEX {table}_cosine ON {table} USING exact (g, e array_cosine_ops)")
        create_index(db, "ip", table=table)
        create_index(db, "l1", table=table)
    db.run("""CREATE TABLE documents AS SELECT id, g, price, e, (SELECT array_agg(u.e) FROM t u
                WHERE u.id BETWEEN t.id AND t.id + t.id % 4 AND u.e IS NOT NULL) AS tokens FROM t;
              CREATE INDEX ON documents (id); ANALYZE documents;
              CREATE INDEX documents_maxsim ON documents
                USING exact (tokens array_maxsim_ops, g)""")
    create_typed_table(db, DIMS)
    if has_pgvector(db):
        create_others(db)
    db.run("""ANALYZE t, q, keyed, parted, likes, kinds, arrivals; SET jit = off;
              SET min_parallel_table_scan_size = 0; SET parallel_tuple_cost = 0""")


def create_others(db):
    """Bit strings, and sparse vectors of up to three slots."""
    db.run("""CREATE TABLE others AS SELECT t.*, binary_quantize((e || e[2:])::vector) AS bits,
                (SELECT array_agg(CASE WHEN i % 4 <= id % 4 THEN e[1 + i % 5] ELSE 0 END)
                 FROM generate_series(1, 90) i WHERE e IS NOT NULL)::sparsevec AS sparse FROM t;
              CREATE INDEX ON others (id); ANALYZE others""")
    for metric in OPERATORS:
        db.run(f"CREATE INDEX ON others USING exact (sparse sparsevec_{metric}_ops, g)")
    for metric in ("hamming", "jaccard"):
        db.run(f"CREATE INDEX ON others USING exact (bits bit_{metric}_ops, g)")


DROP_EXACT_INDEXES = """DO $$BEGIN EXECUTE (
    SELECT 'DROP INDEX ' || string_agg(c.oid::regclass::text, ', ') FROM pg_class c
    JOIN pg_am a ON a.oid = relam WHERE amname = 'exact' AND NOT relispartition); END$$"""


@dataclass
class Distance:
    value: str
    direction: str  # that puts near rows first
    threshold: str

    @property
    def order(self):
        return f"{self.value} {self.direction}"


@dataclass
class Case:
    """Run these in order, in one transaction. The `settings` must not change the result."""

    settings: str
    context: str
    setup: str
    explained: str
    statements: list[str]


class Generator:
    """Each method named shape_* returns a statement."""

    def __init__(self, seed, has_others):
        self.has_others = has_others
        self.chance = random.Random(seed)
        self.generic = self.chance.random() < 0.2
        self.parameters = []
        self.fixed_settings = ""
        self.context = ""

    def case(self):
        shapes = [name for name in dir(self) if name.startswith("shape_")]
        sql = getattr(
            self,
            self.pick(
                *shapes,
                *["shape_typed_filter"] * 6,
                *["shape_best_of_each_group"] * 3,
                "shape_query_from_another_table",
                "shape_documents",
                *["shape_other_types"] * 3,
            ),
        )()
        settings = "; ".join(f"SET {name} = '{self.pick(*of)}'" for name, of in SETTINGS.items())
        settings += self.fixed_settings
        if sql.startswith("DECLARE"):
            return Case(settings, self.context, sql, sql, [f"{move} c" for move in CURSOR_MOVES])
        if not self.parameters:
            return Case(settings, self.context, "", sql, [sql])
        types, values = (", ".join(part) for part in zip(*self.parameters, strict=True))
        prepare = f"SET plan_cache_mode = force_generic_plan; PREPARE p ({types}) AS {sql}"
        return Case(
            settings, self.context, prepare, f"EXECUTE p ({values})", [f"EXECUTE p ({values})"]
        )

    def pick(self, *choices):
        return self.chance.choice(choices)

    def constant(self, value, sql_type):
        if not self.generic:
            return f"({value})::{sql_type}"
        self.parameters.append((sql_type, str(value)))
        return f"${len(self.parameters)}"

    def vector(self):
        values = ",".join(str(self.chance.randint(-3, 3)) for _ in range(DIMS))
        if self.chance.random() < 0.3:
            return f"(SELECT e FROM q WHERE id = {self.chance.randint(0, 12)})"
        return self.constant(f"'{{{values}}}'", self.pick("real[]", "float8[]"))

    def distance(self, alias, query=None, limit_form="{}", forms=DISTANCES):
        form, direction, limits = self.pick(*forms)
        value = f"({form.format(e=f'{alias}.e', q=query or self.vector())})"
        for _ in range(self.pick(0, 0, 0, 1, 1, 2)):
            wrapper, falls = self.pick(*WRAPPERS)
            weight = self.pick("{}", "(SELECT {})").format(
                self.constant(self.pick(*WEIGHTS), "float8")
            )
            value = f"({wrapper.format(x=value, w=weight, t=alias)})"
            direction = "DESC" if falls != bool(direction) else ""
        limit = self.pick("{}", "{}", "(SELECT {})").format(
            limit_form.format(self.constant(self.pick(*limits), "float8"))
        )
        comparison = (">" if direction else "<") + self.pick("", "=")
        nulls = self.pick("", "", "NULLS FIRST", "NULLS LAST")
        return Distance(value, f"{direction} {nulls}", f"{value} {comparison} {limit}")

    def filters(self, alias, *more):
        chosen = self.chance.sample(FILTERS, self.pick(0, 0, 1, 1, 2))
        return " AND ".join([*(each.format(t=alias) for each in chosen), *more]) or "true"

    def some_rows(self, *more):
        return f"FROM {self.pick(*TABLES)} a WHERE {self.filters('a', *more)}"

    def join(self):
        return self.pick("JOIN", "LEFT JOIN")

    def limit(self):
        return self.pick(*LIMITS)

    def search(self, correlated=False):
        """Returns the columns (id, d, x). A correlated search refers to the row `o`."""
        query, limit_form, columns, more = None, "{}", COLUMNS, []
        if correlated:
            hashed = self.pick(*HASHED).format(t="s", o="o")
            flag = SAME_FOR_ALL_ROWS.format(o="o")
            query = self.pick(
                *["o.e"] * 5,
                "o.e::float8[]",
                "(o.e[2:] || o.e[1])",
                f"CASE WHEN {flag} THEN o.e ELSE '{{1,1,1,1,1}}' END",
            )
            limit_form = self.pick("{}", "{}", f"{{}} + ({flag})::integer")
            columns = self.pick(COLUMNS, HASHED)
            by_flag = f"s.g = ({flag})::integer"
            more = [self.pick("s.g <> o.g", "s.id < o.id * 9", "true", "true", hashed, by_flag)]
        near = self.distance("s", query, limit_form)
        extra = self.pick(*columns).format(t="s", o="o")
        start = f"SELECT s.id, {near.value} AS d, ({extra})::text AS x FROM {self.pick(*TABLES)} s"
        later_keys = self.pick("s.id", "s.id DESC", "s.g, s.id", "3, s.id", "3 DESC, s.id")
        order = f"ORDER BY 2 {near.direction}, {later_keys} {self.limit()}"
        return self.pick(
            f"{start} WHERE {self.filters('s', *more)} {order}",
            f"{start} WHERE {self.filters('s', *more)} {order}",
            f"{start} WHERE {self.filters('s', *more, near.threshold)} {order}",
            f"{start} WHERE {self.filters('s', *more, near.threshold)}",
        )

    def shape_search(self):
        return self.search()

    def shape_page(self):
        near = self.distance("a")
        past = ("<" if near.direction.startswith("DESC") else ">") + self.pick("", "=")
        last = self.constant(self.pick(-9, 0, 0.3, 0.8, 2, 4, "NULL", "'NaN'"), "float8")
        condition = self.pick(
            f"{near.value} {past} {last}",
            f"({near.value}, a.id) {past} ({last}, 300)",
            f"({near.value} {past[0]} {last} OR {near.value} = {last} AND a.id > 300)",
            f"{near.value} BETWEEN SYMMETRIC {last} AND 1",
        )
        return f"SELECT a.id {self.some_rows(condition)} ORDER BY {near.order}, 1 {self.limit()}"

    def shape_more_rows_read_than_planned(self):
        """The planner cannot see that few rows make an output, so a fallback must start again."""
        self.fixed_settings = f"; SET parallel_setup_cost = {self.pick(1000, 0, 0)}"
        near = self.distance("a")
        return f"""SELECT unnest(CASE WHEN a.id % {self.pick(70, 150)} = 1 THEN ARRAY[a.id] END)
                   FROM t a WHERE {self.filters("a", "a.id % 5 < 4")}
                   ORDER BY {near.order}, a.id LIMIT {self.pick(4, 9)}"""

    def shape_query_from_another_table(self):
        outer = self.pick(
            "(SELECT * FROM keyed WHERE id = 3) o",
            "(SELECT * FROM keyed WHERE id = 12) o",
            "(SELECT * FROM keyed WHERE id = -1) o",
            "(SELECT * FROM q ORDER BY id DESC LIMIT 1) o",
            "(SELECT 1 AS id, 2 AS g, max(e) AS e FROM q) o",
            "(SELECT 1 AS id, 2 AS g, e FROM only_if(true, '{1,2,0,0,1}'::real[]) e) o",
            "c o",
            *OUTER_ROWS,
        )
        near = self.distance("a", self.pick("o.e", "o.e", "(o.e[:2] || o.e[3:])"))
        link = self.pick("true", "true", "a.id <> o.id", "a.g = o.g", near.threshold)
        more = self.pick("", "", "JOIN kinds k ON k.g = a.g", "LEFT JOIN likes l ON l.id = a.id")
        return f"""WITH c AS MATERIALIZED (SELECT * FROM q WHERE id = 4 {self.pick("", "LIMIT 1")})
                   SELECT a.id, o.id, {near.value}
                   FROM {outer}, {self.pick(*TABLES, "t", "t")} a {more}
                   WHERE {self.filters("a", link)} ORDER BY {near.order}, 1, 2 {self.limit()}"""

    def shape_best_of_each_group(self):
        near, group = self.distance("a"), self.pick("a.g", "a.id / 4", "a.price, a.g", "a.id")
        join = self.pick("", "", "", "JOIN kinds k ON k.g = a.g")
        rows = f"FROM {self.pick(*TABLES)} a {join} WHERE {self.filters('a')}"
        best = f"{'max' if near.direction.startswith('DESC') else 'min'}({near.value})"
        having = self.pick("", "", f"HAVING {best} <> 1", "HAVING count(*) > 1")
        grouped = f"SELECT ROW({group})::text AS k, {best} AS d {rows} GROUP BY {group} {having}"
        distinct = f"""SELECT DISTINCT ON ({group}) a.id AS k, {near.value} AS d {rows}
                       ORDER BY {group}, {near.order}, a.id"""
        order = f"ORDER BY d {near.direction}, k {self.limit()}"
        rank = self.pick(
            "row_number() OVER ({}, a.id)", "rank() OVER ({})", "dense_rank() OVER ({})"
        )
        ranked = (
            f"SELECT a.id, {rank.format(f'PARTITION BY {group} ORDER BY {near.order}')} n {rows}"
        )
        last = self.pick("n <= {}", "n < {}", "n = {}", "{} >= n")
        count = self.constant(self.pick(1, 3), "integer")
        return self.pick(
            f"{grouped} {order}",
            f"{grouped} {order}",
            f"SELECT * FROM ({grouped}) s {order}",
            f"SELECT * FROM ({distinct}) s {order}",
            f"SELECT * FROM ({distinct}) s JOIN likes ON likes.id = k {order}",
            grouped,
            distinct,
            f"SELECT * FROM ({ranked}) s WHERE {last.format(count)}",
        )

    def shape_documents(self):
        query = self.pick(
            self.constant("'{{1,0,2,0,-1},{0,3,1,1,0}}'", self.pick("real[]", "float8[]")),
            f"(SELECT tokens FROM documents WHERE id = {self.chance.randint(5, 12)})",
            "o.tokens",
        )
        forms = [("maxsim({q}, a.tokens)", "DESC", [9, 20]), ("-maxsim({q}, a.tokens)", "", [-15])]
        near = self.distance("a", query, forms=forms)
        swapped = f"maxsim(a.tokens, {query}) > 9"
        where = self.filters("a", self.pick("true", "true", near.threshold, swapped))
        search = self.pick(
            f"SELECT a.id FROM documents a WHERE {where} ORDER BY {near.order}, 1 {self.limit()}",
            f"SELECT a.id FROM documents a WHERE {where} AND {near.threshold}",
            f"""SELECT a.id / 9 FROM documents a WHERE {where} GROUP BY 1
                ORDER BY max({near.value}) {near.direction}, 1 {self.limit()}""",
        )
        by_row = f"SELECT o.id, n.* FROM documents o, LATERAL ({search}) n WHERE o.id % 99 = 12"
        return by_row if query == "o.tokens" else search

    def shape_other_types(self):
        if not self.has_others:
            return self.search()
        column = self.pick(*OTHER_DISTANCES)
        stored = f"(SELECT {column} FROM others WHERE id = {self.chance.randint(5, 15)})"
        query = self.pick(stored, stored, f"o.{column}")
        forms = [(f.replace("{e}", f"a.{column}"), *rest) for f, *rest in OTHER_DISTANCES[column]]
        near = self.distance("a", query, forms=forms)
        where = self.filters(
            "a", self.pick("true", "true", near.threshold, f"NOT {near.threshold}")
        )
        best = f"{'max' if near.direction.startswith('DESC') else 'min'}({near.value})"
        top = f"SELECT a.id FROM others a WHERE {where} ORDER BY {near.order}, 1 {self.limit()}"
        search = self.pick(
            top,
            top,
            f"SELECT a.id FROM others a WHERE {where} AND {near.threshold}",
            f"""SELECT a.id / 9 FROM others a WHERE {where} GROUP BY 1
                ORDER BY {best} {near.direction}, 1 {self.limit()}""",
            f"SELECT a.g, {best} FROM others a WHERE {where} GROUP BY 1",
        )
        by_row = f"SELECT o.id, n.* FROM others o, LATERAL ({search}) n WHERE o.id % 99 = 12"
        return search if query == stored else by_row

    def shape_union_with_filters(self):
        near = self.distance("a")
        parts = [f"SELECT a.*, {n} AS part {self.some_rows()} AND a.id <> {n}" for n in (1, 2)]
        both = " UNION ALL ".join(part.replace("a.*", "a.id, a.g, a.price, a.e") for part in parts)
        scores = " UNION ALL ".join(
            part.replace("a.*", f"a.id, {near.value} AS d") for part in parts
        )
        return self.pick(
            f"SELECT id, part FROM ({both}) a ORDER BY {near.order}, 1, 2 {self.limit()}",
            f"{scores} ORDER BY d {near.direction}, id, part {self.limit()}",
        )

    def shape_typed_filter(self):
        operator = OPERATORS[self.pick(*INDEXES)]
        conditions = TypedConditions(self, operator)
        self.context = f"SET TimeZone = '{self.pick(*ZONES)}'"
        if self.chance.random() < 0.15:
            self.context += f"; {conditions.update()}"
        where = " AND ".join(conditions.condition() for _ in range(self.pick(1, 1, 2)))
        query = self.pick(self.vector(), self.vector(), "o.e")
        if query == "o.e":
            where += self.pick("", " AND owner < o.id * 9", " AND i2 = o.g", " AND id > o.id")
        search = f"""SELECT id, e {operator} {query} FROM typed WHERE {where}
                     ORDER BY 2, 1 {self.pick("LIMIT 1", "LIMIT 7", "LIMIT 7", "LIMIT 90")}"""
        return f"SELECT o.id, n.* FROM q o, LATERAL ({search}) n" if query == "o.e" else search

    def shape_set_operation(self):
        operation = self.pick("UNION ALL", "UNION", "INTERSECT", "EXCEPT")
        both = f"({self.search()}) {operation} ({self.search()})"
        return f"SELECT id, d + 0, x FROM ({both}) u"

    def shape_common_table_expression(self):
        return f"WITH c AS MATERIALIZED ({self.search()}) SELECT * FROM c, c d WHERE c.id = d.id"

    def shape_lateral(self):
        condition = self.pick("true", "true", "n.id > o.id")
        return f"""SELECT o.id, n.* FROM {self.pick(*OUTER_ROWS)}
                   {self.join()} LATERAL ({self.search(True)}) n ON {condition}"""

    def shape_correlated_subquery(self):
        outer, search = self.pick(*OUTER_ROWS), self.search(True)
        return self.pick(
            f"SELECT o.id, ARRAY(SELECT (id, x)::text FROM ({search}) n ORDER BY 1) FROM {outer}",
            f"SELECT o.id, (SELECT min(id) FROM ({search}) n) FROM {outer}",
            f"SELECT o.id FROM {outer} WHERE o.g IN (SELECT id % 9 FROM ({search}) n)",
        )

    def shape_subquery_in_limit(self):
        return f"""SELECT o.id, ARRAY(SELECT a.id {self.some_rows()}
                     ORDER BY {self.distance("a", "o.e").order}, 1
                     LIMIT (SELECT 1 + count(*) % 5 FROM likes WHERE id < o.id))
                   FROM {self.pick(*OUTER_ROWS)}"""

    def shape_threshold_join(self):
        outer, table = self.pick(*OUTER_ROWS), self.pick(*TABLES)
        near, where = self.distance("a", "o.e"), self.filters("a")
        exists = self.pick("EXISTS", "NOT EXISTS")
        return self.pick(
            f"""SELECT o.id, a.id, {near.value} FROM {outer}
                {self.join()} {table} a ON {near.threshold} AND {where}""",
            f"SELECT o.id FROM {outer} WHERE {exists} (SELECT {self.some_rows(near.threshold)})",
            f"SELECT o.id, a.id FROM {outer} JOIN {table} a ON a.g = o.g AND {near.threshold}",
        )

    def shape_ordered_join(self):
        table, near = self.pick(*TABLES), self.distance("a")
        join = self.pick("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
        return self.pick(
            f"""SELECT a.id, q.id FROM {table} a {join} q ON q.id = a.g
                ORDER BY {near.order}, 1, 2 {self.limit()}""",
            f"SELECT a.id, b.id FROM {table} a JOIN parted b USING (id) WHERE {near.threshold}",
            f"SELECT a.id, q.id FROM {table} a JOIN q ON {near.value} = q.id",
        )

    def shape_aggregate(self):
        near, rows = self.distance("a"), self.some_rows()
        order = f"ORDER BY 1 {near.direction} {self.limit()}"
        return self.pick(
            f"SELECT {self.pick('min', 'max')}({near.value}) {rows}",
            f"SELECT {near.value} {rows} {order}",
            f"SELECT {near.value}, count(*) {rows} GROUP BY 1 {order}",
            f"SELECT DISTINCT {near.value} {rows} {order}",
            f"SELECT a.g, count(*) {rows} AND {near.threshold} GROUP BY ROLLUP (a.g)",
        )

    def shape_window(self):
        order, rows = f"ORDER BY {self.distance('a').order}", self.some_rows()
        return self.pick(
            f"SELECT a.id, rank() OVER ({order}) {rows} {order}, a.id {self.limit()}",
            f"""SELECT * FROM (SELECT a.id, row_number() OVER ({order}, a.id) AS n {rows}) w
                WHERE n < 9""",
            f"SELECT a.id, row_number() OVER ({order}, a.id) AS n {rows} ORDER BY n {self.limit()}",
            f"SELECT a.id, dense_rank() OVER ({order}) AS n {rows} ORDER BY n, 1 {self.limit()}",
            f"SELECT a.id, generate_series(1, 2) {rows} {order}, a.id LIMIT 8",
        )

    def shape_recursion(self):
        return f"""WITH RECURSIVE walk (step, id, e) AS (SELECT 0, id, e FROM q WHERE id < 4
                     UNION ALL SELECT step + 1, n.id, n.e FROM walk o, LATERAL (
                       SELECT a.id, a.e {self.some_rows("a.id > o.id")}
                       ORDER BY {self.distance("a", "o.e").order}, 1 LIMIT 1) n WHERE step < 3)
                   TABLE walk"""

    def shape_cursor(self):
        self.generic = False
        return f"""DECLARE c SCROLL CURSOR FOR
                   SELECT id {self.some_rows()} ORDER BY {self.distance("a").order}, id"""

    def shape_write(self):
        table, near, where = self.pick(*WRITABLE), self.distance("a"), self.filters("a")
        assignment = self.pick("g = -g", f"(g, price) = (SELECT a.g + 1, {near.value}::text)")
        return self.pick(
            f"""SELECT a.id, a.ctid, a.tableoid FROM {table} a WHERE {where}
                ORDER BY {near.order}, 1 LIMIT 5 FOR SHARE""",
            f"""UPDATE {table} a SET {assignment} WHERE {where} AND {near.threshold}
                RETURNING a.id, a.g, {near.value}""",
            f"INSERT INTO likes SELECT id, 0 FROM ({self.search()}) n RETURNING id",
        )

    def shape_write_with_join(self):
        table, near = self.pick(*WRITABLE), self.distance("a", "o.e").threshold
        outer, small = self.pick(*OUTER_ROWS), self.pick("q", "arrivals", "arrivals")
        return self.pick(
            f"DELETE FROM {table} a USING {outer} WHERE {near} RETURNING a.id",
            f"UPDATE {small} o SET g = o.g + 1 FROM {table} a WHERE {near} RETURNING o.id, o.g",
            f"DELETE FROM {small} o WHERE EXISTS (SELECT {self.some_rows(near)}) RETURNING o.id",
        )

    def shape_merge(self):
        self.generic = False
        table, near = self.pick(*WRITABLE), self.distance("a", "o.e").threshold
        return self.pick(
            f"""MERGE INTO {table} a USING (SELECT * FROM q WHERE id = {self.pick(1, 2, 12)}) o
                ON {near} WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (-1);
                SELECT count(*), sum(id) FROM {table}""",
            f"""MERGE INTO arrivals o USING {table} a ON {near} AND a.id / 20 = o.id
                  AND a.id % 20 = 3 WHEN MATCHED THEN UPDATE SET price = a.id;
                SELECT id, price FROM arrivals""",
        )

    def shape_error_on_rows_that_a_join_drops(self):
        join = self.pick(
            "JOIN kinds USING (g) WHERE on_sale",
            "WHERE g IN (SELECT g FROM kinds WHERE on_sale)",
            "WHERE NOT EXISTS (SELECT FROM kinds k WHERE k.g = coalesce(a.g, 9) AND NOT on_sale)",
        )
        overflowing = f"(a.e <#> {self.vector()}) * 1e290"
        return self.pick(
            f"""SELECT a.id FROM {self.pick(*TABLES)} a {join}
                ORDER BY {self.distance("a").order}, price::integer, a.id {self.limit()}""",
            f"SELECT a.id FROM t a {join} ORDER BY {overflowing}, a.id {self.limit()}",
            f"SELECT a.id FROM t a {join} AND a.id = 9 ORDER BY a.e <-> '{{1,2}}' LIMIT 3",
        )

    def shape_error_on_rows_that_a_filter_drops(self):
        near, table = self.distance("a"), self.pick(*TABLES)
        by_row = self.distance("a", "only_if(o.g >= 0, o.e)")
        limited = self.distance("a", "o.e", "only_if(o.g >= 0, {})")
        return self.pick(
            f"SELECT a.id {self.some_rows(near.threshold, f'only_if({near.threshold}, true)')}",
            f"""SELECT a.id {self.some_rows("a.g < 3")}
                ORDER BY {near.order}, price::integer, a.id {self.limit()}""",
            f"""SELECT o.id, n.id FROM q o, LATERAL (SELECT a.id FROM {table} a WHERE a.g = o.g
                ORDER BY {by_row.order}, 1 LIMIT 2) n""",
            f"SELECT o.id, a.id FROM q o JOIN {table} a ON a.g = o.g AND {limited.threshold}",
        )

    def shape_error_on_rows_past_the_limit(self):
        self.fixed_settings = "; SET max_parallel_workers_per_gather = 0"  # workers read ahead too
        return f"""SELECT o.id, n.id FROM (SELECT * FROM q WHERE only_if(id < 9, true)) o,
                   LATERAL (SELECT a.id FROM {self.pick(*TABLES)} a
                     ORDER BY {self.distance("a", "o.e").order}, 1 LIMIT 2) n LIMIT 6"""
