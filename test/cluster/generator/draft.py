"""The state of one case while it is generated."""

import random
from dataclasses import dataclass

from generator.spaces import OWN_SPACES, PGVECTOR_SPACES


@dataclass
class Statement:
    """It has one right result. If `is_ordered`, so has the order of its rows.

    `check` is a query that shows what a write did.
    """

    sql: str
    is_ordered: bool = False
    writes: bool = False
    check: str = ""


class Draft:
    """`parameter` names the nth parameter, or is None if values are to be written in place."""

    def __init__(self, seed, has_pgvector):
        self.random = random.Random(seed)
        self.has_pgvector = has_pgvector
        self.space = self.pick(*OWN_SPACES, *(PGVECTOR_SPACES if has_pgvector else []))
        self.parameter = None
        self.parameters = []
        # Settings that the statement needs, with and without the indexes.
        self.needs = {}
        # Statements that run first, in the same transaction.
        self.changes = []
        # Whether the result shows where rows lie, which differs after a change.
        self.shows_places = False
        # Whether the statement is left after its first rows, though it has no LIMIT.
        self.stops_early = False
        # SQLSTATEs of the documented limits of an index that the statement may meet.
        self.limits = set()

    def pick(self, *choices):
        return choices[int(self.random.random() * len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def constant(self, literal, sql_type):
        if self.parameter is None or self.chance(0.2):
            return f"({literal})::{sql_type}"
        self.parameters.append((sql_type, str(literal)))
        return self.parameter.format(len(self.parameters))
