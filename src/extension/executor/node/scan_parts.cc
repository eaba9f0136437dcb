#include "extension/executor/node/scan_parts.h"

#include "extension/offload/settings.h"

namespace pgexact::node {
namespace {

PlanState* begin_child(CustomScanState& node, void* plan, int flags) {
  return pg([&] {
    PlanState* child = ExecInitNode(as<Plan>(plan), node.ss.ps.state, flags);
    node.custom_ps = lappend(node.custom_ps, child);
    return child;
  });
}

// A parallel worker cannot tell what its leader does with the rows.
bool only_reads(const EState& executor) {
  const PlannedStmt& statement = *executor.es_plannedstmt;
  return statement.commandType == CMD_SELECT && !statement.hasModifyingCTE &&
         statement.rowMarks == NIL && ParallelWorkerNumber < 0;
}

}  // namespace

OpenIndex::OpenIndex(Relation index, const RowChecks& checks, PlanState& node)
    : reader(index),
      passes(reader, checks.has_stable_filters() ? index::Hints::tids : index::Hints::none),
      first_batches(passes, query_format(index, checks.column()), checks.query(), node) {}

ScanParts::ScanParts(CustomScanState& state, int flags)
    : node(state),
      scan(*as<CustomScan>(state.ss.ps.plan)),
      plan(unpack<ScanPlan>(scan.custom_private)),
      expressions(ScanExpressions::in(scan.custom_exprs)),
      table(state.ss),
      checks(state.ss, plan),
      early_query(checks.query(), state.ss.ps),
      restriction{
          state.ss, plan, checks,
          plan.has_bitmap ? begin_child(state, linitial(scan.custom_plans), flags) : nullptr,
          plan.has_join_keys() ? begin_child(state, llast(scan.custom_plans), flags) : nullptr},
      scores(state.ss.ps, expressions.score, scan.scan.plan.qual,
             {plan.metric, checks.column(), checks.query()}, plan.feeds_join),
      ranking(std::span(plan.keys).first(plan.key_count), checks.ranked_columns()) {
  PlanState& own = state.ss.ps;
  if (expressions.limit != nullptr) limit.emplace(expressions.limit, own);
  if (plan.allows_recall && only_reads(*own.state)) recall = settings::recall_target();
  for (Expr* threshold : items<Expr>(expressions.alternatives)) {
    Expr* query = pg([&] {
      const DistanceCall call = threshold_of(threshold)->score.calls()[0];
      return call.arguments.at(contain_var_clause(as<Node>(call.arguments[0])) ? 1 : 0);
    });
    // As a later part of an OR, none of its values is computed for being reached.
    List* guarded = pg([&] {
      return lappend(NIL,
                     make_orclause(lappend(lappend(NIL, makeBoolConst(false, false)), threshold)));
    });
    alternatives.push_back(
        {{query, own},
         {own, nullptr, guarded, {plan.metric, checks.column(), query}, plan.feeds_join}});
  }
  if (expressions.groups != NIL) {
    groups.emplace(Groups{{own, expressions.groups, plan.groups.grouping},
                          plan.groups.order,
                          {expressions.group_rows, own}});
  }
  if (plan.policy.model.parallel_workers > 0) {
    parallel.emplace(ParallelPlan{state, as<Plan>(llast(scan.custom_plans)), flags,
                                  plan.parallel_gives_distance});
  }
  if ((flags & EXEC_FLAG_EXPLAIN_ONLY) != 0) return;
  const auto open_index = [&](Oid oid) {
    return pg([&] {
      return index_open(oid, exec_rt_fetch(scan.scan.scanrelid, own.state)->rellockmode);
    });
  };
  index = open_index(plan.index);
  if (plan.other.index == InvalidOid) return;
  const DistanceCall& call = scores.score().score().calls()[plan.other.call];
  second_index.emplace(SecondIndex{open_index(plan.other.index),
                                   plan.other.call,
                                   call.arguments.at(plan.other.column_argument),
                                   {call.arguments.at(1 - plan.other.column_argument), own}});
}

}  // namespace pgexact::node
