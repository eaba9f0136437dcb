"""Scores, groups, windows, pages and joins use the index by the planner's own choice."""

import re

import pytest

from harness import data
from harness.cluster import has_pgvector
from reference import gaussian
from scans import create_index, plan_nodes, vector_text

ROWS, DIMS = 6000, 520
AXES = gaussian(8, DIMS, 1)
QUERY = vector_text(gaussian(1, 8, 99)[0] @ AXES)
NEAR = f"(e <=> {QUERY})"


@pytest.fixture
def db(db):
    """Rows near a subspace of 8 dimensions. A document has four of them."""
    data.create_table(db, "bare", gaussian(ROWS, 8) @ AXES, storage="EXTERNAL")
    db.run("""CREATE TABLE t (id integer PRIMARY KEY, document integer, tenant integer, age real,
                              e real[]);
              ALTER TABLE t ALTER e SET STORAGE EXTERNAL;
              INSERT INTO t SELECT id, id / 4, id % 7, id * 37 % 101 / 100.0, e FROM bare;
              CREATE TABLE q AS SELECT id, e FROM bare WHERE id < 20; ALTER TABLE q ADD UNIQUE (id);
              CREATE TABLE documents AS SELECT DISTINCT document, 'title' AS title FROM t;
              ALTER TABLE documents ADD PRIMARY KEY (document); ANALYZE t, q, documents""")
    create_index(db, "cosine")
    return db


def searched(db, sql, in_order=True):
    """Checks the rows against those without the index. Returns the scan nodes' summed figures."""
    arrange = list if in_order else sorted
    expected = arrange(map(str, db.run(f"SET enable_indexscan = off; {sql}")))
    db.run("RESET enable_indexscan")
    nodes = plan_nodes(db, sql)
    assert nodes, "\n".join(db.column(f"EXPLAIN {sql}"))
    assert expected and arrange(map(str, db.run(sql))) == expected, sql
    counted = ["Rows Verified", "Passes", "Rows Surveyed", "Rows Skipped as Too Near"]
    return {name: sum(node[name] for node in nodes) for name in counted}


def verified(db, sql, in_order=True):
    return searched(db, sql, in_order)["Rows Verified"]


def test_a_score_that_is_monotone_in_the_distance_verifies_few_rows(db):
    for order in [
        "(1 - {})::real DESC",
        "round((1 - {})::numeric, 4) DESC",
        "(100 * {})::integer",
        "1 / (1 + {}) DESC",
        "exp(-{}) DESC",
        "sqrt(2 * {})",
        "coalesce({}, 2)",
        "greatest(1 - {}, 0) DESC",
        "(SELECT 0.5::float8) * {}",
        "current_setting('cpu_tuple_cost')::float8 * (1 - {}) DESC",
    ]:
        sql = f"SELECT id FROM t ORDER BY {order.format(NEAR)}, id LIMIT 10"
        assert verified(db, sql) < 400, order


def test_rows_with_no_distance_come_where_their_score_does(db):
    db.run(f"INSERT INTO t (id, e) VALUES (-1, NULL), (-2, array_fill(0, '{{{DIMS}}}'))")
    fifth = db.value(f"SELECT {NEAR} FROM t ORDER BY 1 OFFSET 4 LIMIT 1")
    sql = f"SELECT id FROM t ORDER BY coalesce({NEAR}, {fifth}), id LIMIT 10"
    assert verified(db, sql) < 200 and db.column(sql)[4] == -1
    sql = f"SELECT id FROM t ORDER BY least(1 - {NEAR}, 5) DESC, id LIMIT 10"
    assert verified(db, sql) < 200 and db.column(sql)[:2] == [-2, -1]


def test_a_weight_of_the_other_sign_gives_the_far_rows(db):
    sql = f"SELECT id FROM t ORDER BY $1 * {NEAR}, id LIMIT 5"
    db.run(f"SET plan_cache_mode = force_generic_plan; PREPARE p (float8) AS {sql}")
    assert plan_nodes(db, "EXECUTE p(2)")[0]["Rows Verified"] < 200
    for weight, order in [(-1, f"{NEAR} DESC"), (0, "id"), ("NULL", "id")]:
        assert db.run(f"EXECUTE p({weight})") == db.run(
            f"SELECT id FROM t ORDER BY {order} LIMIT 5"
        )


def test_a_blend_verifies_only_rows_that_can_win(db):
    db.run("UPDATE t SET age = NULL WHERE id = 7; UPDATE t SET age = age / 2 WHERE id % 3 = 0")
    for order in ["0.8 * {} + 0.2 * age", "(1 - {}) * exp(-age) DESC", "0.01 * {} + age"]:
        found = searched(db, f"SELECT id FROM t ORDER BY {order.format(NEAR)}, id LIMIT 10")
        assert found["Rows Surveyed"] == ROWS and found["Rows Verified"] < 100, order
    deep = f"SELECT id FROM t WHERE tenant > 0 ORDER BY {NEAR} + age, id LIMIT (SELECT 3000)"
    db.run("SET enable_seqscan = off; SET enable_sort = off; SET pgexact.debug_way = index")
    assert searched(db, deep)["Rows Surveyed"] > 0


def test_a_blend_of_two_vectors_uses_both_indexes(db):
    db.run("""ALTER TABLE t ADD f real[]; UPDATE t SET f = e[2:41] WHERE id > 0;
              CREATE INDEX on_f ON t USING exact (f array_l2_ops)""")
    other = f"(f <-> {vector_text(gaussian(1, 40, 5)[0])})"
    sql = f"SELECT id FROM t ORDER BY 9 * {NEAR} + {other}, id LIMIT 10"
    assert verified(db, sql) < 100 and "Second Index" in plan_nodes(db, sql)[0]


def test_a_deep_page_skips_the_near_rows(db):
    [(last, key)] = db.run(f"SELECT {NEAR}, id FROM t ORDER BY 1, 2 OFFSET 999 LIMIT 1")
    for where in [
        f"{NEAR} > {last}",
        f"({NEAR}, id) > ({last}, {key})",
        f"{NEAR} > {last} OR {NEAR} = {last} AND id > {key}",
        f"1 - {NEAR} < (SELECT 1 - {last}::float8)",
    ]:
        found = searched(db, f"SELECT id FROM t WHERE {where} ORDER BY {NEAR}, id LIMIT 10")
        assert found["Rows Skipped as Too Near"] > 500 and found["Rows Verified"] < 500, where


def test_the_best_groups_come_from_a_plain_search(db):
    joined = "t JOIN documents USING (document)"
    distinct = f"SELECT * FROM (SELECT DISTINCT ON (document) id, {NEAR} AS d"
    for sql in [
        f"SELECT document, min({NEAR}) FROM t GROUP BY 1 ORDER BY 2 LIMIT 10",
        f"SELECT document, max(1 - {NEAR}) FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
        f"SELECT document, title, min({NEAR}) FROM {joined} GROUP BY 1, 2 ORDER BY 3 LIMIT 10",
        f"SELECT tenant, min({NEAR}) FROM t GROUP BY 1 ORDER BY 2 LIMIT 3",
        f"{distinct} FROM t ORDER BY document, d, id) s ORDER BY d LIMIT 10",
        f"{distinct} FROM {joined} ORDER BY document, d, id) s ORDER BY d LIMIT 10",
    ]:
        found = searched(db, sql)
        assert found["Rows Verified"] < 200 and found["Rows Surveyed"] == 0, sql


def test_groups_and_ranks_keep_their_plain_search_when_a_pass_is_long(backend_db):
    db, axes = backend_db, gaussian(8, 4096, 1)
    data.create_table(db, "t", gaussian(2000, 8) @ axes, storage="EXTERNAL")
    db.run("ALTER TABLE t ADD tenant integer; UPDATE t SET tenant = id % 7; ANALYZE t")
    create_index(db, "cosine")
    near = f"(e <=> {vector_text(axes[0])})"
    for rows in ["t", f"t WHERE {near} < 0.9"]:
        for sql in [
            f"SELECT tenant, min({near}) FROM {rows} GROUP BY 1 ORDER BY 2 LIMIT 3",
            f"""SELECT * FROM (SELECT DISTINCT ON (tenant) id, {near} AS d FROM {rows}
                  ORDER BY tenant, d) s ORDER BY d LIMIT 3""",
            f"""SELECT * FROM (SELECT id, row_number() OVER (ORDER BY {near}) AS n FROM {rows}) s
                  WHERE n <= 3""",
        ]:
            found = searched(db, sql)
            assert found["Rows Verified"] < 100 and found["Rows Surveyed"] == 0, sql
    assert searched(db, f"SELECT tenant, min({near}) FROM t GROUP BY 1", False)["Rows Surveyed"] > 0


def test_a_loose_threshold_under_a_join_still_stops_at_the_limit(db):
    joined = f"t JOIN documents d USING (document) WHERE d.document < 150 AND {NEAR} < 0.9"
    assert verified(db, f"SELECT id FROM {joined} ORDER BY {NEAR} LIMIT 10") < 400


def test_max_ignores_null_unless_a_group_has_nothing_else(db):
    db.run("INSERT INTO t (id, document) VALUES (-1, -1), (-2, 5), (-3, -1)")
    sql = f"SELECT document, max(1 - {NEAR}) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 4"
    searched(db, sql)
    assert plan_nodes(db, sql, "Exact First of Group") and db.run(sql)[0] == (-1, None)


def test_a_window_stops_at_its_last_rank(db):
    ranked = f"SELECT id, row_number() OVER (ORDER BY {NEAR}) AS n FROM t"
    by_age = "SELECT id, row_number() OVER (ORDER BY age, id) AS n FROM t"
    for sql in [
        f"{ranked} ORDER BY n LIMIT 10",
        f"SELECT * FROM ({ranked}) s WHERE n <= 10",
        f"""SELECT id, sum(1.0 / (60 + n)) FROM (SELECT * FROM ({ranked}) s WHERE n <= 20
              UNION ALL ({by_age} ORDER BY n LIMIT 20)) u GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
    ]:
        assert verified(db, sql) < 200, sql


@pytest.mark.parametrize("work_mem", ["4MB", "64kB"])
def test_each_group_has_only_its_contenders_verified(db, work_mem):
    db.run(f"SET work_mem = '{work_mem}'; UPDATE t SET e = NULL WHERE id IN (4, 8, 9, 10, 11)")
    ranked = f"SELECT id, rank() OVER (PARTITION BY tenant ORDER BY {NEAR}) AS n FROM t"
    assert verified(db, f"SELECT * FROM ({ranked}) s WHERE n <= 3", False) < 200
    assert verified(db, f"SELECT tenant, max(1 - {NEAR}) FROM t GROUP BY 1", False) < 100
    best = f"SELECT DISTINCT ON (document) id FROM t ORDER BY document, {NEAR}, id"
    assert verified(db, best) < ROWS / 3
    counted = ranked.replace(
        "id, rank()", f"count(*) OVER (PARTITION BY tenant ORDER BY {NEAR}), rank()"
    )
    assert not plan_nodes(db, f"SELECT * FROM ({counted}) s WHERE n <= 3")


def test_the_query_vector_may_be_another_rows(db):
    db.run("""CREATE FUNCTION embed(n integer) RETURNS real[] STABLE LANGUAGE plpgsql
                AS 'BEGIN RETURN (SELECT e FROM q WHERE id = n); END'""")
    for start, tables in [
        ("", "t o, t WHERE o.id = 5 AND t.id <> o.id"),
        ("", "t o, t JOIN documents d ON d.document = t.document WHERE o.id = 5"),
        ("WITH o AS (SELECT e FROM q WHERE id = 5)", "t, o"),
        ("WITH o AS MATERIALIZED (SELECT e FROM q WHERE id = 5)", "t, o"),
        ("", "t, embed(5) o (e)"),
    ]:
        assert verified(db, f"{start} SELECT t.id FROM {tables} ORDER BY t.e <=> o.e LIMIT 10") < 60
    pairs = "SELECT q.id, t.id FROM q, t ORDER BY t.e <=> q.e, 1, 2 LIMIT 5 OFFSET 20"
    found = searched(db, pairs)
    assert found["Rows Verified"] < 20 * 80 and found["Passes"] < 6


def test_searches_in_the_select_list_and_for_an_expression_share_passes(db):
    nearest = "SELECT t.id FROM t WHERE t.id <> -1 ORDER BY t.e <=> {} LIMIT 2"
    for sql in [
        f"SELECT q.id, ARRAY({nearest.format('q.e')}) FROM q",
        f"SELECT q.id, ARRAY({nearest.format('l2_normalize(q.e)')}) FROM q",
        f"SELECT q.id, n.id FROM q, LATERAL ({nearest.format('(q.e[2:] || q.e[1])')}) n",
    ]:
        assert searched(db, sql, False)["Passes"] < 6, sql


def test_each_part_of_a_union_is_searched(db):
    parts = "SELECT id, {0} FROM t WHERE tenant = 1 UNION ALL SELECT id, {0} FROM t WHERE age > 0.5"
    assert verified(db, f"SELECT id FROM ({parts.format('e')}) u ORDER BY {NEAR} LIMIT 10") < 200
    assert verified(db, f"{parts.format(NEAR)} ORDER BY 2 LIMIT 10") < 200


def test_a_cast_that_keeps_the_elements_uses_the_index(db):
    if not has_pgvector(db):
        pytest.skip("pgvector is not installed")
    db.run("CREATE TABLE v AS SELECT id, e::vector FROM t; ANALYZE v")
    query = vector_text(gaussian(1, DIMS, 99)[0], "vector")
    for column in ["e", f"(e::vector({DIMS}))"]:
        db.run(f"""DROP INDEX IF EXISTS on_v;
                   CREATE INDEX on_v ON v USING exact ({column} vector_l2_ops)""")
        for order in [f"e <-> {query}", f"e::vector({DIMS}) <-> {query}", f"e::real[] <-> {QUERY}"]:
            assert verified(db, f"SELECT id FROM v ORDER BY {order} LIMIT 10") < 200


def test_a_join_whose_filter_is_underestimated_keeps_the_index(db):
    rows = "SELECT id FROM t JOIN documents USING (document) WHERE lower(title) = 'title'"
    for more in ["", "AND coalesce(tenant, 0) < 9"]:
        assert verified(db, f"{rows} {more} ORDER BY {NEAR}, id LIMIT 50") < 200


def test_rows_that_a_join_drops_are_not_verified(db):
    for join in [
        "generate_series(1, 3) n ON n = id % 2000",
        "unnest('{5,900}'::integer[]) n ON n = document",
        "documents d ON d.document = t.document AND d.document % 500 = 1",
    ]:
        assert verified(db, f"SELECT id FROM t JOIN {join} ORDER BY {NEAR}, id LIMIT 10") <= 12


def test_outer_joins_and_ordered_subqueries_keep_the_index(db):
    for rows in [
        f"t LEFT JOIN documents USING (document) ORDER BY {NEAR}",
        f"documents RIGHT JOIN t USING (document) ORDER BY {NEAR}",
        f"(SELECT *, {NEAR} AS d FROM t ORDER BY d) s JOIN documents USING (document) ORDER BY d",
        f"""(SELECT *, {NEAR} AS d FROM t ORDER BY d) s LEFT JOIN documents USING (document)
            ORDER BY d""",
    ]:
        assert verified(db, f"SELECT id, title FROM {rows} LIMIT 10") < 200, rows


def test_groups_by_the_primary_key_come_from_a_plain_search(db):
    sql = f"""SELECT id, count(title) FROM t LEFT JOIN documents d ON d.document % 500 = tenant
              GROUP BY id ORDER BY {NEAR} LIMIT 10"""
    assert verified(db, sql) < 200


def test_groups_by_the_primary_key_keep_the_order_of_their_ties(db):
    sql = f"SELECT id, count(*) FROM t GROUP BY id ORDER BY {NEAR}, id LIMIT 10"
    assert verified(db, sql) < 200 and "Sort" not in str(db.column(f"EXPLAIN {sql}"))


def test_a_total_for_the_pager_needs_no_distances(db):
    sql = (
        f"SELECT id, count(*) OVER () FROM t WHERE tenant > 1 ORDER BY {NEAR}, id LIMIT 10 OFFSET 5"
    )
    assert verified(db, sql) < 200
    assert "count(*)" in "".join(db.column(f"EXPLAIN (VERBOSE) {sql}"))


def test_a_threshold_in_another_order_uses_the_index_only_if_it_is_tight(db):
    def within(limit):
        return f"SELECT id FROM t WHERE {NEAR} < {limit} ORDER BY id LIMIT 20"

    tight = db.value(f"SELECT {NEAR} FROM t ORDER BY 1 LIMIT 1 OFFSET 5")
    assert verified(db, within(tight)) < 200
    assert plan_nodes(db, within(1.5)) == []


def test_either_of_two_thresholds_takes_a_search_for_each(db):
    other = f"(e <=> {vector_text(gaussian(1, 8, 98)[0] @ AXES)})"
    for where in [f"{NEAR} < 0.1 OR {other} < 0.1", f"{NEAR} < 0.1 OR 1 - {NEAR} > 0.88"]:
        found = searched(db, f"SELECT id FROM t WHERE {where}", in_order=False)
        assert found["Rows Verified"] < 300 and found["Passes"] >= 2


def test_groups_by_a_json_key_have_only_their_contenders_verified(db):
    db.run("""ALTER TABLE t ADD meta jsonb;
              UPDATE t SET meta = jsonb_build_object('lang', tenant, 'id', id); ANALYZE t""")
    rank = f"row_number() OVER (PARTITION BY meta->>'lang' ORDER BY {NEAR})"
    assert (
        verified(db, f"SELECT id FROM (SELECT id, {rank} AS n FROM t) r WHERE n <= 3", False) < 200
    )


def test_like_and_unlike_and_a_decay_verify_few_rows(db):
    other = f"(e <=> {vector_text(gaussian(1, 8, 98)[0] @ AXES)})"
    for order in [f"{NEAR} - 0.5 * {other}", f"(1 - {NEAR}) * exp(-id / 8e3) DESC"]:
        assert verified(db, f"SELECT id FROM t ORDER BY {order} LIMIT 10") < 200


@pytest.mark.parametrize("place", ["backend"])
def test_explain_says_why_the_index_is_not_used(db):
    def notes(rest):
        lines = db.column(f"EXPLAIN SELECT 1 FROM {rest}")
        return [line for line in lines if re.match("Exact Index Not Us(able|ed): t_cosine, ", line)]

    top = "t ORDER BY {} LIMIT 10".format
    outer_union = """generate_series(1, 9) n LEFT JOIN (SELECT id, e, age + 1 AS extra FROM t
                       UNION ALL SELECT id, e, age + 2 FROM t) u ON id = n"""
    for rest, reason in [
        (top(f"e <-> {QUERY}"), "it is for cosine distance and the order is by L2 distance"),
        (top(f"e <+> {QUERY}"), "by L1 distance"),
        (top("e <=> ARRAY[random()]"), "the query vector is volatile"),
        (top(f"e::numeric[] <=> {QUERY}"), "casts or changes the column"),
        (top(f"{NEAR} DESC"), "farthest rows first"),
        (top(f"tenant, {NEAR}"), "not in the first sort key"),
        (top(f"sin({NEAR})"), "no known bounds"),
        (f"t WHERE e <-> {QUERY} < 1", "the condition is by L2 distance"),
        (f"t WHERE {NEAR} > 1", "keeps the farthest rows"),
        (f"t WHERE {NEAR} < 0.1 OR tenant = 1", "not a limit on a distance"),
        (f"t WHERE {NEAR} < age", "more of the row"),
        (f"{outer_union} ORDER BY {NEAR} + extra LIMIT 1", "an outer join may add rows"),
        (f"{outer_union} WHERE coalesce({NEAR}, 0) < extra", "the condition"),
        (f"t JOIN generate_series(1, 9) n ON n = {NEAR}", "not a limit on a distance"),
        (
            f"t WHERE id = 5 ORDER BY {NEAR} LIMIT 1",
            "Not Used: t_cosine, because the planner expects",
        ),
        (f"t TABLESAMPLE system (50) ORDER BY {NEAR} LIMIT 1", "sampled"),
        (f"t GROUP BY tenant ORDER BY avg({NEAR}) LIMIT 1", "need every row"),
        (f"documents LEFT JOIN t USING (document) ORDER BY {NEAR} LIMIT 1", "an outer join"),
        (f"(SELECT e FROM t OFFSET 0) s ORDER BY {NEAR} LIMIT 1", "in a subquery"),
        (f"(WITH c AS MATERIALIZED (TABLE t) SELECT FROM c WHERE {NEAR} < 0.1) s", "in a subquery"),
    ]:
        [note] = notes(rest)
        assert reason in note, rest
    assert notes(top(NEAR)) == notes(top("id")) == []
    db.run("SET enable_indexscan = off")
    assert "enable_indexscan is off" in notes(top(NEAR))[0]


@pytest.mark.parametrize("place", ["backend"])
def test_explain_names_the_filter_column_that_a_filter_needs(db):
    db.run("ALTER TABLE t ADD meta jsonb, ADD title text")
    for where, advice in [
        ("tenant = 3", "on tenant"),
        ("(tenant = 3 OR age < 0.5)", "on tenant, age"),
        ("meta->>'lang' = 'en'", "on meta"),
        ("(meta->>'year')::integer > 2000", "on ((meta ->> 'year'::text))::integer"),
        ("title LIKE 'a%'", "on (title ~~ 'a%'::text)"),
        ("title LIKE (SELECT 'a%')", "suits no filter column"),
    ]:
        sql = f"SELECT id FROM t WHERE {where} ORDER BY {NEAR} LIMIT 10"
        [line] = plan_nodes(db, sql, options="COSTS")[0]["Filter Outside Pass"]
        assert line.endswith(advice)
