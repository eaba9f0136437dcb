"""Statements that lock or change the rows that a search finds."""

from generator.draft import Statement
from generator.expressions import Scope
from generator.searches import outer_rows, search
from generator.spaces import ARRAYS, WRITABLE


def _write(draft, outer, *forms, check=""):
    draft.space = ARRAYS
    scope, target = Scope(draft, o=outer), draft.pick(*WRITABLE)
    sql = scope.expand(
        *forms,
        target=target,
        outer=lambda: outer_rows(draft),
        small=draft.pick("q", "arrivals", "arrivals"),
        search=lambda: search(draft).sql,
        lock=draft.pick("SHARE", "UPDATE", "UPDATE SKIP LOCKED"),
        number=draft.pick(1, 2, 12),
    )
    return Statement(sql, writes=True, check=check.format(target))


def lock(draft):
    draft.shows_places = True
    return _write(
        draft,
        "",
        """SELECT a.id, a.ctid, a.tableoid FROM {target} a WHERE {filters}
           ORDER BY {order}, 1 LIMIT 5 FOR {lock}""",
    )


def write(draft):
    return _write(
        draft,
        "",
        "UPDATE {target} a SET g = -g WHERE {filters} AND {threshold} RETURNING a.id, a.g, {score}",
        """UPDATE {target} a SET (g, price) = (SELECT a.g + 1, {score}::text)
           WHERE {threshold} RETURNING a.id, a.g""",
        "UPDATE {target} a SET e = '{0,1,0,1,0}' WHERE {filters} AND {threshold} RETURNING a.id",
        "DELETE FROM {target} a WHERE {condition} RETURNING a.id",
        "INSERT INTO likes SELECT id, 0 FROM ({search}) n RETURNING id",
    )


def write_with_join(draft):
    return _write(
        draft,
        "o",
        "DELETE FROM {target} a USING {outer} WHERE {threshold} RETURNING a.id",
        "UPDATE {small} o SET g = o.g + 1 FROM {target} a WHERE {threshold} RETURNING o.id, o.g",
        "DELETE FROM {small} o WHERE EXISTS (SELECT {rows} AND {threshold}) RETURNING o.id",
        """UPDATE {small} o SET price = (SELECT a.id {rows} ORDER BY {order}, 1 LIMIT 1)
           RETURNING id, price""",
    )


def merge(draft):
    return _write(
        draft,
        "o",
        """MERGE INTO {target} a USING (SELECT * FROM q WHERE id = {number}) o ON {threshold}
           WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (-1)""",
        """MERGE INTO arrivals o USING {target} a ON {threshold} AND a.id / 20 = o.id
           AND a.id % 20 = 4 WHEN MATCHED THEN UPDATE SET price = a.id""",
        check="SELECT count(*), sum(id)::text FROM {} UNION ALL SELECT id, price FROM arrivals",
    )


def current_of(draft):
    """A cursor's rows are changed one by one."""
    draft.space, draft.parameter = ARRAYS, None
    table, rows = draft.pick("q", "q", "t", "few", "parted"), draft.pick(2, 17)
    if table == "q":
        draft.shows_places = True
        query = Scope(draft, o="o").expand(
            "SELECT o.id, (SELECT a.id {rows} ORDER BY {order}, 1 LIMIT 1) FROM q o",
            """SELECT o.id FROM q o, LATERAL (SELECT a.id {rows} AND a.id <> o.id
               ORDER BY {order}, 1 LIMIT 1) n FOR UPDATE OF o""",
        )
    elif draft.chance(0.5):
        query = Scope(draft).expand(
            "SELECT id FROM {x} a WHERE {filters} ORDER BY {order}, id FOR UPDATE", x=table
        )
    else:
        query = Scope(draft).expand("SELECT id FROM {x} a WHERE id < 99 AND {threshold}", x=table)
        rows = 999
    sql = f"""DO $do$DECLARE c NO SCROLL CURSOR FOR {query}; r record; BEGIN OPEN c;
                FOR i IN 1..{rows} LOOP FETCH c INTO r; EXIT WHEN NOT FOUND;
                  UPDATE {table} SET price = 'saw ' || r.id WHERE CURRENT OF c;
                END LOOP; END$do$"""
    return Statement(sql, writes=True, check=f"SELECT id, price FROM {table} WHERE price ~ 'saw'")
