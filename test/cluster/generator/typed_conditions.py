"""Conditions on the table "typed", which has a filter column of each type."""

from typed_filters import ARRAYS, SCALARS, VALUES, assignments

COLUMNS_OF = {
    "<->": ["i2", "i4", "i8", "f4", "f8", "n", "flag", "tags"],
    "<=>": ["day", "clock", "at", "numbers", "feeling", "lower(word)"],
    "<#>": ["word", "short", "token", "feeling", "weights", "amounts", "tags"],
}


class TypedConditions:
    """On the filter columns of the index for that operator."""

    def __init__(self, draft, operator):
        self.pick, self.chance, self.constant = draft.pick, draft.random, draft.constant
        self.columns = COLUMNS_OF[operator]

    def update(self):
        changed = self.chance.sample(sorted(assignments(self.chance.randint(1, 99)).items()), 6)
        sets = ", ".join(f"{name} = {value}" for name, value in changed)
        return f"UPDATE typed SET {sets}, owner = owner + 1 WHERE id % 50 = {self.pick(0, 7)}"

    def value(self, sql_type):
        text = self.pick(*[f"'{value}'" for value in VALUES[sql_type]] * 3, "NULL")
        form = self.pick("{}", "{}", "{}", "(SELECT {})", "only_if(true, {})")
        return form.format(self.constant(text, sql_type))

    def array(self, sql_type):
        choices = [*VALUES[sql_type] * 4, None]
        values = self.chance.choices(choices, k=self.pick(0, 1, 1, 2, 3, 9))
        text = ",".join("NULL" if value is None else f'"{value}"' for value in values)
        return self.constant(f"'{{{text}}}'", f"{sql_type}[]")

    def on_array(self, column):
        element = ARRAYS[column]
        return self.pick(
            lambda: f"{column} {self.pick('&&', '@>', '<@')} {self.array(element)}",
            lambda: f"{self.array(element)} {self.pick('&&', '<@')} {column}",
            lambda: f"{self.value(element)} = ANY ({column})",
        )()

    def on_scalar(self, column):
        own, others = SCALARS.get(column, SCALARS["word"])
        other, operator = self.pick(*others), self.pick("=", "=", "<>", "<", "<=", ">", ">=")
        if own == "boolean" and self.pick(True, False):
            test = self.pick("TRUE", "FALSE", "UNKNOWN")
            return self.pick("flag", "NOT flag", f"flag IS {test}", f"flag IS NOT {test}")
        if own in ("text", "varchar"):
            column += self.pick("", "", "", " COLLATE loose", ' COLLATE "C"')
        return self.pick(
            lambda: f"{column} {operator} {self.value(other)}",
            lambda: f"{column} {operator} {self.value(other)}",
            lambda: f"{self.value(other)} {operator} {column}",
            lambda: f"{column} {self.pick('= ANY', '= ANY', '<> ALL')} ({self.array(other)})",
            lambda: f"({column} IN (SELECT unnest({self.array(other)})) OR {column} IS NULL)",
        )()

    def on_other_index(self):
        number = self.constant(self.pick(0, 3, 30, 150, 999), "integer")
        return self.pick(
            f"owner < {number}",
            "state = 'on'",
            f"(owner = {number} OR document < 20)",
            f"metadata @> jsonb_build_object('k', {number})",
            f"id BETWEEN {number} AND 400",
            f"point(owner, document) <@ box(point(0, 0), point({number}, 90))",
            f"document IN (SELECT document FROM access WHERE reader <= {number})",
            f"id IN (SELECT document FROM access WHERE reader <= {number})",
            f"(document IN (SELECT document FROM access WHERE reader = {number})) IS TRUE",
            f"EXISTS (SELECT FROM access z WHERE z.word = typed.word AND reader = {number})",
            f"(word IN (SELECT word FROM access WHERE reader = {number}) OR false)",
        )

    def that_fails_unless_guarded(self):
        column = self.pick(*self.columns)
        other = ARRAYS[column] + "[]" if column in ARRAYS else SCALARS.get(column, ("text",))[0]
        failing = self.pick(
            f"only_if(false, NULL::{other})",
            f"(SELECT only_if(false, NULL::{other}))",
            f"(1 / {self.constant(0, 'integer')})::text::{other}",
        )
        test = f"{column} {'&&' if column in ARRAYS else '='} {failing}"
        return self.pick(f"(id % 2 < 5 OR {test})", f"(id % 2 > 5 AND {test} OR id < 900)")

    def condition(self, depth=2):
        if depth > 0 and self.chance.random() < 0.4:
            parts = (self.condition(depth - 1) for _ in range(self.pick(2, 2, 3)))
            return f"({self.pick(' AND ', ' OR ').join(parts)})"
        column, draw = self.pick(*self.columns), self.chance.random()
        if draw < 0.25:
            return self.on_other_index()
        if draw < 0.32:
            return f"{column} IS {self.pick('', 'NOT')} NULL"
        if draw < 0.35:
            return self.that_fails_unless_guarded()
        return self.on_array(column) if column in ARRAYS else self.on_scalar(column)
