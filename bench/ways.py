"""Filtered searches by each forced way, beside the way that the policy chooses.

test/unit/recorded_searches.h keeps the rows of this table, and replays them through the policy.
"""

from collections.abc import Iterator
from typing import Any

from bench.common import Bench, heading, row
from bench.devices import each_device
from bench.embeddings import load_resident
from bench.tenants import FAR_SHARES, SHARES, TOP_TEN, Case, load_tenants, prepare, time_case

WAYS = "index", "masked_index", "listed_rows", "table"
COLUMNS = (
    *("filter", "rows", "dimensions", "pages", "planned share", "share"),
    *("candidates to the first row", "to the last", "no filter, ms", *WAYS, "auto", "regret"),
)


def _cases(count: int) -> Iterator[Case]:
    for name, column in {"b-tree": "owner", "no index": "plain"}.items():
        for tenant, share in enumerate(SHARES):
            yield Case(name, share, f"{column} = $2", tenant, 1)
    for name, column in {"b-tree": "place", "no index": "place + 0"}.items():
        for share in FAR_SHARES:
            yield Case(f"{name} far", share, f"{column} < $2", int(share * count), 1)


def _search_by_index(bench: Bench, case: Case, limit: int) -> Any:
    """The node's figures in EXPLAIN ANALYZE."""
    prepare(bench, case, "generic")
    sql = TOP_TEN.format(case.condition, "$1").replace("LIMIT 10", f"LIMIT {limit}")
    bench.db.run(f"SET pgexact.debug_way = index; PREPARE limited (integer, integer) AS {sql}")
    plan = bench.db.value(f"EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE limited(0, {case.value})")
    return plan[0]["Plan"]["Plans"][-1]


def _milliseconds(bench: Bench, case: Case, way: str) -> float:
    """0 for a way that the case lacks."""
    if way in ("masked_index", "listed_rows") and not case.name.startswith("b-tree"):
        return 0
    bench.db.run(f"SET pgexact.debug_way = '{way}'")
    return 1000 * time_case(bench, case, "generic")[0]


def forced_ways(bench: Bench) -> None:
    if bench.rows_file is None:
        print("skipped: ways, which needs --rows and --queries")
        return
    count = load_tenants(bench, bench.rows_file)
    [size] = bench.db.run("""SELECT vector_dims(e), relpages FROM items, pg_class
                             WHERE oid = 'items'::regclass LIMIT 1""")
    for device in each_device(bench):
        load_resident(bench)
        heading(f"Each way to a filtered top 10 of {bench.rows_file.stem}, on {device}", *COLUMNS)
        plain = _milliseconds(bench, Case("no filter", 1, "$2 >= 0", 0, 1), "auto")
        for case in _cases(count):
            first, last = (_search_by_index(bench, case, limit) for limit in (1, 10))
            *forced, auto = (_milliseconds(bench, case, way) for way in (*WAYS, "auto"))
            shares = (f"{share:.3g}" for share in (last["Plan Rows"] / count, case.share))
            times = (f"{taken:.3g}" for taken in (plain, *forced, auto))
            regret = f"{auto / min(filter(None, forced)):.2f}"
            candidates = first["Candidates"], last["Candidates"]
            row(case.name, count, *size, *shares, *candidates, *times, regret)
    bench.db.run("RESET ALL")
