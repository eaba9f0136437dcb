"""The examples in the manual run as written."""

import re
from pathlib import Path

import pytest

REPO = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/sql.md"])
def test_examples_run(backend_db, page):
    if page == "README.md":
        backend_db.run("DROP EXTENSION pgexact CASCADE")
    examples = re.findall(r"```sql\n(.*?)```", (REPO / page).read_text(), re.DOTALL)
    assert examples and all(backend_db.run(example) for example in examples)
