"""Makes a case from a seed and a number, and nothing else, so that any one can be made again."""

import os
from dataclasses import dataclass

from generator import carriers, groups, guards, joins, searches, settings, table_functions, writes
from generator.draft import Draft

# Each with its share of the cases.
QUERIES = {
    searches.search: 50,
    searches.top_rows: 10,
    searches.lateral: 10,
    searches.subquery: 8,
    searches.changed_settings: 6,
    searches.typed_filter: 18,
    searches.json_filter: 18,
    searches.thresholds: 6,
    searches.union_of_tables: 4,
    searches.combined: 4,
    searches.recursion: 2,
    searches.more_rows_read_than_planned: 2,
    joins.ordered_join: 14,
    joins.query_from_a_join: 12,
    joins.threshold_join: 6,
    joins.joined_threshold: 3,
    groups.best_of_each_group: 14,
    groups.groups_by_key: 4,
    groups.aggregate: 4,
    groups.window: 7,
    guards.rows_that_a_join_drops: 3,
    guards.rows_that_a_filter_drops: 3,
    guards.rows_that_a_policy_hides: 2,
    guards.rows_past_the_end: 3,
    table_functions.join_of_tables: 5,
    table_functions.join_with_typed_filter: 8,
}
WRITES = {writes.lock: 2, writes.write: 3, writes.write_with_join: 2, writes.merge: 1}
BLOCKS = {writes.current_of: 3, table_functions.extreme_size: 1}
SHAPES = QUERIES | WRITES | BLOCKS
CHOSEN = os.environ.get("PGEXACT_SHAPES", "").replace(",", " ").split()
if CHOSEN:
    by_name = {shape.__name__: shape for shape in SHAPES}
    SHAPES = {by_name[name]: 1 for name in CHOSEN}


@dataclass
class Case:
    """One transaction: the settings and the context, then the setup, then the steps.

    The `settings` must not change the steps' results. `limits` are SQLSTATEs that an index may add.
    """

    shape: str
    settings: dict
    context: dict
    setup: list[str]
    explains: list[str]
    steps: list[str]
    is_ordered: bool
    limits: set[str]

    def start(self, planner_settings):
        return f"BEGIN; {settings.as_sql(planner_settings | self.context)}"

    def __str__(self):
        return ";\n".join([self.start(self.settings), *self.setup, *self.steps, "ROLLBACK;"])


def make_case(seed, number, has_pgvector):
    draft = Draft(f"{seed} {number}", has_pgvector)
    [shape] = draft.random.choices(list(SHAPES), list(SHAPES.values()))
    carrier, draft.parameter = draft.pick(*carriers.CARRIERS)
    reads_by_row = carrier in (carriers.cursor, carriers.plpgsql)
    if shape in BLOCKS or (shape in WRITES and reads_by_row):
        carrier, draft.parameter = carriers.directly, None
    draft.stops_early = shape is guards.rows_past_the_end and reads_by_row
    statement = shape(draft)
    setup, explained, steps = carrier(draft, statement)
    can_repeat = not (statement.writes or reads_by_row or "set_config" in statement.sql)
    # The first gives a plan even if the statement fails, and the second tells how it ran.
    options = ["VERBOSE", *["VERBOSE, ANALYZE"] * (can_repeat and draft.chance(0.15))]
    has_plan = not statement.sql.startswith("DO")
    return Case(
        shape.__name__,
        settings.drawn(draft, settings.PLANNER),
        settings.drawn(draft, settings.CONTEXT) | draft.needs,
        [*draft.changes, *settings.changes(draft), *setup],
        [f"EXPLAIN ({each}) {explained}" for each in options if has_plan],
        steps + [statement.check] * bool(statement.check),
        statement.is_ordered,
        draft.limits,
    )
