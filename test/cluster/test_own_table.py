"""The benchmark's reading of a user's table."""

import sys
from pathlib import Path

import numpy as np
import pytest

from harness import data
from reference import gaussian

sys.path.append(str(Path(__file__).parents[2]))
from bench.own_table import read_sample


def address(db):
    return f"host={db.cluster.folder} port={db.cluster.port} user=postgres dbname={db.name}"


def test_sample_has_the_rows_that_have_a_direction(backend_db, sql_type):
    rows = gaussian(300, 7).astype("f2").astype("f4")
    data.create_table(backend_db, "t", np.vstack([rows, np.zeros((1, 7))]), sql_type)
    backend_db.run('''INSERT INTO t VALUES (-1, NULL); ALTER TABLE t RENAME e TO "the ""e"" %s";
                      ALTER TABLE t RENAME TO "My; table"''')
    sample = read_sample(address(backend_db), '"My; table"', 'the "e" %s', 1000)
    assert sorted(sample.tolist()) == sorted(rows.tolist())
    assert len(read_sample(address(backend_db), '"My; table"', 'the "e" %s', 150)) in (149, 150)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("UPDATE t SET e = e[:3] WHERE id = 5", "differ in length"),
        ("UPDATE t SET e[2] = NULL WHERE id = 5", "NULL elements"),
        ("DELETE FROM t", "fewer than 100"),
    ],
)
def test_unusable_column_is_refused_with_its_cause(backend_db, change, complaint):
    data.create_table(backend_db, "t", gaussian(300, 7))
    backend_db.run(change)
    with pytest.raises(ValueError, match=complaint):
        read_sample(address(backend_db), "t", "e", 1000)
