"""The ways to send a statement. Each returns (what to run first, what to explain, the steps)."""

import re

MOVES = ["FETCH 1", "FETCH 4", "FETCH 90", "MOVE 20"]
SCROLLS = ["FETCH BACKWARD 2", "FETCH ABSOLUTE 3", "FETCH LAST", "FETCH FIRST", "FETCH RELATIVE 0"]
# A cursor does not see these.
WRITES = ["DELETE FROM few WHERE id % 2 = 0", "UPDATE t SET e = '{1,1,1,1,1}' WHERE id % 30 = 1"]


def directly(draft, statement):
    return [], statement.sql, [statement.sql]


def _prepare_and_execute(draft, sql):
    types, values = zip(("integer", "0"), *draft.parameters, strict=True)
    types, values = (", ".join([*part[1:], part[0]]) for part in (types, values))
    return f"PREPARE p ({types}) AS {sql}", f"EXECUTE p ({values})"


def prepared(draft, statement):
    draft.needs["plan_cache_mode"] = draft.pick(*["force_generic_plan"] * 3, "force_custom_plan")
    prepare, call = _prepare_and_execute(draft, statement.sql)
    # The second run finds what the first left in the plan.
    runs = 1 if statement.writes else draft.pick(1, 1, 1, 2)
    return [prepare], call, [call] * runs


def cursor(draft, statement):
    scrolls = draft.chance(0.6)
    kind = draft.pick("SCROLL", "SCROLL", "") if scrolls else "NO SCROLL"
    declare = f"DECLARE c {kind} CURSOR FOR {statement.sql}"
    if draft.stops_early:
        moves = ["FETCH 1", "FETCH 2"]
    elif statement.is_ordered:
        moves = [draft.pick(*MOVES, *SCROLLS * scrolls) for _ in range(5)]
    else:
        moves = ["FETCH ALL", "FETCH BACKWARD ALL"][: 1 + scrolls]
    steps = [f"{move} c" for move in moves]
    if draft.chance(0.1):
        steps.insert(1, draft.pick(*WRITES))
    return [declare], declare, steps


def plpgsql(draft, statement):
    """SELECT INTO reads one row, and its plan is not told so."""
    draft.needs["plan_cache_mode"] = draft.pick("force_generic_plan", "auto")
    variables = "".join(
        f"p{n + 1} {t} = {value}; " for n, (t, value) in enumerate(draft.parameters)
    )
    keep = "seen = seen || to_jsonb(r)"
    body = f"FOR r IN {statement.sql} LOOP {keep}; END LOOP"
    if statement.is_ordered and (draft.stops_early or draft.chance(0.7)):
        body = f"{statement.sql} INTO r; {keep}"
    block = f"""DO $do$DECLARE {variables}r record; seen jsonb[] = '{{}}'; BEGIN {body};
                PERFORM set_config('app.seen', seen::text, true); END$do$"""
    # A block cannot be explained, so the oracle judges its errors by this statement's plan.
    prepare, call = _prepare_and_execute(draft, re.sub(r"\bp(\d+)\b", r"$\1", statement.sql))
    return [prepare], call, [block, "SELECT unnest(current_setting('app.seen')::jsonb[])"]


# Each with its name for a parameter, if it can have any.
CARRIERS = [
    *[(directly, None)] * 10,
    *[(prepared, "${}")] * 6,
    *[(cursor, None), (plpgsql, "p{}")] * 2,
]
