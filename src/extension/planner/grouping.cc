#include "extension/planner/grouping.h"

#include <string_view>

namespace pgexact::node {
namespace {

Expr* expression_of(const PlannerInfo* root, SortGroupClause* clause) {
  return as<Expr>(get_sortgroupclause_expr(clause, root->processed_tlist));
}

Expr* one_row() {
  return as<Expr>(makeConst(INT4OID, -1, InvalidOid, 4, Int32GetDatum(1), false, true));
}

bool set_groups(const PlannerInfo* root, const List* clauses, BestRows& best) {
  for (SortGroupClause* clause : items<SortGroupClause>(clauses)) {
    const auto number = static_cast<size_t>(list_length(best.columns));
    Expr* column = expression_of(root, clause);
    if (number == Grouping::most_columns || !clause->hashable || !is_repeatable(column) ||
        contains_distance(column)) {
      return false;
    }
    best.grouping.equalities.at(number) = clause->eqop;
    best.grouping.collations.at(number) = exprCollation(as<Node>(column));
    best.columns = lappend(best.columns, column);
  }
  return true;
}

// Only PostgreSQL's own order of numbers will do.
bool set_order(const PlannerInfo* root, SortGroupClause* clause, BestRows& best) {
  best.score = expression_of(root, clause);
  best.nulls_first = clause->nulls_first;
  get_equality_op_for_ordering_op(clause->sortop, &best.descending);
  return clause->sortop < FirstGenbkiObjectId;
}

std::optional<BestRows> by_aggregate(PlannerInfo* root) {
  const Query* query = root->parse;
  List* all = lappend(lappend(NIL, root->processed_tlist), query->havingQual);
  constexpr int flags = PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_RECURSE_PLACEHOLDERS;
  Aggref* only = nullptr;
  for (Aggref* found : items<Aggref>(pull_var_clause(as<Node>(all), flags))) {
    if (IsA(found, Var)) continue;
    if (!IsA(found, Aggref) || (only != nullptr && !equal(only, found))) return {};
    only = found;
  }
  if (only == nullptr || only->aggfnoid >= FirstGenbkiObjectId || only->aggfilter != nullptr ||
      list_length(only->args) != 1 || query->groupClause == NIL || query->groupingSets != NIL) {
    return {};
  }
  const std::string_view name = get_func_name(only->aggfnoid);
  BestRows best{BestRows::Form::aggregate,
                NIL,
                {},
                as<TargetEntry>(linitial(only->args))->expr,
                name == "max",
                false,
                one_row(),
                only};
  if ((name != "min" && name != "max") || !set_groups(root, query->groupClause, best)) return {};
  return best;
}

std::optional<BestRows> by_distinct_on(PlannerInfo* root) {
  const Query* query = root->parse;
  const int columns = list_length(query->distinctClause);
  BestRows best{BestRows::Form::distinct_on, NIL, {}, nullptr, false, false, one_row(), nullptr};
  if (list_length(query->sortClause) <= columns || !set_groups(root, query->distinctClause, best) ||
      !set_order(root, as<SortGroupClause>(list_nth(query->sortClause, columns)), best)) {
    return {};
  }
  return best;
}

// Later rows cannot change a row's rank, as they can change the value of other functions.
std::optional<BestRows> by_window(PlannerInfo* root) {
  const std::span<WindowFunc* const> functions = items<WindowFunc>(functions_of_only_window(root));
  const auto is_rank = [](const WindowFunc* one) {
    return one->winfnoid == F_ROW_NUMBER || one->winfnoid == F_RANK_;
  };
  if (functions.empty() || !std::ranges::all_of(functions, is_rank)) return {};
  const WindowClause* window = window_of(root, functions[0]);
  BestRows best{BestRows::Form::window, NIL,    {}, nullptr, false, false,
                last_rank_of(root),     nullptr};
  if (best.rows == nullptr || window->orderClause == NIL ||
      !set_groups(root, window->partitionClause, best) ||
      !set_order(root, as<SortGroupClause>(linitial(window->orderClause)), best)) {
    return {};
  }
  return best;
}

}  // namespace

std::optional<BestRows> best_rows_of(PlannerInfo* root) {
  const Query* query = root->parse;
  std::optional<BestRows> best;
  if (query->hasAggs) {
    best = by_aggregate(root);
  } else if (query->groupClause != NIL || query->groupingSets != NIL || root->hasHavingQual ||
             query->hasTargetSRFs) {
    return {};
  } else if (query->hasWindowFuncs) {
    best = by_window(root);
  } else if (query->hasDistinctOn) {
    best = by_distinct_on(root);
  }
  return best && contains_distance(best->score) ? best : std::nullopt;
}

List* functions_of_only_window(PlannerInfo* root) {
  const auto windows = static_cast<Index>(list_length(root->parse->windowClause));
  const WindowFuncLists* found = find_window_functions(as<Node>(root->processed_tlist), windows);
  const std::span<List* const> by_window(found->windowFuncs, windows + 1);
  const auto is_used = [](const List* functions) { return functions != NIL; };
  return std::ranges::count_if(by_window, is_used) == 1 ? *std::ranges::find_if(by_window, is_used)
                                                        : NIL;
}

WindowClause* window_of(const PlannerInfo* root, const WindowFunc* function) {
  return *std::ranges::find(items<WindowClause>(root->parse->windowClause), function->winref,
                            &WindowClause::winref);
}

Expr* last_rank_of(PlannerInfo* root) {
  for (WindowFunc* function : items<WindowFunc>(functions_of_only_window(root))) {
    const Oid name = function->winfnoid;
    if (name != F_ROW_NUMBER && name != F_RANK_ && name != F_DENSE_RANK_) continue;
    // With no ORDER BY a rank never rises, and its condition may be a lower limit.
    WindowClause* window = window_of(root, function);
    Expr* last = window->orderClause != NIL ? compat::run_limit(*window, *function) : nullptr;
    if (last != nullptr && is_repeatable(last)) return last;
  }
  return nullptr;
}

}  // namespace pgexact::node
