// The differences between PostgreSQL's versions in paths, plan nodes and EXPLAIN. Any of these
// functions may raise a PostgreSQL error.
#pragma once

#include "extension/pg/boundary.h"

extern "C" {
#include <executor/executor.h>
#include <optimizer/appendinfo.h>
#include <optimizer/pathnode.h>
#include <rewrite/rewriteManip.h>
#include <tcop/tcopprot.h>
#include <utils/lsyscache.h>
}

namespace pgexact::compat {

inline void disable_twice([[maybe_unused]] Path& path) {
#if PG_VERSION_NUM >= 180000
  path.disabled_nodes = 2;
#endif
}

// An equivalence class's members, including those of a partition or other child in `relids`.
inline List* members_of(EquivalenceClass* equivalents, [[maybe_unused]] Relids relids) {
#if PG_VERSION_NUM >= 180000
  List* members = NIL;
  EquivalenceMemberIterator iterator;
  setup_eclass_member_iterator(&iterator, equivalents, relids);
  while (EquivalenceMember* member = eclass_member_iterator_next(&iterator)) {
    members = lappend(members, member);
  }
  return members;
#else
  return equivalents->ec_members;
#endif
}

inline bool is_descending(const PathKey& key) {
#if PG_VERSION_NUM >= 180000
  return key.pk_cmptype == COMPARE_GT;
#else
  return key.pk_strategy == BTGreaterStrategyNumber;
#endif
}

// The operator that sorts this type as the key does, or InvalidOid.
inline Oid order_operator(const PathKey& key, Oid type) {
  return get_opfamily_member(key.pk_opfamily, type, type,
                             is_descending(key) ? BTGreaterStrategyNumber : BTLessStrategyNumber);
}

// The expression must not be volatile.
inline PathKey* make_pathkey(PlannerInfo* root, Expr* expression, Oid order, bool nulls_first) {
#if PG_VERSION_NUM >= 160000
  const List* usual = build_expression_pathkey(root, expression, order, nullptr, true);
#else
  const List* usual =
      build_expression_pathkey(root, expression, root->nullable_baserels, order, nullptr, true);
#endif
  const auto* key = as<PathKey>(linitial(usual));
#if PG_VERSION_NUM >= 180000
  return make_canonical_pathkey(root, key->pk_eclass, key->pk_opfamily, key->pk_cmptype,
                                nulls_first);
#else
  return make_canonical_pathkey(root, key->pk_eclass, key->pk_opfamily, key->pk_strategy,
                                nulls_first);
#endif
}

// An expression on a partitioned or other parent table, rewritten for one of its descendants.
inline Node* for_child(PlannerInfo* root, Node* expression, RelOptInfo* child) {
#if PG_VERSION_NUM >= 160000
  return adjust_appendrel_attrs_multilevel(root, expression, child, child->top_parent);
#else
  return adjust_appendrel_attrs_multilevel(root, expression, child->relids,
                                           child->top_parent_relids);
#endif
}

// As if no outer join could make its columns NULL. for_child() raises an error for such a column if
// a branch of a UNION ALL computes it.
inline Node* below_outer_joins([[maybe_unused]] const PlannerInfo* root, Node* expression) {
#if PG_VERSION_NUM >= 160000
  return remove_nulling_relids(expression, root->outer_join_rels, nullptr);
#else
  return expression;
#endif
}

// The join of all the query's tables, or its only one.
inline RelOptInfo* joined_rel(PlannerInfo* root) {
#if PG_VERSION_NUM >= 160000
  Relids all = root->all_query_rels;
#else
  Relids all = root->all_baserels;
#endif
  int only = 0;
  return bms_get_singleton_member(all, &only) ? find_base_rel(root, only)
                                              : find_join_rel(root, all);
}

// The columns that a plan groups by, in the order of the path keys for groups.
inline List* group_clause(const PlannerInfo* root) {
#if PG_VERSION_NUM >= 160000
  return root->processed_groupClause;
#else
  return root->parse->groupClause;
#endif
}

inline Path* subquery_scan_path(PlannerInfo* root, RelOptInfo* rel, Path* inside, List* pathkeys) {
#if PG_VERSION_NUM >= 160000
  return &create_subqueryscan_path(root, rel, inside, false, pathkeys, rel->lateral_relids)->path;
#else
  return &create_subqueryscan_path(root, rel, inside, pathkeys, rel->lateral_relids)->path;
#endif
}

// What a condition that can stop the window compares this function with, or null.
inline Expr* run_limit([[maybe_unused]] const WindowClause& window, const WindowFunc& function) {
#if PG_VERSION_NUM >= 170000
  if (function.runCondition != NIL)
    return as<WindowFuncRunCondition>(linitial(function.runCondition))->arg;
#else
  for (const OpExpr* condition : items<OpExpr>(window.runCondition)) {
    const std::span<Expr* const> sides =
        items<Expr>(IsA(condition, OpExpr) ? condition->args : NIL);
    for (size_t i = 0; i < sides.size(); ++i) {
      if (equal(sides[i], &function)) return sides[1 - i];
    }
  }
#endif
  return nullptr;
}

// A hash table of virtual tuples, each with a group_number(). The arrays must outlive it.
inline TupleHashTable make_group_table(PlanState& node, TupleDesc columns, AttrNumber* numbers,
                                       const Oid* equalities, Oid* collations,
                                       MemoryContext for_rows) {
  Oid* comparisons = nullptr;
  FmgrInfo* hashes = nullptr;
  execTuplesHashPrepare(columns->natts, equalities, &comparisons, &hashes);
  MemoryContext briefly = node.ps_ExprContext->ecxt_per_tuple_memory;
#if PG_VERSION_NUM >= 180000
  return BuildTupleHashTable(&node, columns, &TTSOpsVirtual, columns->natts, numbers, comparisons,
                             hashes, collations, 256, sizeof(size_t), CurrentMemoryContext,
                             for_rows, briefly, false);
#else
  return BuildTupleHashTableExt(&node, columns, columns->natts, numbers, comparisons, hashes,
                                collations, 256, sizeof(size_t), CurrentMemoryContext, for_rows,
                                briefly, false);
#endif
}

inline size_t& group_number(TupleHashTable table, TupleHashEntry entry,
                            [[maybe_unused]] bool is_new) {
#if PG_VERSION_NUM >= 180000
  return *static_cast<size_t*>(TupleHashEntryGetAdditional(table, entry));
#else
  if (is_new) entry->additional = MemoryContextAlloc(table->tablecxt, sizeof(size_t));
  return *static_cast<size_t*>(entry->additional);
#endif
}

// Has the executor call `note` before each run of a plan, and tell it whether all rows are wanted.
template <void (*note)(const QueryDesc*, bool)>
void call_before_runs() {
  static const ExecutorRun_hook_type next =
      ExecutorRun_hook != nullptr ? ExecutorRun_hook : standard_ExecutorRun;
  // Before version 18 there is one more argument.
  ExecutorRun_hook = [](QueryDesc* query, ScanDirection direction, uint64 count, auto... others) {
    note(query, count == 0);
    next(query, direction, count, others...);
  };
}

// Runs a plan that has been started, until its rows end or its receiver wants no more.
inline void run_plan(QueryDesc* query) {
#if PG_VERSION_NUM >= 180000
  ExecutorRun(query, ForwardScanDirection, 0);
#else
  ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
}

// Has EXPLAIN call `print` after each plan. Before version 18 it can do so only in the text format,
// and not for EXECUTE.
template <void (*print)(ExplainState*)>
void print_after_plans() {
#if PG_VERSION_NUM >= 180000
  static const explain_per_plan_hook_type next = explain_per_plan_hook;
  explain_per_plan_hook = [](PlannedStmt* plan, IntoClause* into, ExplainState* out,
                             const char* sql, ParamListInfo values, QueryEnvironment* environment) {
    if (next != nullptr) next(plan, into, out, sql, values, environment);
    print(out);
  };
#else
#if PG_VERSION_NUM >= 170000
  constexpr ExplainOneQuery_hook_type usual = standard_ExplainOneQuery;
#else
  constexpr ExplainOneQuery_hook_type usual =
      [](Query* query, int options, IntoClause* into, ExplainState* out, const char* sql,
         ParamListInfo values, QueryEnvironment* environment) {
        const BufferUsage before = pgBufferUsage;
        instr_time start;
        instr_time taken;
        INSTR_TIME_SET_CURRENT(start);
        PlannedStmt* plan = pg_plan_query(query, sql, options, values);
        INSTR_TIME_SET_CURRENT(taken);
        INSTR_TIME_SUBTRACT(taken, start);
        BufferUsage used{};
        BufferUsageAccumDiff(&used, &pgBufferUsage, &before);
        ExplainOnePlan(plan, into, out, sql, values, environment, &taken,
                       out->buffers ? &used : nullptr);
      };
#endif
  static const ExplainOneQuery_hook_type next =
      ExplainOneQuery_hook != nullptr ? ExplainOneQuery_hook : usual;
  ExplainOneQuery_hook = [](Query* query, int options, IntoClause* into, ExplainState* out,
                            const char* sql, ParamListInfo values, QueryEnvironment* environment) {
    next(query, options, into, out, sql, values, environment);
    if (out->format == EXPLAIN_FORMAT_TEXT) print(out);
  };
#endif
}

}  // namespace pgexact::compat
