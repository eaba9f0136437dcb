"""The SQL that ORMs and frameworks write: filters on JSON, other shapes, and hard cases."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from bench import sets
from bench.common import Bench, duration, heading, race, row
from bench.index import load
from harness.data import Matrix

SHARES = {"50%": 2, "10%": 10, "1%": 100, "0.1%": 1000}
# Beside the keys that are searched by.
OTHER_KEYS = [0, 10, 300]


def _vectors(bench: Bench) -> sets.VectorSet:
    if bench.rows_file:
        return sets.from_files(bench.rows_file, *bench.query_files)
    return sets.synthetic(100_000)


def _literal(vector: Matrix) -> str:
    return f"'[{','.join(f'{x:.5g}' for x in vector)}]'::vector"


def _prepared(bench: Bench, name: str, sql: str) -> Callable[[], object]:
    """$1 is the query vector."""
    by_id = sql.replace("$1", "(SELECT e FROM queries WHERE id = $1)")
    bench.db.run(f"PREPARE {name} (integer) AS {by_id}")
    numbers = itertools.cycle(range(sets.QUERIES))
    return lambda: bench.db.run(f"EXECUTE {name}({next(numbers)})")


def _settle(bench: Bench, index: str, search: Callable[[], object]) -> None:
    """The worker makes short codes and orders the rows in the background."""
    bench.db.run(f"SELECT pgexact_prewarm('{index}'); CHECKPOINT")
    for _ in range(6):
        race([search], 2)


def json_filters(bench: Bench) -> None:
    db, vectors = bench.db, _vectors(bench)
    load(bench, vectors, indexed=False)
    values = {f"k{n}": f"abs(hashint4(id + {n})) % {n}" for n in SHARES.values()}
    columns = ", ".join(f"{value} AS {key}" for key, value in values.items())
    db.run(f"""DROP TABLE IF EXISTS plain; CREATE TABLE plain AS SELECT id, e, {columns} FROM items;
               CREATE INDEX plain_exact ON plain
                 USING exact (e vector_cosine_ops, {", ".join(values)})""")
    nearest = "SELECT id FROM {} WHERE {} ORDER BY e <=> $1 LIMIT 10"
    heading(f"Filters on JSON, on {vectors.name}", "keys", "keeps", "a column", "JSON", "ratio")
    for count in OTHER_KEYS:
        others = f"""SELECT jsonb_object_agg('x' || n, id % (n * n + 1))
                     FROM generate_series(1, {count}) n"""
        db.run(f"""DROP TABLE IF EXISTS documents; DEALLOCATE ALL;
                   CREATE TABLE documents AS SELECT id, e,
                     (SELECT to_jsonb(s) FROM (SELECT {columns}) s)
                       || coalesce(({others}), '{{}}') AS m
                   FROM items;
                   CREATE INDEX documents_exact ON documents
                     USING exact (e vector_cosine_ops, m)""")
        db.run("VACUUM ANALYZE plain, documents")
        for share, n in SHARES.items():
            searches = [
                _prepared(bench, f"plain{n}", nearest.format("plain", f"k{n} = 1")),
                _prepared(bench, f"json{n}", nearest.format("documents", f"m->>'k{n}' = '1'")),
            ]
            if n == min(SHARES.values()):
                for index, search in zip(["plain_exact", "documents_exact"], searches, strict=True):
                    _settle(bench, index, search)
            plain, json = race(searches, 1)
            row(len(values) + count, share, duration(plain), duration(json), f"{json / plain:.2f}×")
    db.run("DROP TABLE plain, documents; DEALLOCATE ALL")


def _load_twins(bench: Bench, vectors: sets.VectorSet) -> None:
    """Two tables that are alike, but that "bare" has no exact index."""
    load(bench, vectors, indexed=False)
    bench.db.run("""DROP TABLE IF EXISTS folders, indexed, bare;
        CREATE TABLE folders AS SELECT n AS id, 'Open' AS state FROM generate_series(0, 1999) n;
        ALTER TABLE folders ADD PRIMARY KEY (id)""")
    for table in ("indexed", "bare"):
        bench.db.run(f"""CREATE TABLE {table} AS SELECT id, id % 2000 AS folder_id, e,
              timestamptz '2026-01-01' + id % 365 * interval '1 day' AS created,
              jsonb_build_object('lang', id % 3, 'id', id) AS meta FROM items;
            ALTER TABLE {table} ADD PRIMARY KEY (id)""")
    bench.db.run("CREATE INDEX twin ON indexed USING exact (e vector_cosine_ops)")
    bench.db.run("VACUUM ANALYZE folders, indexed, bare")
    top = f"SELECT id FROM indexed ORDER BY e <=> {_literal(vectors.queries[0])} LIMIT 10"
    _settle(bench, "twin", lambda: bench.db.run(top))


def _compare(bench: Bench, cases: dict[str, str], plain_top: str) -> None:
    """{t} in a case is the table."""
    for name, sql in cases.items():
        both = [sql.replace("{t}", table) for table in ("indexed", "bare")]
        found, expected = (bench.db.run(each) for each in both)
        if sorted(found) != sorted(expected):
            raise AssertionError(f"the index changes the rows of: {name}")
        ours, bare = race([functools.partial(bench.db.run, each) for each in both], 2)
        if bare > 10 * ours:
            [ours] = race([functools.partial(bench.db.run, both[0])], 0.3)
        [top] = race([functools.partial(bench.db.run, plain_top)], 0.2)
        row(name, duration(ours), duration(bare), f"{ours / bare:.2f}×", f"{ours / top:.1f}×")


COLUMNS = "case", "pgexact", "no index", "of that", "of a top 10"


def shapes(bench: Bench) -> None:
    vectors = _vectors(bench)
    _load_twins(bench, vectors)
    near, other = (f"(e <=> {_literal(query)})" for query in vectors.queries[:2])
    top = f"ORDER BY {near} LIMIT 10"
    tight = bench.db.value(f"SELECT {near} FROM indexed ORDER BY 1 LIMIT 1 OFFSET 5")
    joined = "{t} i JOIN folders f ON f.id = folder_id"
    left = joined.replace("JOIN", "LEFT JOIN")
    rank = f"row_number() OVER (PARTITION BY meta->>'lang' ORDER BY {near})"
    heading(f"ORMs' queries on {vectors.name}", *COLUMNS)
    cases = {
        "a join whose filter is underestimated": f"""
            SELECT i.id FROM {joined} WHERE lower(state) = 'open' {top}""",
        "a left join": f"SELECT i.id, state FROM {left} {top}",
        "a join to an ordered subquery": f"""SELECT i.id FROM (SELECT *, {near} AS d FROM {{t}}
            ORDER BY d) i JOIN folders f ON f.id = folder_id ORDER BY d LIMIT 10""",
        "GROUP BY the key": f"SELECT i.id, count(f.id) FROM {left} GROUP BY i.id {top}",
        "a threshold in another order": f"""
            SELECT id FROM {{t}} WHERE {near} < {tight} ORDER BY id LIMIT 20""",
        "either of two thresholds": f"SELECT id FROM {{t}} WHERE {near} < {tight} OR {other} < 0.2",
        "a total for the pager": f"SELECT id, count(*) OVER () FROM {{t}} {top}",
        "the best 3 by a JSON key": f"""
            SELECT id FROM (SELECT id, {rank} AS n FROM {{t}}) r WHERE n <= 3""",
        "the best folders, by a left join": f"""SELECT f.id FROM folders f
            LEFT JOIN {{t}} ON f.id = folder_id GROUP BY f.id ORDER BY min{near} LIMIT 10""",
    }
    _compare(bench, cases, f"SELECT id FROM indexed {top}")


def never_slower(bench: Bench) -> None:
    db, vectors = bench.db, _vectors(bench)
    _load_twins(bench, vectors)
    near, other = (f"(e <=> {_literal(query)})" for query in vectors.queries[:2])
    top = f"ORDER BY {near} LIMIT 10"
    median = db.value(f"SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY {near}) FROM bare")
    age = "extract(epoch FROM timestamptz '2027-01-01' - created)"
    pairs = "queries q, {t} t"
    heading(f"Hard cases on {vectors.name}", *COLUMNS)
    cases = {
        "like and unlike": f"SELECT id FROM {{t}} ORDER BY {near} - 0.5 * {other} LIMIT 10",
        "a decay by age": f"""
            SELECT id FROM {{t}} ORDER BY (1 - {near}) * exp(-{age} / 8e7) DESC LIMIT 10""",
        "a threshold that keeps half": f"SELECT count(*) FROM {{t}} WHERE {near} < {median}",
        "the same, by id": f"SELECT id FROM {{t}} WHERE {near} < {median} ORDER BY id LIMIT 20",
        "a join that keeps three keys": f"""
            SELECT id FROM {{t}} JOIN generate_series(1, 3) n ON n = id % 50000 {top}""",
        "a LIMIT that is never filled": f"SELECT id FROM {{t}} WHERE id % 50000 = 1 {top}",
        "each query's pairs, under a filter that keeps two rows": f"""
            SELECT count(*) FROM {pairs} WHERE t.id % 50000 = 1 AND q.e <=> t.e < 0.5""",
        "the best pairs that share a key": f"""
            SELECT t.id FROM {pairs} WHERE t.id % 50000 = q.id ORDER BY q.e <=> t.e LIMIT 10""",
    }
    _compare(bench, cases, f"SELECT id FROM indexed {top}")
    for table in ("indexed", "bare"):
        db.run(f"UPDATE {table} SET e = {_literal(vectors.queries[0])} WHERE id % 4 = 0")
        db.run(f"VACUUM ANALYZE {table}")
    cases = {
        "a quarter of the rows are the query": f"SELECT {near} FROM {{t}} {top}",
        "the same, with ties by id": f"SELECT id FROM {{t}} ORDER BY {near}, id LIMIT 10",
    }
    _compare(bench, cases, f"SELECT id FROM indexed ORDER BY {other} LIMIT 10")


def _diversify_in_numpy(query: Matrix, ids: list[int], rows: Matrix) -> list[int]:
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    from_query, between = 1 - rows @ query / np.linalg.norm(query), 1 - rows @ rows.T
    chosen = [int(from_query.argmin())]
    while len(chosen) < 10:
        scores = from_query - between[chosen].min(axis=0)
        scores[chosen] = np.inf
        chosen.append(int(scores.argmin()))
    return [ids[n] for n in chosen]


def diverse_rows(bench: Bench) -> None:
    db, vectors = bench.db, _vectors(bench)
    _load_twins(bench, vectors)
    query = vectors.queries[0]
    fifty = "SELECT id, e FROM indexed ORDER BY e <=> (SELECT e FROM queries WHERE id = 0) LIMIT 50"

    def in_sql() -> object:
        return db.column(
            f"SELECT id FROM diversify($${fifty}$$, (SELECT e FROM queries WHERE id = 0), 10)"
        )

    def by_round_trip() -> object:
        ids, texts = zip(*db.run(fifty), strict=True)
        rows = np.array([text[1:-1].split(",") for text in texts], "f4")
        return _diversify_in_numpy(query, list(ids), rows)

    if in_sql() != by_round_trip():
        raise AssertionError("diversify and NumPy choose other rows")
    times = race(
        [bench.statement(f"SELECT count(*) FROM ({fifty}) s", "auto"), in_sql, by_round_trip]
    )
    columns = "the search alone", "diversify", "NumPy", "gain"
    heading(f"10 diverse rows of the nearest 50, on {vectors.name}", *columns)
    row(*map(duration, times), f"{times[2] / times[1]:.1f}×")
