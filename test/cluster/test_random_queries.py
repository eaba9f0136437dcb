"""Generated queries give the same rows with the indexes as without them, and no unlisted error."""

import os
import re
from collections import Counter

import pytest

from conftest import QUICK_DEVICES
from harness.cluster import has_pgvector
from harness.database import DatabaseError
from queries import DROP_EXACT_INDEXES, Generator, create_tables

COUNT = int(os.environ.get("PGEXACT_QUERIES", 1200))
SEED = os.environ.get("PGEXACT_SEED", "")
SEQUENTIAL = "SET enable_indexscan = off; SET enable_bitmapscan = off"
OVERFLOW, NULL_ELEMENT = "22003", "22004"
OUR_NODES = ["Exact Scan", "Exact Lookahead", "Index Scan"]
# What must also turn up in plans that use an exact index.
COMPANIONS = ["Gather", "hashed SubPlan", "Merge Append", "WindowAgg", "Merge on", "Recursive"]
COMPANIONS += [
    "Filter in Pass",
    "Join Key",
    "Bitmap Index Scan",
    "Best Rows By",
    "First of Group",
    "Second Index",
    "Nested Loop",
    "Semi Join",
]


@pytest.fixture(params=["backend", *QUICK_DEVICES])
def place(request):
    return request.param


def features_of(plan):
    found = {name for name in ("Exact Scan", "Exact Lookahead") if name in plan}
    if not found and "Order By:" in plan:
        found = {"Index Scan"}
    return found and found | {name for name in COMPANIONS if name in plan}


def outcome(db, case, settings):
    """The plan's features, and each statement's rows or else the error. Changes are undone."""
    features = set()
    try:
        db.run(f"BEGIN; {settings}; {case.setup}")
        explained = case.explained.split(";")[0]
        features = features_of("\n".join(db.column(f"EXPLAIN (VERBOSE) {explained}")))
        if not features:
            # PostgreSQL's own plan may start parallel workers for each row, which takes minutes.
            db.run("SET LOCAL max_parallel_workers = 0")
        results = [db.run(statement) for statement in case.statements]
        in_order = list if len(results) > 1 else sorted
        return features, [in_order(str(r).replace("-0.0", "0.0") for r in rows) for rows in results]
    except DatabaseError as error:
        return features, error
    finally:
        db.run("ROLLBACK; DEALLOCATE ALL")


def may_fail_sooner(case, features, error):
    """Whether it is one of the exceptions that docs/scan-node.md lists."""
    if "enable_scan_node = 'off'" in case.settings:  # a plain index scan
        return error.sqlstate[:2] == "22"
    if error.sqlstate == NULL_ELEMENT:  # a query vector, for a row that a later join drops
        return "Semi Join" in features
    joins_partitions = {"Nested Loop", "Merge Append"} <= features
    stops_at_first_row = re.search(r"EXISTS \(SELECT FROM \w+ a ", case.setup + case.explained)
    return error.sqlstate == OVERFLOW and bool(joins_partitions or stops_at_first_row)


def differs(db, case, features, found):
    """Describes the difference from a plan with no exact index, if there is one."""
    if isinstance(found, DatabaseError):
        # The settings decide where PostgreSQL evaluates an expression, so compare under the same.
        expected = outcome(db, case, f"{case.settings}; {case.context}; {DROP_EXACT_INDEXES}")[1]
        same = found.sqlstate[:2] == "22" and isinstance(expected, DatabaseError)
        same |= may_fail_sooner(case, features, found)
    else:
        ours, expected = outcome(db, case, f"{SEQUENTIAL}; {case.context}")
        assert not ours
        # An index may spare a query the rows on which it would fail.
        same = found == expected or isinstance(expected, DatabaseError)
    return None if same else f"{str(found)[:300]}\ninstead of\n{str(expected)[:300]}"


def test_an_index_never_changes_an_answer(db, place):
    create_tables(db)
    counts, differences, has_others = Counter(), [], has_pgvector(db)
    for number in range(COUNT):
        case = Generator(f"{SEED}{place} {number}", has_others).case()
        features, found = outcome(db, case, f"{case.settings}; {case.context}")
        failed = isinstance(found, DatabaseError)
        counts.update([*features, "errors" if failed else "indexed" if features else "not indexed"])
        if (features or failed) and (difference := differs(db, case, features, found)):
            statements = ";\n".join([case.settings, case.context, case.setup, *case.statements])
            differences.append(f"-- query {number}\n{statements};\n{difference}\n")
    print(dict(counts))
    assert not differences, f"{len(differences)} differences:\n" + "\n".join(differences[:50])
    assert counts["indexed"] > COUNT / 2 and counts["errors"] < COUNT / 20
    assert [name for name in OUR_NODES + COMPANIONS if counts[name] == 0] == []
