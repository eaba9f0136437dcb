"""Joins by the table functions, which search an index if they have few queries."""

from generator.draft import Statement
from generator.expressions import Scope
from generator.spaces import ARRAYS
from generator.typed_conditions import TypedConditions

METRICS = {"<->": ("l2", [0, 2, 3]), "<=>": ("cosine", [0, 0.1]), "<#>": ("inner_product", [-15])}
# Sizes on both sides of each limit, and far past it.
SIZES = [1, 2, 15_999, 16_000, 16_001, 64_000, 64_001, 600_000, 1_500_000]
INVALID, TOO_LARGE = "22000", "54000"


def _join(draft, operator, candidates, shows_neighbours):
    metric, distances = METRICS[operator]
    if draft.chance(0.5):  # a query that is printed and read again loses digits
        draft.needs["extra_float_digits"] = draft.pick(0, -14)
    first = draft.pick(*range(20))
    queries = (
        f"$q$SELECT id, e FROM q WHERE id BETWEEN {first} AND {first + draft.pick(0, 0, 1, 19)}$q$"
    )
    candidates = f"$q${candidates}$q$"
    if draft.chance(0.5):
        sides = ", ".join(draft.random.sample([queries, candidates], 2))
        return Statement(
            f"SELECT * FROM similarity_join({sides}, {draft.pick(*distances)}, '{metric}')"
        )
    call = (
        f"knn_join({queries}, {candidates}, {draft.pick(1, 3, 9)}, '{metric}', {draft.chance(0.3)})"
    )
    columns = "*" if shows_neighbours else "query_id, rank, distance"
    return Statement(f"SELECT {columns} FROM {call}")


def join_of_tables(draft):
    draft.space, draft.parameter = ARRAYS, None
    scope = Scope(draft)
    # Equal distances rank in the input's order, which another index or a worker would change.
    if draft.chance(0.2):
        draft.shows_places = True
        draft.needs["max_parallel_workers_per_gather"] = 0
        rows = f"FROM {draft.pick('t', 'parted', 'doubles')} a WHERE a.id % 7 > 0"
    else:
        rows = scope.expand("{rows}", "FROM t a WHERE {filter}", "FROM t a WHERE {condition}")
    return _join(draft, draft.pick(*METRICS), f"SELECT a.id, a.e {rows}", draft.shows_places)


def join_with_typed_filter(draft):
    draft.parameter, operator = None, draft.pick(*METRICS)
    conditions = TypedConditions(draft, operator)
    # Settings decide how the values of these columns are printed.
    printed = conditions.on_scalar(draft.pick("f4", "f8", "at"))
    where = draft.pick(printed, conditions.condition(depth=1))
    return _join(draft, operator, f"SELECT id, e FROM typed WHERE {where}", False)


def extreme_size(draft):
    """A value of any size gets a result or an error, wherever it is given."""
    draft.parameter, size = None, draft.pick(*SIZES)
    filled = f"array_fill(n::real, ARRAY[{size}])"
    kinds = [(filled, "l2", "t", "e", "array_l2_ops")]
    if draft.has_pgvector:
        kinds += [
            (f"{filled}::vector", "l2", "others", "v", "vector_l2_ops"),
            *[(f"{filled}::sparsevec", "l2", "others", "sparse", "sparsevec_l2_ops")] * 2,
            (
                f"repeat('1', {size} + n - n)::varbit",
                "hamming",
                "others",
                "bits",
                "bit_hamming_ops",
            ),
        ]
    value, metric, table, column, opclass = draft.pick(*kinds)
    rows = f"SELECT n, {value} AS x FROM generate_series(1, 2) n"
    operator = "<~>" if metric == "hamming" else "<->"
    if draft.chance(0.3):
        draft.limits = {INVALID, TOO_LARGE}
        write = draft.pick(
            f"INSERT INTO {table} (id, {column}) {rows}",
            f"""CREATE TEMP TABLE made AS {rows}; DO $$BEGIN IF current_database() = 'indexed'
                THEN CREATE INDEX ON made USING exact (x {opclass}); END IF; END$$""",
        )
        return Statement(f"DO $do$BEGIN EXECUTE $w${write}$w$; END$do$", writes=True)
    return Statement(
        draft.pick(
            f"SELECT * FROM knn_join($q${rows}$q$, $q${rows}$q$, 2, '{metric}')",
            f"SELECT * FROM similarity_join($q${rows}$q$, $q${rows}$q$, 1, '{metric}')",
            f"""SELECT n, (SELECT id FROM {table} WHERE id % 2 > n
                  ORDER BY {column} {operator} x LIMIT 1) FROM ({rows}) o""",
        )
    )
