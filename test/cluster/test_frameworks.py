"""Frameworks' filtered searches, unchanged, run inside the pass and find NumPy's rows."""

import re
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from harness.frameworks import FRAMEWORKS
from reference import distances, gaussian

ROWS, DIMS = 1500, 520
VECTORS, QUERY = gaussian(ROWS, DIMS, 1), gaussian(1, DIMS, 2)
METADATA = [{"tenant": f"t{n % 50}", "year": 1990 + n % 30, "tags": ["a"]} for n in range(ROWS)]
MANUAL = Path(__file__).parents[2] / "docs/frameworks.md"


def nearest(key, value):
    values = value if isinstance(value, list) else [value]
    among = np.array([n for n, own in enumerate(METADATA) if own[key] in values])
    return len(among), among[
        np.argsort(distances(QUERY, VECTORS[among], "cosine")[0])[:10]
    ].tolist()


@pytest.mark.filterwarnings("ignore:Query does not have a covering index")
@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("kind", FRAMEWORKS, ids=lambda kind: kind.__name__)
def test_filtered_searches_run_inside_the_pass(worker_db, with_pgvector, kind):
    db, index = worker_db, f"CREATE INDEX ON {kind.table} USING exact ({kind.columns})"
    if find_spec(kind.module.split(".")[0]) is None:
        pytest.skip(f"{kind.module} is not installed")
    assert index in MANUAL.read_text()
    for setting in [
        "session_preload_libraries = auto_explain",
        "auto_explain.log_analyze = on",
        "auto_explain.log_min_duration = 0",
        "auto_explain.log_parameter_max_length = 0",
    ]:
        db.run(f"ALTER DATABASE {db.name} SET {setting}")
    with closing(kind(db.cluster.folder, db.name, DIMS)) as framework:
        framework.add(VECTORS.tolist(), METADATA)
        db.run(f"{index}; ANALYZE")
        # Often enough for a driver to prepare each, and for the server to plan it generically.
        for key, value in [("tenant", "t7"), ("tenant", ["t7", "t8"]), ("year", 1999)] * 12:
            start = db.cluster.log.stat().st_size
            matching, expected = nearest(key, value)
            assert framework.search(QUERY[0].tolist(), key, value) == expected
            plan = db.cluster.log.read_bytes()[start:].decode()
            kept = re.search(r"(?s)Exact Scan.*Filter in Pass.*Rows Kept in Pass: (\d+)", plan)
            assert kept and matching <= int(kept[1]) < 3 * matching, re.sub(r".{400,}", "", plan)
