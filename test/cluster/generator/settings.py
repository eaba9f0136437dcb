"""What a session may have set."""

from generator.spaces import WRITABLE

# Each case starts from these.
SESSION = {
    "jit": "off",
    "statement_timeout": "10s",
    "min_parallel_table_scan_size": 0,
    "parallel_tuple_cost": 0,
    "geqo_pool_size": 4,
    "geqo_generations": 4,
    "app.tenant": 3,
    # An approximate index that took a search would then lose most of its rows.
    "hnsw.ef_search": 1,
}
PLAN_TYPES = "incremental_sort hashjoin mergejoin nestloop memoize material bitmapscan hashagg"
COSTS = "seq_page random_page cpu_tuple cpu_index_tuple cpu_operator"
# name: (how often it is set, its values). These must not change a result.
PLANNER = {
    "enable_seqscan": (0.7, ["off"]),
    "enable_sort": (0.65, ["off"]),
    **{f"enable_{name}": (0.2, ["off"]) for name in PLAN_TYPES.split()},
    "enable_indexonlyscan": (0.05, ["off"]),
    "enable_partition_pruning": (0.05, ["off"]),
    "enable_partitionwise_join": (0.3, ["on"]),
    "enable_partitionwise_aggregate": (0.2, ["on"]),
    **{f"{name}_cost": (0.04, [0, 0, 1e-9, 1000]) for name in COSTS.split()},
    "effective_cache_size": (0.03, ["8kB"]),
    "cursor_tuple_fraction": (0.2, [0, 1]),
    "work_mem": (0.3, ["64kB"]),
    "geqo_threshold": (0.15, [2, 3]),
    "geqo_seed": (0.3, [0.3, 0.7]),
    "join_collapse_limit": (0.1, [1, 20]),
    "from_collapse_limit": (0.1, [1, 20]),
    "parallel_setup_cost": (0.08, [0]),
    # The leader would read a small table before its workers had started.
    "parallel_leader_participation": (0.6, ["off"]),
    "pgexact.enable_scan_node": (0.1, ["off"]),
    # These tables are too small for a search to miss a row. test_recall.py has one that is not.
    "pgexact.recall": (0.25, [0.5, 0.95]),
    # Parallel workers are slow to start, so that way is drawn less often.
    "pgexact.debug_way": (
        0.5,
        [*["index", "masked_index", "listed_rows", "table"] * 3, "parallel"],
    ),
}
ZONES = ["Europe/Berlin", "America/Sao_Paulo", "Pacific/Apia", "Asia/Kolkata"]
# These may change a result, but in the same way with and without an index.
CONTEXT = {
    "extra_float_digits": (0.25, [0, -3, -14, 3]),
    "DateStyle": (0.2, ["SQL, DMY", "Postgres, MDY", "German"]),
    "IntervalStyle": (0.1, ["sql_standard", "iso_8601"]),
    "TimeZone": (0.5, ZONES),
    "bytea_output": (0.05, ["escape"]),
    "quote_all_identifiers": (0.05, ["on"]),
    "standard_conforming_strings": (0.05, ["off"]),
    "transform_null_equals": (0.05, ["on"]),
    "search_path": (0.05, ["shadow, public, pg_catalog"]),
    "pgexact.batch_memory": (0.05, ["1MB"]),
    "app.tenant": (0.3, [0, 1, 9, 77]),
    "role": (0.12, ["member", "stranger"]),
}
CHANGES = [
    "UPDATE {} SET e = e[3:] || e[:2] WHERE id % 40 = 3",
    "UPDATE {} SET g = 3 WHERE id % 40 = 4",
    "DELETE FROM {} WHERE id % 13 = 0",
    "INSERT INTO {} SELECT id + 1000, e, g, price FROM q",
]


def drawn(draft, choices):
    return {name: draft.pick(*of) for name, (share, of) in choices.items() if draft.chance(share)}


def changes(draft):
    """Writes that come earlier in the transaction."""
    if draft.shows_places or not draft.chance(0.04):
        return []
    return [draft.pick(*CHANGES).format(draft.pick(*WRITABLE))]


def as_sql(settings, is_local=True):
    calls = (f"set_config('{name}', '{value}', {is_local})" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}"
