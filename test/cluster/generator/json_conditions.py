"""The table "papers", whose filter columns are JSON and strings, and conditions on it.

Documents and conditions draw on the same few keys and values, many of which are equal without being
alike.
"""

import json
import random

from harness.database import literal

KEYS = ["a", "a", "b", "t", "0"]
STRINGS = ["x", "x", "y", "X", "", "a", "7", "7.0", " 7", "0_7", "true", "null", '["x"]', "{", "é"]
NUMBERS = ["7", "7.0", "70e-1", "0", "-0.0", "1e400"]
SCALARS = [*map(json.dumps, STRINGS), *NUMBERS, "true", "false", "null", '"\\u0078"']
WORDS = ["ab", "AB", "ab ", "a", "é", "É"]
INDEXES = {
    "<->": "e array_l2_ops, doc, raw",
    "<=>": """e array_cosine_ops, (doc->>'a'), (doc#>>'{b,a}'), (raw->>'a'), (doc->'t'),
              (raw#>>'{b,a}')""",
    "<#>": "e array_ip_ops, code, label, mail, doc, (doc->>'b'), id, g",
}


def value(chance, depth, objects=0.25):
    """As JSON text, in which a key may repeat."""
    draw, count = chance.random(), chance.choice([0, 1, 1, 2, 3])
    if depth > 0 and draw < objects:
        pairs = (f'"{chance.choice(KEYS)}": {value(chance, depth - 1)}' for _ in range(count))
        return f"{{{', '.join(pairs)}}}"
    if depth > 0 and draw > 0.85:
        return f"[{', '.join(value(chance, depth - 1) for _ in range(count))}]"
    return chance.choice(SCALARS)


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"


def create_papers(db):
    chance = random.Random(0)
    documents = [value(chance, 3, objects=0.85) for _ in range(599)]
    words = f"(ARRAY{WORDS})[1 + id % 7]"
    texts = ", ".join(map(_quoted, documents))
    db.run(f"""CREATE EXTENSION citext;
               CREATE TABLE papers AS SELECT id, e, g, raw::jsonb AS doc, raw::json,
                   {words}::char(3) AS code, {words}::name AS label, {words}::citext AS mail
                 FROM t, LATERAL (SELECT (ARRAY[{texts}])[id]) d (raw)""")
    for columns in INDEXES.values():
        db.run(f"CREATE INDEX ON papers USING exact ({columns})")


class JsonConditions:
    def __init__(self, draft):
        self.draft, self.pick, self.chance = draft, draft.pick, draft.random

    def given(self, text, sql_type):
        sql = "NULL" if self.draft.chance(0.02) else "E" + _quoted(text.replace("\\", "\\\\"))
        form = self.pick(*["{}"] * 6, f"(SELECT {{}})::{sql_type}", "only_if(true, {})")
        return form.format(self.draft.constant(sql, sql_type))

    def text(self):
        return self.given(self.pick(*STRINGS, "[]", "{}", '{"a": "x"}'), "text")

    def texts(self, choices):
        some = self.chance.choices(choices, k=self.pick(0, 1, 2, 2, 9))
        return self.given(
            "{" + ",".join(json.dumps(x, ensure_ascii=False) for x in some) + "}", "text[]"
        )

    def jsonb(self, depth):
        return self.given(value(self.chance, depth, objects=0.6), "jsonb")

    def part(self, as_text, start=None):
        """A value at some depth of a document."""
        start = start or self.pick("doc", "doc", "raw::jsonb", *["raw", "doc::json"] * as_text)
        keys = self.chance.choices(KEYS, k=self.pick(*[0] * (not as_text), 1, 1, 1, 2))
        arrow, kind = ">" * as_text, "json" if start in ("raw", "doc::json") else "jsonb"
        steps = [self.pick(*[self.given(key, "text")] * 9, "0", "-1") for key in keys]
        path = self.given("{" + ",".join(keys) + "}", "text[]")
        if not keys:
            return start
        by_steps = f"({' -> '.join([start, *steps[:-1]])} ->{arrow} {steps[-1]})"
        subscripted = f"({start}){''.join(f'[{step}]' for step in steps)}"
        return self.pick(
            by_steps,
            by_steps,
            f"({start} #>{arrow} {path})",
            f"{kind}_extract_path{'_text' * as_text}({start}, VARIADIC {path})",
            *[f"({subscripted} #>> '{{}}')" if as_text else subscripted] * (kind == "jsonb"),
        )

    def path(self, start):
        steps = [f'."{key}"' for key in KEYS] * 3 + ["[*]", "[0]", "[last]", ".*", ".size()"]
        return start + "".join(self.chance.choices(steps, k=self.pick(0, 1, 1, 1, 2)))

    def predicate(self, start, depth=2):
        if depth > 0 and self.draft.chance(0.4):
            a, b = (self.predicate(start, depth - 1) for _ in range(2))
            inside = f"exists({self.path(start)} ? ({self.predicate('@', depth - 1)}))"
            return self.pick(
                f"({a} && {b})", f"({a} || {b})", f"!({a})", f"(({a}) is unknown)", inside
            )
        sides = [self.path(self.pick(start, start, "$")), self.pick(*SCALARS, *["$v"] * 6)]
        return f" {self.pick(*['=='] * 8, '!=', '<')} ".join(self.chance.sample(sides, 2))

    def by_path(self):
        mode, part = self.pick("", "", "strict "), self.part(False)
        filtered = f"{self.path('$')} ? ({self.predicate('@')}){self.pick('', '', '.a')}"
        text = mode + self.pick(self.predicate("$"), filtered)
        is_match = (text == mode + filtered) == self.draft.chance(0.05)
        path = self.given(text, "jsonpath")
        if "$v" not in text and self.draft.chance(0.6):
            return f"{part} {'@@' if is_match else '@?'} {path}"
        variables = self.given(f'{{"v": {value(self.chance, 1, objects=0.03)}}}', "jsonb")
        return f"jsonb_path_{'match' if is_match else 'exists'}({part}, {path}, {variables}, true)"

    def as_number(self):
        """A cast fails on any other text, so a guard comes first."""
        key = self.pick("doc->>'a'", "raw->>'a'", "doc->>'b'")
        sql_type, spellings = self.pick(("integer", ["7", " 7"]), ("numeric", STRINGS[6:9]))
        seven = self.given(self.pick("7", "0"), self.pick("integer", "numeric", "float8"))
        guard = f"array_position(ARRAY{[*spellings, '0']}, {key}) > 0"
        return f"({guard} AND ({key})::{sql_type} = {seven} OR id < 0)"

    def on_string(self):
        column, sql_type = self.pick(("code", "bpchar"), ("label", "name"), ("mail", "citext"))
        other = self.pick(sql_type, sql_type, "text")
        column += self.pick("", "", "", " COLLATE loose", "::text")
        listed = literal(self.chance.sample(WORDS[:2], 1))
        return self.pick(
            f"{column} = {self.given(self.pick(*WORDS), other)}",
            f"{column} = ANY ({self.given(listed, other + '[]')})",
        )

    def condition(self, depth=2):
        if depth > 0 and self.draft.chance(0.3):
            parts = (self.condition(depth - 1) for _ in range(2))
            return f"({self.pick(' AND ', ' OR ', ' OR NOT ').join(parts)})"
        return self.pick(
            lambda: f"{self.part(True)} = {self.text()}",
            lambda: f"{self.text()} = {self.part(True)}{self.pick('', ' COLLATE loose')}",
            lambda: f"{self.part(True)} = ANY ({self.texts(STRINGS)})",
            lambda: f"{self.part(False)} {self.pick('=', '=', '<>')} {self.jsonb(1)}",
            lambda: f"{self.part(False)} IN ({self.jsonb(0)}, {self.jsonb(1)})",
            lambda: (
                f"{self.part(False)} {self.pick('@>', '@>', '<@')} {self.jsonb(self.pick(0, 2))}"
            ),
            lambda: f"{self.jsonb(1)} <@ {self.part(False)}",
            lambda: f"{self.part(False)} ? {self.text()}",
            lambda: f"{self.part(False)} {self.pick('?|', '?&')} {self.texts(STRINGS + KEYS)}",
            lambda: f"{self.part(self.pick(True, False))} IS {self.pick('', 'NOT')} NULL",
            self.by_path,
            self.by_path,
            self.as_number,
            self.on_string,
        )()
