"""Conditions on a JSON filter column, or on a key that is one, run inside the pass."""

import pytest

from harness import data
from reference import gaussian, raises
from scans import assert_same_rows, assert_verified, plan_nodes, vector_text

ROWS = 6000
NEAR = f"e <-> {vector_text(gaussian(1, 24, 99)[0])}"
# Each keeps the 12 rows of one tenant.
BY_TENANT = [
    "m->>'tenant' = 't7'",
    "'t7' = m #>> '{tenant}'",
    "m->>(SELECT 'tenant') = ANY ('{t7,none}')",
    "m::jsonb->'tenant' = '\"t7\"'",
    "(m::jsonb)['tenant'] IN ('\"t7\"', '\"none\"')",
    "jsonb_extract_path_text(m::jsonb, 'tenant') IN ('t7', 'none')",
    'm::jsonb @> \'{"tenant": "t7"}\'',
    "m::jsonb @> jsonb_build_object('tenant', 't' || 7)",
    'm::jsonb @@ \'$.tenant == "t7" || $.tenant == "none"\'',
    "m::jsonb @? '$ ? (@.tenant == \"t7\")'",
    "jsonb_path_match(m::jsonb, '$.tenant == $value', '{\"value\": \"t7\"}')",
]
BY_OTHER_KEYS = [
    "m #>> '{owner,id}' = '7'",
    "(m->'owner'->>'id')::integer = 7",
    "(m->'owner'->>'id')::float8 = ANY ('{7,0.5}')",
    'm::jsonb @> \'{"owner": {"id": 7.0}}\'',
    "m::jsonb->'tags' @> '[\"g7\"]'",
    "m::jsonb->'tags' @> '\"g7\"'",
    "m::jsonb->'tags' ? 'g7'",
    "m::jsonb->'tags' ?| '{g7,none}'",
    "m::jsonb->'tags' ?& '{g7,all}'",
    "m::jsonb @? '$.tags[*] ? (@ == \"g7\")'",
    "m::jsonb @@ '$.lang == \"l1\" && $.owner.id == 7 || $.owner.id == 7'",
]


def create_table(db, sql_type, columns):
    data.create_table(db, "bare", gaussian(ROWS, 24))
    db.run(f"""CREATE TABLE t AS SELECT id, e, json_build_object('tenant', 't' || id % 500,
                 'lang', 'l' || id % 3, 'owner', json_build_object('id', id % 500),
                 'tags', ARRAY['all', 'g' || id % 500])::{sql_type} AS m FROM bare;
               CREATE INDEX i ON t USING exact (e array_l2_ops, {columns}); ANALYZE t""")


def add_documents(db, documents):
    """Returns the new rows' ids, which follow the table's last."""
    first = db.value("SELECT max(id) + 1 FROM t")
    for number, document in enumerate(documents, first):
        db.run("INSERT INTO t SELECT $1, e, $2 FROM t WHERE id = $1 % 99", number, document)
    return list(range(first, first + len(documents)))


def kept_in_pass(db, where):
    """Also checks the rows."""
    sql = f"SELECT id, {NEAR} FROM t WHERE {where} ORDER BY 2 LIMIT 30"
    ids = assert_same_rows(db, sql)
    db.run("SET pgexact.debug_way = index")
    [node] = plan_nodes(db, sql)
    return node.get("Rows Kept in Pass"), ids


@pytest.mark.parametrize("sql_type", ["jsonb", "json"])
def test_every_spelling_uses_the_documents_column(db, sql_type):
    create_table(db, sql_type, "m")
    for where in BY_TENANT + BY_OTHER_KEYS:
        kept, ids = kept_in_pass(db, where)
        assert len(ids) == 12 and 12 <= kept <= 60, where
    assert_verified(db, "i")


def test_every_spelling_uses_the_keys_column(db):
    create_table(db, "jsonb", "(m->>'tenant')")
    for where in BY_TENANT:
        assert kept_in_pass(db, where)[0] == 12, where


@pytest.mark.parametrize("columns", ["m", "(m->>'tenant')"])
def test_values_that_json_holds_equal_are_kept(backend_db, columns):
    db = backend_db
    create_table(db, "jsonb", columns)
    odd = ["7", "7.0", '"7"', '" 7"', '["t7"]', '{"t7": 1}', "null"]
    documents = [f'{{"tenant": {value}}}' for value in odd] + ['[{"tenant": "t7"}]', '"t7"']
    add_documents(db, documents)
    for where, added in {
        "m->>'tenant' = '7'": [0, 2],
        "m->>'tenant' = '7.0'": [1],
        "m @> '{\"tenant\": 7}'": [0, 1],
        "m->>'tenant' = '[\"t7\"]'": [4],
        "m->'tenant' = 'null'": [6],
        "m->'tenant' ? 't7'": [4, 5],
        "m @@ '$.tenant == \"t7\"'": [4, 7],
        "m @> '\"t7\"'": [8],
    }.items():
        assert sorted(n - ROWS for n in kept_in_pass(db, where)[1] if n >= ROWS) == added, where
    assert_verified(db, "i")


@pytest.mark.parametrize("sql_type", ["jsonb", "json"])
@pytest.mark.parametrize("columns", ["m", "(m->>'n')", "m, (m->>'n')", "(m::jsonb->>'n')"])
def test_values_that_a_cast_to_jsonb_respells_are_kept(backend_db, sql_type, columns):
    db = backend_db
    create_table(db, sql_type, columns)
    spellings = {
        "7.0": ["7.0", "70e-1", '"7.0"'],
        "100": ["100", "1e2", "1E+2"],
        "0": ["0", "-0"],
        "x": ['"x"', r'"\u0078"'],
        "[1, 2]": ["[1, 2]", "[1,2]"],
    }
    added = {
        text: add_documents(db, [f'{{"n":{value}}}' for value in values])
        for text, values in spellings.items()
    }
    for text, rows in added.items():
        for where in [
            f"m::jsonb->>'n' = '{text}'",
            f"(m->'n')::jsonb #>> '{{}}' IN ('{text}', 'none')",
            f"m::jsonb::json->>'n' = '{text}'",
        ]:
            assert sorted(kept_in_pass(db, where)[1]) == rows, where


def test_any_spelling_of_a_number_is_kept_by_a_cast(backend_db):
    db = backend_db
    create_table(db, "json", "m")
    spellings = ['"+7"', '" 07 "']
    if int(db.value("SHOW server_version_num")) >= 160000:
        spellings += ['"0x7"', '"0b111"', '"0o7"', '"0_7"']
    add_documents(db, [f'{{"n":{value}}}' for value in spellings])
    assert len(kept_in_pass(db, "(m->>'n')::integer = 7")[1]) == len(spellings)


def test_documents_that_no_signature_can_describe_are_stored_and_found(backend_db):
    db = backend_db
    create_table(db, "json", "m")
    db.run(r"""INSERT INTO t SELECT -1, e, (SELECT json_object_agg('k' || n, n)
                 FROM generate_series(1, 900) n) FROM t WHERE id = 0;
               INSERT INTO t SELECT -2, e, '{"a": {"x": 1}, "a": {"y": 1e999999}}'
                 FROM t WHERE id = 1""")
    assert kept_in_pass(db, "m->>'k777' = '777'")[1] == [-1]
    assert kept_in_pass(db, "m #>> '{a,y}' = '1e999999'")[1] == [-2]
    db.run(r"""INSERT INTO t SELECT -3, e, '{"a": "\u0000"}' FROM t WHERE id = 2""")
    assert_verified(db, "i")


def test_strings_with_their_own_equality_are_filter_columns(backend_db):
    db = backend_db
    data.create_table(db, "bare", gaussian(ROWS, 24))
    db.run("""CREATE EXTENSION citext; CREATE DOMAIN address AS citext;
              CREATE TABLE t AS SELECT id, e, ('W' || id % 500)::char(9) AS code,
                ('W' || id % 500)::name AS label, ('W' || id % 500)::address AS mail FROM bare;
              CREATE INDEX ON t USING exact (e array_l2_ops, code, label, mail); ANALYZE t""")
    for where in ["code = 'W7  '", "label = 'W7'", "label IN ('W7', 'w8')", "mail = 'w7'"]:
        assert kept_in_pass(db, where)[0] == 12, where
    with raises("42804", "beside the vector"):
        db.run("CREATE INDEX ON t USING exact (e array_l2_ops) INCLUDE (mail)")
