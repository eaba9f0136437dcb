"""The grammar of expressions.

A production is SQL with holes. The hole {name} is filled by the method of Scope with that name,
afresh each time, and {name:type} passes it a type.
"""

import re
from dataclasses import dataclass, replace

from generator.draft import Draft
from generator.schema import DIMS

HOLE = re.compile(r"\{([a-z_]+)(?::([\w\[\]]+))?\}")
WHOLE = [0, 1, 2, 2, 3, 7, -1, "NULL"]
FRACTIONS = [*WHOLE, 2, 0.5, 0.5, 0.1, 0.1234567, "'NaN'", "'Infinity'", "'-Infinity'"]
NUMBERS = {
    "float8": [*FRACTIONS, "'-0'"],
    "real": FRACTIONS,
    "numeric": FRACTIONS,
    "integer": WHOLE,
    "bigint": WHOLE,
}
CLAMPED = "least(greatest({x}, -99), 99)"
RISES, FALLS = False, True

# (a function of the score {x}, which way it mostly goes, its type unless that is x's). {w} is a
# number of x's type that all rows share.
FUNCTIONS = [
    ("{x}::real", RISES, "real"),
    ("{x}::float8", RISES, "float8"),
    ("{x}::numeric", RISES, "numeric"),
    ("round({x}::numeric, {places})", RISES, "numeric"),
    ("trunc({x}::numeric / 3, {places})", RISES, "numeric"),
    ("round({x}::real::numeric, 6)", RISES, "numeric"),
    (f"{CLAMPED}::numeric(9, 2)", RISES, "numeric"),
    (f"({CLAMPED} * 3)::integer", RISES, "integer"),
    (f"{CLAMPED}::smallint / 2", RISES, "integer"),
    (f"{CLAMPED}::bigint - 3", RISES, "bigint"),
    *((f"{name}({{x}} * 2)", RISES, None) for name in ("floor", "ceil", "round", "trunc", "sign")),
    *((f"{name}({{x}})", RISES, "float8") for name in ("cbrt", "atan", "tanh")),
    ("-{x}", FALLS, None),
    ("@ {x}", RISES, None),
    ("1 / (40 + {x})", FALLS, None),
    ("1 / (0.7 + {x})", FALLS, None),
    ("1 / nullif({x}, 0)", FALLS, None),
    (f"exp(-{CLAMPED}::float8)", FALLS, "float8"),
    ("ln(greatest({x}::float8 + 40, 1))", RISES, "float8"),
    ("CASE WHEN {x} > 0 THEN log({x}::float8) END", RISES, "float8"),
    ("sqrt(abs({x}::float8))", RISES, "float8"),
    ("{x} ^ 2", RISES, "float8"),
    ("power({x}, 3)", RISES, "float8"),
    (f"2 ^ {CLAMPED}::float8", RISES, "float8"),
    ("acos(tanh({x}))", FALLS, "float8"),
    *[("coalesce({x}, {w})", RISES, None)] * 2,
    ("coalesce({w}, {x})", RISES, None),
    ("nullif({x}, {w})", RISES, None),
    ("greatest({x}, {w})", RISES, None),
    ("least({w}, {x}, NULL)", RISES, None),
    ("CASE WHEN {x} < 1 THEN {x} / 2 WHEN {x} > 3 THEN NULL ELSE {x} + 1 END", RISES, None),
    ("CASE {fixed:integer} WHEN 1 THEN -{x} ELSE {x} END", RISES, None),
    ("CASE WHEN {flag} THEN {x} ELSE {w} END", RISES, None),
    ("CASE WHEN {flag} THEN {w} ELSE {x} END", RISES, None),
    *[("{x} * {w}", RISES, None)] * 2,
    ("{x} + {w}", RISES, None),
    ("{x} + {fixed}", RISES, "float8"),
    ("{x} / nullif({w}, 0)", RISES, None),
    *[("{w} - {x}", FALLS, None)] * 2,
]
# These read more of the row, or hold another distance.
BLENDS = [
    "0.8 * {x} + 0.2 * {of_row}",
    "{x} * (1 + {a}.id % 3)",
    "{x} - {of_row}",
    "round({x}::numeric + {a}.id / 200.0, 1)",
    "coalesce({x}, {of_row})",
    "CASE WHEN {a}.g < 3 THEN {x} - {a}.price::integer ELSE {x} END",
    "CASE WHEN {filter} THEN {x} ELSE {x} + 1 END",
    "CASE WHEN {condition} THEN {x} ELSE {score} END",
    "CASE WHEN {condition} THEN {w} ELSE {x} END",
    "CASE WHEN {condition} THEN {x} END",
    "{x} + ({condition})::integer",
    "{x} + {score}",
    "{x} - {score} / 4",
    "{x} * {of_row}",
    "least({x}, {score})",
    "greatest({score}, {x})",
    "coalesce({x}, {score})",
    "{x} + ({a}.e <=> '{1,0,2,0,-1}')",
    "least({x}, {a}.e <-> '{1,1,0,0,2}')",
    "CASE WHEN {never} THEN {failing_distance} ELSE {x} END",
    "CASE WHEN NOT {never} THEN {x} ELSE {failing_distance} END",
    "CASE WHEN {never} THEN {failing:float8} ELSE {x} END",
    "CASE WHEN {never} THEN {failing_distance} END",
    "coalesce({x}, {fixed_one}, {failing_distance})",
]
OF_ROW = [
    "{a}.g",
    "coalesce({a}.g, 0)::real / 9",
    "{a}.id / 200.0",
    "{a}.id % 2",
    "CASE WHEN {a}.g < 3 THEN {a}.price::integer ELSE 1 END",
    "{a}.e[2]",
    "exp(-{a}.id / 8e2)",
    "power(0.5, round({a}.id::numeric / 70, 1)) * ln({a}.g + 1.5)",
    "{a}.id * 1e400 / 3e402",
]
# Conditions on the threshold {x}.
LOGIC = [
    "{x} AND {condition}",
    "{condition} AND {x}",
    "{x} OR {condition}",
    "{x} OR {flag}",
    "{flag} OR {x}",
    "{filter} OR {x}",
    "{x} AND {flag}",
    "NOT {x}",
    "NOT (NOT {x} OR {flag})",
    "{x} IS {truth}",
    "{x} IS NOT {truth}",
    "{x} IS {maybe_not} NULL",
    "{x} IS {maybe_not} DISTINCT FROM {flag}",
    "{x} = {flag}",
    "{x} >= {flag}",
    "{x} <> {condition}",
    *["coalesce({x}, {flag})"] * 3,
    "coalesce({x}, true)",
    "coalesce({flag}, {x})",
    "coalesce({x}, {condition})",
    "nullif({x}, {flag})",
    "greatest({x}, {flag})",
    "least({x}, {flag})",
    "CASE WHEN {x} THEN {flag} ELSE {flag} END",
    "CASE WHEN {x} THEN true WHEN {condition} THEN NULL ELSE {flag} END",
    "CASE WHEN {flag} THEN {x} ELSE {condition} END",
    "CASE {x} WHEN false THEN false ELSE true END",
    "CASE WHEN {x} THEN 1 ELSE {fixed:integer} END > 0",
    "{x}::integer > 0",
    "CASE WHEN {never} THEN {failing_distance} < 1 ELSE {x} END",
    "{x} OR ({never} AND {failing_distance} < 1)",
    "CASE WHEN {x} THEN only_if({x}, true) END",
]
# The score {x} against its limit {y}. {near} keeps the nearer rows, and {far} the others.
COMPARISONS = [
    *["{x} {near} {y}"] * 12,
    *["{y} {far} {x}"] * 2,
    "({x}, {a}.id) {near} ({y}, {key})",
    "({a}.g, {x}) {near} (3, {y})",
    "{x} = {y}",
    "{x} <> {y}",
    "{x} IN ({y}, {w})",
    "{x} {near} ANY (ARRAY[{y}, {w}])",
    "{x} IS NOT DISTINCT FROM {y}",
    "{x} BETWEEN SYMMETRIC {y} AND {w}",
    "{x} {near} {y} + {of_row}",
    "{x} {near} {score}",
]
PAGES = [
    "{x} {far} {y}",
    *["({x}, {a}.id) {far} ({y}, {key})"] * 2,
    "({y}, {key}) {near} ({x}, {a}.id)",
    "{x} {far} {y} OR {x} = {y} AND {a}.id > {key}",
    "{x} BETWEEN SYMMETRIC {y} AND 1",
]
FILTERS = [
    "{a}.g = 3",
    *["{a}.g = {fixed:integer}"] * 3,
    "{a}.g {comparison} {fixed:integer}",
    "{a}.g {comparison} {fixed}",
    "{a}.g = ANY (ARRAY[{fixed:integer}, {fixed:integer}])",
    "{a}.g IS DISTINCT FROM {fixed:integer}",
    "({a}.g, {a}.id) > ({fixed:integer}, 40)",
    "{a}.g < 7",
    "{a}.g IS {maybe_not} NULL",
    "{a}.id % 97 = 0",
    "{a}.id < 40",
    "{a}.id <> 9",
    "{a}.id < (SELECT 9)",
    "{a}.id IN (5, 60, 700)",
    "{a}.id < 20 OR {a}.g = 1",
    "{a}.e IS NOT NULL",
    "{a}.g / 7::float8 {comparison} '0.42857142857142855'",
    "{a}.e[1] > 0",
    "{flag}",
    "(SELECT true)",
    "{a}.g IN (SELECT id FROM q WHERE g < 2)",
    "{a}.g NOT IN (SELECT id FROM q WHERE id < 5)",
    "NOT EXISTS (SELECT FROM q z WHERE z.id = {a}.g AND z.g = 1)",
    "{a}.id < 99 AND {a}.g > (SELECT max(z.g) FROM kinds z WHERE z.id < {a}.id % 7)",
    "{a}.g < 3 AND {a}.price::integer > 1",
    "{a}.e <+> '{0,0,0,0,0}' < 6",
    "{a}.id % 3 > 0 AND random() < 2",
    "{a}.g = CASE WHEN {never} THEN {failing:integer} ELSE 2 END",
    "{filter} OR {filter}",
    "({filter}) IS NOT {truth}",
]
# Each holds a hashed subquery whose result changes with the outer row.
HASHED = [
    "{a}.id IN (SELECT id FROM likes WHERE g = {o}.g)",
    "{a}.g NOT IN (SELECT g FROM likes WHERE id = {o}.id)",
    "{a}.id % 2 = 0 AND {a}.id IN (SELECT id FROM likes WHERE g = {o}.g)",
    "{a}.id % 3 = 0 OR EXISTS (SELECT FROM likes l WHERE l.id = {a}.id AND l.g = {o}.g % 5)",
]
LINKS = ["{a}.g <> {o}.g", "{a}.g = {o}.g", "{a}.id < {o}.id * 9", "{a}.id <> {o}.id"]
OUTER_FLAGS = ["1 IN (SELECT g % 2 FROM likes WHERE id = {o}.id)", "{o}.g < 5"]
OUTPUTS = ["{a}.g", "{a}.e", "{a}", "coalesce({a}.g, 0) + 1", "7", "{a}.e <+> '{1,1,1,1,1}'"]
LIMITS = ["LIMIT 1", *["LIMIT 7"] * 4, "LIMIT 5 OFFSET 30", "LIMIT (SELECT 12)", "LIMIT 400"]
LIMITS += ["LIMIT {count}", "LIMIT 3 OFFSET {count}", "FETCH FIRST 3 ROWS WITH TIES"]
FAILING = ["only_if(false, {x})", "(SELECT only_if(false, {x}))", "(SELECT {x} FROM kinds)"]


@dataclass
class Score:
    """`typical` is SQL for a value that it has on a near row."""

    sql: str
    type: str
    near_is_large: bool
    typical: str

    def __str__(self):
        return self.sql


@dataclass
class Scope:
    """Makes expressions on the row `a`, which may refer to the outer row `o` if there is one.

    With `reads_settings`, values may come from app.tenant and app.vector, which differ for each
    outer row.
    """

    draft: Draft
    a: str = "a"
    o: str = ""
    depth: int = 3
    reads_settings: bool = False

    def __post_init__(self):
        self.pick, self.chance, self.space = self.draft.pick, self.draft.chance, self.draft.space

    def expand(self, *productions, **holes):
        """One of the productions. A value in `holes` may be a function that makes it."""

        def filling(hole):
            name, sql_type = hole.groups()
            value = holes[name] if name in holes else getattr(self, name)
            return str((value(sql_type) if sql_type else value()) if callable(value) else value)

        return HOLE.sub(filling, self.pick(*productions))

    def deeper(self):
        return replace(self, depth=self.depth - 1)

    def goes_deeper(self, probability):
        return self.depth > 0 and self.chance(probability)

    # Values that all rows of a scan share

    def shared(self, literal, sql_type):
        form = self.pick(*["{}"] * 7, "(SELECT {})", "(SELECT {})", "only_if(true, {})")
        return form.format(self.draft.constant(literal, sql_type))

    def fixed(self, sql_type=None):
        sql_type = sql_type or self.pick(*NUMBERS)
        if self.chance(0.7 if self.reads_settings else 0.04):
            return f"current_setting('app.tenant')::{sql_type}"
        if self.chance(0.04):
            return f"current_setting('app.unset', true)::{sql_type}"
        if self.o and self.chance(0.2):
            return self.expand("{o}.g", "({o}.id % 3)", "{flag}::integer") + f"::{sql_type}"
        return self.shared(self.pick(*NUMBERS[sql_type]), sql_type)

    def fixed_one(self):
        return self.shared(1, "float8")

    def flag(self):
        if self.o and self.chance(0.3):
            return f"({self.expand(*OUTER_FLAGS)})"
        if self.chance(0.15):
            return self.expand("({fixed} {comparison} 1)")
        return self.shared(self.pick("true", "true", "false", "NULL"), "boolean")

    def never(self):
        """False, though the planner may not know."""
        return self.pick(self.shared("false", "boolean"), "(SELECT false)", f"({self.a}.id < -5)")

    def failing(self, sql_type):
        return self.expand(*FAILING, x=f"NULL::{sql_type}")

    def places(self):
        return self.shared(self.pick(0, 1, 1, 2, 4, -1, "NULL"), "integer")

    def count(self):
        return self.draft.constant(self.pick(0, 1, 2, 9, 9, 70, "NULL"), "bigint")

    def key(self):
        return self.draft.constant(self.pick(30, 300, 300, "NULL"), "integer")

    def comparison(self):
        return self.pick("=", "<>", "<", "<=", ">", ">=")

    def truth(self):
        return self.pick("TRUE", "FALSE", "UNKNOWN")

    def maybe_not(self):
        return self.pick("", "NOT")

    # Query vectors

    def vector(self):
        """A constant. It may be zero, tiny, or so large that a distance from row 9 overflows."""
        numbers, sql_type = (
            [self.pick(*range(-3, 4)) for _ in range(DIMS)],
            self.pick(*self.space.types),
        )
        if self.chance(0.02):
            return self.draft.constant("NULL", sql_type)
        if self.chance(0.1):
            numbers[0] = self.pick(0.5, 1e-20, 1e20, *[1e290, -1e290] * (sql_type != "real[]"))
        if self.chance(0.02):
            numbers = [0] * DIMS
        return self.draft.constant(self.space.literal(numbers), sql_type)

    def query(self):
        column = self.space.column
        if self.reads_settings and self.chance(0.3):
            return f"nullif(current_setting('app.vector', true), '')::{self.space.types[0]}"
        if self.o and self.chance(0.9):
            own = f"{self.o}.{column}"
            changed = ["{x}::float8[]", "({x}[2:] || nullif({x}[:1], '{}'))"] * (column == "e")
            return self.expand(
                *[own] * 8, *changed, "CASE WHEN {flag} THEN {x} ELSE {vector} END", x=own
            )
        stored = f"(SELECT {column} FROM q WHERE id = {self.pick(*range(-1, 20))})"
        return self.expand(
            *["{vector}"] * 7,
            stored,
            stored,
            "coalesce({x}, {vector})",
            "only_if(true, {x})",
            x=stored,
        )

    # Scores

    def distance(self, query=None):
        form, near_is_large, values = self.pick(*self.space.forms)
        sql = self.expand(form, x=f"{self.a}.{self.space.column}", y=query or self.query)
        return Score(f"({sql})", "float8", near_is_large, f"({self.pick(*values)})::float8")

    def failing_distance(self):
        sql_type = self.space.types[0]
        if self.space.misfits and self.chance(0.5):
            return self.distance(self.draft.constant(self.pick(*self.space.misfits), sql_type))
        return self.distance(self.failing(sql_type))

    def of_row(self):
        return f"({self.expand(*OF_ROW)})"

    def score(self, distance=None):
        """An expression on this distance, or on a new one."""
        if not self.goes_deeper(0.5):
            return distance or self.distance()
        inner = self.deeper()
        x = inner.score(distance)
        if self.chance(0.3):
            sql = inner.expand(*BLENDS, x=x, w=lambda: inner.fixed(x.type))
            return replace(x, sql=f"({sql})")
        form, falls, sql_type = self.pick(*FUNCTIONS)
        form = inner.expand(f"({form})", x="{x}", w=lambda: inner.fixed(x.type))
        sql, typical = (form.replace("{x}", each) for each in (x.sql, x.typical))
        return Score(sql, sql_type or x.type, x.near_is_large != falls, typical)

    def direction(self, score):
        is_descending = score.near_is_large != self.chance(0.02)
        return ("DESC" if is_descending else "") + self.pick("", "", " NULLS FIRST", " NULLS LAST")

    def order(self, score=None):
        score = score or self.score()
        return f"{score} {self.direction(score)}"

    # Conditions

    def compared(self, score, productions):
        near, far = (">", "<") if score.near_is_large else ("<", ">")
        limit = self.expand(*[score.typical] * 5, "{fixed}", "{x} + {fixed}", x=score.typical)
        if not self.reads_settings and self.chance(0.2):
            limit = f"(SELECT {limit})"
        equal, w = self.pick("", "="), lambda: self.fixed(score.type)
        sql = self.expand(*productions, x=score, y=limit, w=w, near=near + equal, far=far + equal)
        return f"({sql})"

    def threshold(self, score=None):
        return self.compared(score or self.deeper().score(), COMPARISONS)

    def page(self, score):
        return self.compared(score, PAGES)

    def condition(self, score=None, productions=COMPARISONS):
        """A three-valued condition on this score, or on a new one."""
        if not self.goes_deeper(0.45):
            return self.compared(score or self.deeper().score(), productions)
        inner = self.deeper()
        return f"({inner.expand(*LOGIC, x=inner.condition(score, productions))})"

    def filter(self):
        """A condition with no indexed distance."""
        if self.o and self.chance(0.4):
            return f"({self.expand(*LINKS, *HASHED)})"
        return f"({self.expand(*FILTERS)})"

    def filters(self):
        return self.expand("true", "true", "{filter}", "{filter}", "{filter} AND {filter}")

    # Other parts of a query

    def table(self):
        return self.pick(*self.space.tables)

    def rows(self):
        return self.expand("FROM {table} {a} WHERE {filters}")

    def output(self):
        return f"({self.expand(*(HASHED if self.o and self.chance(0.3) else OUTPUTS))})::text"

    def limit(self):
        return self.expand(*LIMITS)
