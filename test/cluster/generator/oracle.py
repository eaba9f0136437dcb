"""Runs cases with and without the exact indexes, and reports where the two differ."""

import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

from generator.cases import make_case
from generator.schema import EXACT_INDEXES
from generator.settings import SESSION, as_sql
from harness.cluster import has_pgvector, wait_for_worker, wait_until
from harness.database import Connection, DatabaseError
from reference import crash_reports

OUR_NODES = ["Exact Scan", "Exact Lookahead", "Order By:"]
# What should also turn up in plans that use an exact index.
COMPANIONS = ["Gather", "hashed SubPlan", "Merge Append", "WindowAgg", "Merge on", "Recursive"]
COMPANIONS += ["Filter in Pass", "Join Key", "Bitmap Index Scan", "Best Rows By", "First of Group"]
COMPANIONS += ["Second Index", "Nested Loop", "Semi Join", "Threshold", "Rows Surveyed"]
COMPANIONS += ["Finished Sequentially", "Finished by Other Index", "Rows Skipped as Too Near"]
COMPANIONS += ["Finished in Parallel", "Rows Listed by Other Indexes", "Exact Total"]
TIMED_OUT, CANNOT_SCROLL = "57014", "55000"
# No statement should fail like this, even without an index.
INVALID_OR_INTERNAL = "0A|42(?!501)|XX"
# PostgreSQL cannot run these nodes backwards, unless a cursor is declared SCROLL.
FORWARD_ONLY = (
    "Join|Nested Loop|Aggregate|Group|Unique|WindowAgg|Merge Append|Incremental Sort|Total"
)
# The errors of only_if(), of a subquery with several rows, and of a cast of an oversized vector.
# No distance raises them.
FROM_AN_OPERAND = ["P0004", "21000", "54000"]
# Like an Index Scan, these compute their operands before any row has passed a filter: a Memoize, a
# Gather, and the scan node under a volatile filter, which it must not run twice for a row.
COMPUTES_EARLY = r'Cache Key: .*only_if|Gather|Filter: .*random"?\(\)'
# A Merge Append computes its sort keys, and a join its conditions, though a later join may drop the
# row.
UNDER_A_JOIN = "(?s)(Join|Nested Loop).*(Merge Append|Nested Loop.*Threshold)"
# Rolled-back writes leave dead rows.
CASES_BETWEEN_VACUUMS = 500


def _without(*plan_types):
    return {f"enable_{name}": "off" for name in plan_types}


# Settings that lead PostgreSQL to other plans of its own.
SEQUENTIAL = _without("indexscan", "bitmapscan")
OWN_PLANS = [
    SEQUENTIAL,
    _without("hashjoin", "mergejoin", "indexscan", "bitmapscan"),
    _without("hashjoin", "mergejoin", "material", "seqscan"),
    _without("nestloop", "mergejoin"),
    _without("nestloop", "hashjoin"),
    _without("hashjoin", "mergejoin") | {"join_collapse_limit": 1, "from_collapse_limit": 1},
    _without("indexscan", "bitmapscan") | {"parallel_setup_cost": 0, "cpu_tuple_cost": 1},
]


class Crash(Exception):
    pass


@dataclass
class Outcome:
    """Each step's rows, or else the error."""

    results: list = field(default_factory=list)
    error: DatabaseError | None = None
    plan: str = ""
    first_plan: str = ""  # a later one may be a cached plan, which has no reasons
    read_index: bool = False
    seconds: float = 0

    def __str__(self):
        return f"ERROR {self.error}" if self.error else str(self.results)[:600]


def _canonical(value):
    """The same for values that SQL holds equal, such as 0 and -0."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [_canonical(each) for each in value]
    return repr(value + 0.0) if isinstance(value, int | float) else str(value)


def have_same_rows(case, a, b):
    if a.error or b.error:
        return False
    if a.results == b.results:
        return True
    arrange = list if case.is_ordered else lambda rows: sorted(map(str, rows))
    a, b = ([arrange(_canonical(rows)) for rows in each.results] for each in (a, b))
    return a == b


def fail_alike(found, expected):
    """A statement with several faulty rows may meet any of them first."""
    if not expected.error:
        return False
    states = {each.error.sqlstate for each in (found, expected)}
    return len(states) == 1 or all(state[:2] in ("21", "22", "P0") for state in states)


def any_index_may_raise(case, found):
    """Whether any other index would raise the error too, in the exact index's place."""
    is_plain = (case.settings | case.context).get("pgexact.enable_scan_node") == "off"
    if found.error.sqlstate == CANNOT_SCROLL:
        return is_plain or bool(re.search(FORWARD_ONLY, found.plan))
    if found.error.sqlstate.startswith("22"):
        return bool(re.search(UNDER_A_JOIN, found.plan))
    is_early = is_plain or bool(re.search(COMPUTES_EARLY, found.plan))
    return is_early and found.error.sqlstate in FROM_AN_OPERAND


def lacks_a_reason(case, plan):
    """Whether it sorts or filters an indexed table by a distance, and says nothing of the index."""
    has_node = (case.settings | case.context).get("pgexact.enable_scan_node") != "off"
    by_distance = re.search(r"(Sort Key|Filter): .*\b(a|a_\d+)\.e (<->|<=>|<#>) ", plan)
    is_indexed = re.search(
        r"Scan .*on public.(t|low|high|parent|child|few|tenants|doubles)\b", plan
    )
    return (
        has_node
        and by_distance
        and is_indexed
        and not re.search("Exact Scan|Exact Index Not", plan)
    )


class Oracle:
    """For a cluster that `create_databases` has filled. It outlives a crash of the server."""

    def __init__(self, socket_folder):
        self.folder, self.counts = socket_folder, Counter()
        self.connect()
        self.has_pgvector = has_pgvector(self.plain)
        indexes = self.indexed.value(f"SELECT ARRAY({EXACT_INDEXES})::oid[]::text")
        self.index_reads = f"""SELECT sum(pg_stat_get_xact_numscans(i) +
            pg_stat_get_xact_tuples_returned(i)) FROM unnest('{indexes}'::oid[]) i"""

    def connect(self):
        def session(database):
            with suppress(DatabaseError):
                db = Connection(self.folder, "5432", "postgres", database)
                db.run(as_sql(SESSION, is_local=False))
                return db
            return None

        self.indexed, self.plain = (
            wait_until(lambda name=name: session(name), "the server")
            for name in ("indexed", "plain")
        )
        self.explains_executes = int(self.indexed.value("SHOW server_version_num")) >= 180000

    def recover(self):
        """Waits until the server has ended the other session too, and has started again."""

        def has_ended(db):
            try:
                db.run("ROLLBACK")
            except DatabaseError:
                return True
            return False

        with suppress(TimeoutError):  # a FATAL error ends only one
            wait_until(lambda: has_ended(self.indexed) and has_ended(self.plain), "a restart", 5)
        self.connect()
        if self.indexed.value("SHOW shared_preload_libraries"):
            wait_for_worker(self.indexed)

    def run(self, db, case, planner_settings):
        outcome, watches = Outcome(), db is self.indexed
        try:
            reads = db.run(f"{case.start(planner_settings)}; {self.index_reads * watches}")
            if case.setup:
                db.run("; ".join(case.setup))
            for explain in case.explains * watches:
                outcome.plan = "\n".join(db.column(explain))
                outcome.first_plan = outcome.first_plan or outcome.plan
            if "Gather" in outcome.plan and "Order By:" not in outcome.plan or not watches:
                # PostgreSQL's own plan may start workers for each row, which takes minutes.
                db.run("SET LOCAL max_parallel_workers = 0")
            start = time.perf_counter()
            outcome.results = [db.run(step) for step in case.steps]
            outcome.seconds = time.perf_counter() - start
            outcome.read_index = watches and db.run(self.index_reads) != reads
        except DatabaseError as error:
            outcome.error = error
        try:
            db.run("ROLLBACK; DEALLOCATE ALL")
        except DatabaseError:
            raise Crash from None
        return outcome

    def judge(self, case):
        """Returns a verdict, the outcome with the indexes, and the one that it differs from."""
        found = self.run(self.indexed, case, case.settings)
        expected = self.run(self.plain, case, {})
        if re.search(r"\(cost=\S*(NaN|Infinity)", found.plan):
            return "cost is no number", found, expected
        gives_reasons = self.explains_executes or not any("EXECUTE" in e for e in case.explains)
        if gives_reasons and lacks_a_reason(case, found.first_plan):
            return "no reason", found, expected
        if have_same_rows(case, found, expected):
            return "same", found, None
        if any(each.error and each.error.sqlstate == TIMED_OUT for each in (found, expected)):
            return "timed out", found, None
        # An index may spare a statement the rows on which it would fail.
        if not found.error and expected.error:
            return "spared", found, None
        if not found.error:
            # PostgreSQL by itself can keep a stale hashed subquery under a Merge Append.
            if have_same_rows(case, found, self.run(self.plain, case, SEQUENTIAL)):
                return "same as a sequential scan", found, None
            if have_same_rows(case, found, self.run(self.plain, case, case.settings)):
                return "wrong without an index too", found, None
            return "other rows", found, expected
        if fail_alike(found, expected):
            if re.match(INVALID_OR_INTERNAL, found.error.sqlstate):
                return f"both fail with {found.error.sqlstate}", found, expected
            return "both fail", found, None
        # The plan decides for which rows PostgreSQL evaluates an expression.
        others = (self.run(self.plain, case, each) for each in [case.settings, *OWN_PLANS])
        if found.error.sqlstate in case.limits:
            return "past a limit", found, None
        if any_index_may_raise(case, found) or any(fail_alike(found, each) for each in others):
            return "excused", found, None
        return f"error {found.error.sqlstate}", found, expected

    def simplified(self, case, verdict):
        """The case without the settings that its verdict does not need."""
        for name in list(case.settings):
            fewer = replace(case, settings={k: v for k, v in case.settings.items() if k != name})
            if self.judge(fewer)[0] == verdict:
                case = fewer
        return case

    def check(self, case):
        """Counts the case. Returns (kind, description) if it shows a fault."""
        try:
            verdict, found, expected = self.judge(case)
            self.counts[verdict] += 1
            if found.read_index and verdict == "same":
                features = [name for name in OUR_NODES + COMPANIONS if name in found.plan]
                self.counts.update(["read an index", case.shape, *features])
            if expected is None:
                return None
            case = self.simplified(case, verdict)
            plan = re.sub(r"(?m)^ *(Output|Buffers): .*\n|  \(cost=[^)]*\)", "", found.plan)
            return verdict, f"{case}\n{plan}\nwith the indexes: {found}\nwithout: {expected}"
        except Crash:
            self.recover()
            self.counts["crash"] += 1
            return "crash", "\n".join([str(case), *crash_reports(self.folder / "log")[-1:]])

    def times(self, case):
        """The best seconds of a few runs with the indexes and without, in serial plans."""
        # The session's low costs would launch workers for these tiny tables, on one side only.
        serial = {"max_parallel_workers_per_gather": 0}
        runs = [[self.run(db, case, serial) for _ in range(3)] for db in (self.indexed, self.plain)]
        return [min(outcome.seconds for outcome in each) for each in runs]

    def vacuum(self):
        for db in (self.indexed, self.plain):
            db.run("VACUUM t, parted, parent, child, few, typed, q, arrivals, likes")


def print_slowest(timed, count):
    """By the time that the indexes add. Statements that fail have no time."""
    for ours, plain, case in sorted(timed, key=lambda each: each[1] - each[0])[:count]:
        print(f"\n-- {ours * 1e3:.1f} ms, and {plain * 1e3:.1f} without, in {case.shape}")
        print(replace(case, settings={}))


def check_cases(socket_folder, seed, numbers, slowest=0):
    """Prints each fault as it is found. Returns the counts, and each fault's heading."""
    oracle, faults, timed = Oracle(socket_folder), [], []
    for done, number in enumerate(numbers, 1):
        case = make_case(seed, number, oracle.has_pgvector)
        if fault := oracle.check(case):
            faults.append(f"{fault[0]}, in {case.shape}: PGEXACT_SEED={seed} PGEXACT_ONLY={number}")
            print(f"\n-- {faults[-1]}\n{fault[1]}", flush=True)
        if slowest and all(times := oracle.times(case)):
            timed.append((*times, case))
        if done % CASES_BETWEEN_VACUUMS == 0:
            oracle.vacuum()
    print_slowest(timed, slowest)
    return oracle.counts, faults
