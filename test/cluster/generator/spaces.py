"""The kinds of vector that a statement may search. The table q has a column of each."""

from collections.abc import Callable
from dataclasses import dataclass

from generator.schema import DIMS


@dataclass(frozen=True)
class Space:
    """A form is (the distance of {x} from {y}, whether near is large, values that near rows have).

    `literal` makes a vector from whole numbers, and `misfits` are vectors that no distance takes.
    """

    tables: list[str]
    column: str
    types: list[str]
    forms: list[tuple[str, bool, list[float]]]
    literal: Callable[[list[float]], str]
    misfits: list[str]


def _joined(numbers):
    return ",".join(map(str, numbers))


def _array(numbers):
    return f"'{{{_joined(numbers)}}}'"


def _vector(numbers):
    return f"'[{_joined(max(-6e4, min(n, 6e4)) for n in numbers)}]'"


def _sparse(numbers):
    pairs = (
        f"{1 + 17 * i}:{max(-1e30, min(n, 1e30))}" for i, n in enumerate(numbers) if abs(n) >= 1
    )
    return f"'{{{_joined(pairs)}}}/90'"


def _bits(numbers):
    return f"B'{''.join(str(int(n > 0)) for n in numbers + numbers[1:])}'"


def _tokens(numbers):
    return f"'{{{{{_joined(numbers)}}},{{{_joined(reversed(numbers))}}}}}'"


def _wide(numbers):
    return f"widen({_array(max(-1e30, min(round(n), 1e30)) for n in numbers)})"


OPERATORS = [
    ("{x} <-> {y}", False, [0, 1, 2, 3, 3.2]),
    ("{y} <-> {x}", False, [2, 3]),
    ("l2_distance({y}, {x})", False, [0, 1.5, 3]),
    ("{x} <=> {y}", False, [0, 0.05, 0.2]),
    ("1 - ({x} <=> {y})", True, [1, 0.9, 0.8]),
    ("{x} <#> {y}", False, [-18, -12]),
    ("{x} <#> {y}", False, [-18, -12]),
    ("{x} <+> {y}", False, [0, 2, 5]),
]
DENSE = [
    *OPERATORS,
    ("cosine_similarity({x}, {y})", True, [0.99, 0.85]),
    ("dot_product({x}, {y})", True, [20, 13]),
]
INNER_PRODUCT = ("inner_product({y}, {x})", True, [12, 0])
CASTS = [
    (f"{{x}}::vector({DIMS}) <-> {{y}}", False, [2, 3]),
    ("{x}::real[] <=> {y}::real[]", False, [0.2]),
]
BITS = [("{x} <~> {y}", False, [0, 1, 3]), ("1 - jaccard_distance({y}, {x})", True, [1, 0.6, 0])]
MAXSIM = [
    ("maxsim({y}, {x})", True, [20, 30]),
    ("-maxsim({y}, {x})", False, [-25]),
    ("maxsim({y}, {x})", True, [9, 25]),
    ("maxsim({x}, {y})", True, [30]),
]
BAD_ARRAYS = ["'{}'", "'{1,2}'", "'{1,NULL,1,1,1}'", "'{NaN,1,1,1,1}'"]
WRITABLE = ["t", "parted", "parent"]
VIEWS = [
    "plain_view",
    "sampled",
    "halves",
    "secured",
    "secured",
    "barrier",
    "own_rows",
    "of_one_length",
]
OTHERS = ["others", "rivals"]
ARRAY_TYPES = ["real[]", "float8[]"]

ARRAYS = Space(
    [*WRITABLE, *VIEWS, "t", "t", "few", "few", "doubles"],
    "e",
    ARRAY_TYPES,
    DENSE,
    _array,
    BAD_ARRAYS,
)
OWN_SPACES = [
    *[ARRAYS] * 22,
    *[Space(["documents"], "tokens", ARRAY_TYPES, MAXSIM, _tokens, ["'{}'", "'{{1,2}}'"])] * 2,
    Space(["wide"], "w", ARRAY_TYPES, DENSE, _wide, BAD_ARRAYS),
]
PGVECTOR_SPACES = [
    Space(OTHERS, "v", ["vector"], [*DENSE, *CASTS, INNER_PRODUCT], _vector, ["'[1,2]'"]),
    Space(OTHERS, "h", ["halfvec"], [*DENSE, INNER_PRODUCT], _vector, ["'[1,2]'"]),
    *[Space(OTHERS, "sparse", ["sparsevec"], [*OPERATORS, INNER_PRODUCT], _sparse, ["'{}/3'"])] * 2,
    *[Space(OTHERS, "bits", ["bit(9)"], BITS, _bits, [])] * 2,
]
