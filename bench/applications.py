"""The searches that applications write, beside a plain top 10 and the plan with no index."""

import itertools

from bench.common import Bench, duration, heading, race, row, seconds
from bench.embeddings import load_resident
from bench.tenants import load_tenants

NEAR = "(e <=> (SELECT e FROM queries WHERE id = $1))"
RANKED = f"SELECT id, row_number() OVER ({{}} ORDER BY {NEAR}) AS n FROM items"
SEARCHES = {
    "a plain top 10": f"SELECT id FROM items ORDER BY {NEAR} LIMIT 10",
    "like a row of the table": """SELECT b.id FROM items a, items b WHERE a.id = $1
                                  ORDER BY b.e <=> a.e LIMIT 10""",
    "a rounded score": f"""SELECT id FROM items
                           ORDER BY round((1 - {NEAR})::numeric, 4) DESC, id LIMIT 10""",
    "`1 / (1 + d)`": f"SELECT id FROM items ORDER BY 1 / (1 + {NEAR}) DESC LIMIT 10",
    "best documents, by `min`": f"""SELECT id / 10 FROM items GROUP BY 1
                                    ORDER BY min({NEAR}) LIMIT 10""",
    "best documents, by `DISTINCT ON`": f"""SELECT id FROM (SELECT DISTINCT ON (id / 10) id,
        {NEAR} AS d FROM items ORDER BY id / 10, d) s ORDER BY d LIMIT 10""",
    "`row_number() <= 10`": f"SELECT id FROM ({RANKED.format('')}) s WHERE n <= 10",
    "`UNION ALL` of two tenants": f"""SELECT id FROM (SELECT id, e FROM items WHERE tenant = 0
        UNION ALL SELECT id, e FROM items WHERE tenant = 1) u ORDER BY {NEAR} LIMIT 10""",
    "a blend with another column": f"""SELECT id FROM items
                                       ORDER BY 0.8 * {NEAR} + 2e-7::float8 * rank LIMIT 10""",
    "each tenant's top 3": f"""SELECT id FROM ({RANKED.format("PARTITION BY tenant")}) s
                               WHERE n <= 3""",
}
LATERAL = """SELECT n.* FROM batch q,
             LATERAL (SELECT id, ctid FROM items ORDER BY e <=> q.e LIMIT 10) n WHERE q.id < {}"""
KNN_JOIN = """SELECT neighbor_id FROM knn_join('SELECT id, e FROM batch WHERE id < {}',
              'SELECT id, e FROM items', 10, 'cosine')"""
# PostgreSQL alone, reading the vectors of the rows that are returned.
FETCH = "SELECT FROM found WHERE (SELECT vector_dims(e) FROM items WHERE ctid = address) > 0"


def time_prepared(bench: Bench, sql: str, queries: int) -> float:
    bench.db.run(f"DEALLOCATE ALL; PREPARE q (integer) AS {sql}")
    numbers = itertools.cycle(range(queries))
    first = seconds(lambda: bench.db.run("EXECUTE q(0)"))
    for _ in range(min(queries, int(0.2 / first))):  # each buffer's first use is a page fault
        bench.db.run(f"EXECUTE q({next(numbers)})")
    return race([lambda: bench.db.run(f"EXECUTE q({next(numbers)})")], 0.2)[0]


def page(bench: Bench, number: int) -> str:
    """For query 0 only."""
    last = bench.db.value(
        f"SELECT {NEAR} FROM items ORDER BY 1 OFFSET {10 * number - 11} LIMIT 1", 0
    )
    return f"SELECT id FROM items WHERE {NEAR} > {last} ORDER BY {NEAR} LIMIT 10"


def compare(bench: Bench, name: str, sql: str, queries: int) -> None:
    ours = time_prepared(bench, sql, queries)
    found, expected = set(bench.db.column("EXECUTE q(0)")), set[int]()
    bench.db.run("BEGIN; DROP INDEX exact")
    rival = seconds(lambda: expected.update(bench.db.column(sql.replace("$1", "0"))))
    bench.db.run("ROLLBACK")
    if len(found) != len(expected) or len(found - expected) > 1:  # the last may tie
        raise AssertionError(f"the index changes the rows of {name}")
    row(name, duration(ours), duration(rival))


def both_spellings(bench: Bench) -> None:
    bench.db.run("""DROP TABLE IF EXISTS batch;
                    CREATE TABLE batch AS SELECT id, e FROM items WHERE id < 10000; ANALYZE batch;
                    SET max_parallel_workers_per_gather = 0""")
    heading("Each query's top 10", "queries", "`LATERAL`", "`knn_join`", "fetching the answers")
    for count in (10, 1000, 10_000):
        bench.db.run(f"CREATE TABLE found (id, address) AS {LATERAL.format(count)}")
        forms = LATERAL, KNN_JOIN, FETCH
        times = race(
            [
                bench.statement(f"SELECT count(*) FROM ({sql.format(count)}) s", "auto")
                for sql in forms
            ],
            1,
        )
        row(f"{count:,}", *map(duration, times))
        bench.db.run("DROP TABLE found")
    if bench.device != "cpu":
        side = "'SELECT id, e FROM items'"
        whole = f"SELECT count(*) FROM knn_join({side}, {side}, 10, 'cosine')"
        row("all rows", "", duration(race([bench.statement(whole, "auto")], 0.1)[0]), "")


def searches(bench: Bench) -> None:
    if bench.rows_file is None:
        print("skipped: applications, which needs --rows and --queries")
        return
    count = load_tenants(bench, bench.rows_file)
    load_resident(bench)
    bench.db.run("SET max_parallel_workers_per_gather = 2; SET pgexact.offload = auto")
    heading(f"Searches of {bench.rows_file.stem}, {count:,} rows", "", "pgexact", "no index")
    for name, sql in SEARCHES.items():
        compare(bench, name, sql, 20)
    for number in (10, 1000):
        compare(bench, f"page {number:,}", page(bench, number), 1)
    both_spellings(bench)
    bench.db.run("RESET ALL; DROP TABLE batch")
