// Offers scan node paths: for an order, for each group's best rows, for a threshold, and for a
// threshold in a join.
#include "extension/index/am/methods.h"
#include "extension/pg/numbers.h"
#include "extension/planner/child_paths.h"
#include "extension/planner/scan_cost.h"
#include "extension/planner/threshold_share.h"
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

// Whether the node can compute it from one row of the table, and from the columns that a nested
// loop's outer side returns, if there is one.
bool is_of_one_row(Expr* expression, const RelOptInfo* rel, const RelOptInfo* outer = nullptr) {
  constexpr int all = PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_WINDOWFUNCS | PVC_INCLUDE_PLACEHOLDERS;
  const List* passed = outer != nullptr ? outer->reltarget->exprs : NIL;
  for (const Var* input : items<Var>(pull_var_clause(as<Node>(expression), all))) {
    if (!IsA(input, Var) ||
        (std::cmp_not_equal(input->varno, rel->relid) && !list_member(passed, input)))
      return false;
  }
  return !expression_returns_set(as<Node>(expression)) && is_repeatable(expression);
}

// A Memoize computes the outer side of each join condition, before any row has reached it. It is
// not offered for a condition that has no operator to hash by.
void keep_from_memoize(const ParamPathInfo& joined) {
  for (RestrictInfo* condition : items<RestrictInfo>(joined.ppi_clauses)) {
    if (!cannot_fail(condition->clause))
      condition->left_hasheqoperator = condition->right_hasheqoperator = InvalidOid;
  }
}

class PathMaker {
 public:
  PathMaker(PlannerInfo* root, IndexOptInfo* index, std::optional<Rivals>& rivals, bool feeds_join)
      : root_(root), rel_(index->rel), index_(index), rivals_(rivals) {
    const index::Outline outline = index::outline_of(*index);
    plan_.policy.model = table_model(*index, outline.row_elements);
    plan_.is_child = IS_OTHER_REL(rel_);
    plan_.index = index->indexoid;
    plan_.format = outline.format;
    plan_.metric = outline.metric;
    plan_.feeds_join = feeds_join;
  }

  // The sort keys may name the columns of `outer` too, unless that is null. Null if the index
  // cannot help.
  Path* ordered(const RelOptInfo* outer) {
    if (outer == nullptr && plan_.is_child && enable_seqscan && enable_sort &&
        plan_.policy.is_too_small_to_search())
      return nullptr;
    ParamPathInfo* joined = outer != nullptr
                                ? get_baserel_parampathinfo(root_, rel_, bms_copy(outer->relids))
                                : nullptr;
    if (outer != nullptr) outer_rows_ = outer->rows;
    for (const PathKey* key : items<PathKey>(may_take_turns() ? root_->query_pathkeys : NIL)) {
      if (plan_.key_count == ScanPlan::max_keys || !add_key(*key, outer, joined)) break;
    }
    if (outer == nullptr && !plan_.feeds_join &&
        std::cmp_equal(plan_.key_count, list_length(root_->query_pathkeys)))
      note_limit();
    return plan_.key_count > 0 ? path(joined, has_threshold(rel_->baserestrictinfo)) : nullptr;
  }

  // Call it before any path is made.
  bool estimate_first_threshold() {
    RestrictInfo* threshold = first_threshold(root_, index_, plan_.metric, rel_->baserestrictinfo);
    if (threshold != nullptr) estimate_threshold(root_, index_, threshold);
    return threshold != nullptr;
  }

  Path* limited(Relids outer) {
    ParamPathInfo* joined = get_baserel_parampathinfo(root_, rel_, outer);
    for (int i = -1; (i = bms_next_member(outer, i)) >= 0;) {
      if (const RelOptInfo* table = root_->simple_rel_array[i])
        outer_rows_ = std::max(outer_rows_, table->rows);
    }
    return has_threshold(joined != nullptr ? joined->ppi_clauses : rel_->baserestrictinfo)
               ? path(joined, true)
               : nullptr;
  }

  // A row that a later condition rejects must not rule out others of its group.
  Path* best_of_groups(BestRows best) {
    if (IS_OTHER_REL(rel_)) {
      best.score = as<Expr>(compat::for_child(root_, as<Node>(best.score), rel_));
      best.columns = as<List>(compat::for_child(root_, as<Node>(best.columns), rel_));
    }
    plan_.surveys = true;
    if (plan_.feeds_join || best.columns == NIL || !is_of_one_row(as<Expr>(best.columns), rel_) ||
        !is_of_one_row(best.score, rel_) ||
        std::ranges::any_of(items<RestrictInfo>(rel_->baserestrictinfo), contains_distance,
                            &RestrictInfo::clause) ||
        !set_score(best.score, best.descending, nullptr)) {
      return nullptr;
    }
    plan_.groups = {best.grouping, {best.descending, best.nulls_first}};
    expressions_.groups = best.columns;
    expressions_.group_rows = best.rows;
    return path(nullptr, false);
  }

 private:
  bool has_threshold(const List* conditions) const {
    return first_threshold(root_, index_, plan_.metric, conditions) != nullptr;
  }

  // For a path that has the query's whole order, with no join above it.
  void note_limit() {
    expressions_.limit = as<Expr>(rows_within_limit(root_));
    plan_.allows_recall =
        expressions_.limit != nullptr && !plan_.surveys && !has_effects(root_) &&
        all_conditions(rel_->baserestrictinfo, [](Expr* one) { return !contains_distance(one); });
  }

  bool add_key(const PathKey& key, const RelOptInfo* outer, const ParamPathInfo* joined) {
    if (key.pk_eclass->ec_has_volatile) return false;
    const bool descending = compat::is_descending(key);
    for (const auto* member :
         items<EquivalenceMember>(compat::members_of(key.pk_eclass, rel_->relids))) {
      const bool is_known =
          joined != nullptr
              ? bms_is_subset(member->em_relids, bms_union(rel_->relids, joined->ppi_req_outer))
              : bms_equal(member->em_relids, rel_->relids);
      const Oid order = is_known ? compat::order_operator(key, member->em_datatype) : InvalidOid;
      if (order == InvalidOid || !is_of_one_row(member->em_expr, rel_, outer)) continue;
      // The node computes a key for rows that a join will drop.
      if (plan_.key_count > 0
              ? plan_.feeds_join && !cannot_fail(member->em_expr)
              : order >= FirstGenbkiObjectId || !set_score(member->em_expr, descending, joined)) {
        continue;
      }
      plan_.keys.at(plan_.key_count++) = {order, key.pk_eclass->ec_collation, descending,
                                          key.pk_nulls_first};
      expressions_.keys = lappend(expressions_.keys, member->em_expr);
      return true;
    }
    return false;
  }

  // False unless the index can bound the expression, and its order puts near rows first.
  bool set_score(Expr* expression, bool descending, const ParamPathInfo* joined) {
    const std::optional<Score> score =
        is_number(type_of(expression)) ? as_score(expression) : std::nullopt;
    const std::optional<size_t> call =
        score ? indexed_call(root_, index_, plan_.metric, *score, descending) : std::nullopt;
    if (!call || (plan_.feeds_join && !can_defer_errors(*score, *call))) return false;
    const bool surveys = plan_.surveys || needs_row(root_, rel_, *score);
    if (surveys && plan_.metric == Metric::maxsim) return false;
    List* conditions =
        list_concat_copy(rel_->baserestrictinfo, joined != nullptr ? joined->ppi_clauses : NIL);
    if (surveys && may_be_volatile(root_, extract_actual_clauses(conditions, false))) return false;
    plan_.surveys = surveys;
    expressions_.score = expression;
    expressions_.call = score->calls()[*call].call;
    plan_.call_is_guarded = score->calls()[*call].is_guarded;
    find_other_index(*score, *call);
    return true;
  }

  void find_other_index(const Score& score, size_t own_call) {
    for (size_t i = 0; i < score.call_count; ++i) {
      for (IndexOptInfo* index : items<IndexOptInfo>(i != own_call ? rel_->indexlist : NIL)) {
        const Metric metric = score.calls()[i].metric;
        if (metric == Metric::maxsim || !is_usable(index) ||
            index::outline_of(*index).metric != metric)
          continue;
        if (const std::optional<size_t> column = column_argument(root_, index, score.calls()[i])) {
          plan_.other = {index->indexoid, i, *column};
          return;
        }
      }
    }
  }

  // The node keeps its own hashed SubPlans fresh, but not those of a Result or a partitionwise join
  // between it and a Merge Append.
  bool may_take_turns() const {
    const bool has_node_above =
        root_->hasPseudoConstantQuals || (plan_.feeds_join && rel_->consider_partitionwise_join);
    return !has_node_above || !children_share_hashed_subplan(root_, rel_);
  }

  Path* path(ParamPathInfo* joined, bool has_threshold) {
    if (!rivals_) rivals_ = find_rivals(root_, rel_);
    if (joined != nullptr) keep_from_memoize(*joined);
    CustomPath* scan = makeNode(CustomPath);
    Path& path = scan->path;
    path.pathtype = T_CustomScan;
    path.parent = rel_;
    path.pathtarget = rel_->reltarget;
    path.param_info = joined;
    path.parallel_safe =
        rel_->consider_parallel && is_parallel_safe(root_, as<Node>(expressions_.as_list()));
    path.rows = joined != nullptr ? joined->ppi_rows : rel_->rows;
    path.pathkeys =
        list_truncate(list_copy(root_->query_pathkeys), static_cast<int>(plan_.key_count));
    if (!estimate({root_, index_, *rivals_, has_threshold, outer_rows_, expressions_}, path, plan_))
      return nullptr;
    scan->flags = CUSTOMPATH_SUPPORT_PROJECTION | CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
    scan->methods = &scan_path_methods;
    list_btrees(rel_, plan_);
    plan_.has_bitmap = rivals_->bitmap != nullptr;
    if (plan_.has_bitmap) scan->custom_paths = lappend(NIL, rivals_->bitmap);
    set_private(*scan, plan_, expressions_);
    const DistanceCall distance = leading_call(root_, scan);
    plan_.column_argument = column_argument(root_, index_, distance).value_or(0);
    if (Path* parallel = parallel_path(root_, path, distance, expressions_.keys, plan_)) {
      scan->custom_paths = lappend(scan->custom_paths, parallel);
      path.parallel_safe = false;
    }
    set_private(*scan, plan_, expressions_);
    return &path;
  }

  PlannerInfo* root_;
  RelOptInfo* rel_;
  IndexOptInfo* index_;
  std::optional<Rivals>& rivals_;
  double outer_rows_ = 1;
  ScanPlan plan_{};
  ScanExpressions expressions_{};
};

// Another extension may keep some of the table's rows elsewhere, and have replaced such paths.
bool reads_heap_directly(const Path* path) {
  if (IsA(path, CustomPath)) return as<CustomPath>(path)->methods == &scan_path_methods;
  if (path->param_info != nullptr) return false;
  if (IsA(path, IndexPath)) return !index::is_exact_index(*as<IndexPath>(path)->indexinfo);
  return path->pathtype == T_SeqScan || IsA(path, BitmapHeapPath) || IsA(path, TidPath) ||
         IsA(path, TidRangePath);
}

// Whether another index does all that this one does, and can test more of the conditions. Their
// costs cannot tell, since only a running search knows what share a filter keeps.
bool has_better_twin(const IndexOptInfo* index) {
  List* conditions = extract_actual_clauses(
      list_concat_copy(index->rel->baserestrictinfo, index->rel->joininfo), false);
  return std::ranges::any_of(items<IndexOptInfo>(index->rel->indexlist), [&](IndexOptInfo* other) {
    return other != index && is_usable(other) && equal(other->indpred, index->indpred) &&
           equal(vector_column_of(other), vector_column_of(index)) &&
           filter_columns_named(other, conditions) > filter_columns_named(index, conditions) &&
           index::outline_of(*other).metric == index::outline_of(*index).metric;
  });
}

// The table's exact indexes that a scan node may use.
List* usable_indexes(const PlannerInfo* root, const RelOptInfo* rel) {
  const RangeTblEntry* table = root->simple_rte_array[rel->relid];
  List* indexes = NIL;
  for (IndexOptInfo* index : items<IndexOptInfo>(rel->indexlist)) {
    if (is_usable(index) && !has_better_twin(index)) indexes = lappend(indexes, index);
  }
  const bool is_plain = indexes != NIL && !table->inh && table->tablesample == nullptr &&
                        rel->lateral_relids == nullptr && !hides_rows_by_distance(root, rel);
  return is_plain && std::ranges::any_of(items<Path>(rel->pathlist), reads_heap_directly) ? indexes
                                                                                          : NIL;
}

// A Merge Append takes a child's ordered path, whatever it costs, in place of sorting the child.
void drop_index_scans(RelOptInfo* rel) {
  List* others = NIL;
  for (Path* path : items<Path>(rel->pathlist)) {
    if (!IsA(path, IndexPath) || !index::is_exact_index(*as<IndexPath>(path)->indexinfo))
      others = lappend(others, path);
  }
  rel->pathlist = others;
}

bool is_threshold(const RestrictInfo* condition) {
  return threshold_of(as<Expr>(linitial(alternatives_of(condition->clause)))).has_value();
}

}  // namespace

void add_scan_paths(PlannerInfo* root, RelOptInfo* rel) {
  const std::span<IndexOptInfo* const> indexes = items<IndexOptInfo>(usable_indexes(root, rel));
  if (indexes.empty()) return;
  adopt_wanted_order(root);
  const std::optional<BestRows> best = best_rows_of(root);
  const bool feeds_join = bms_membership(root->all_baserels) == BMS_MULTIPLE;
  std::optional<Rivals> rivals;
  const auto offer = [&](Path* path) {
    if (path != nullptr) add_path(rel, path);
    return path != nullptr;
  };
  const bool has_threshold =
      std::ranges::any_of(items<RestrictInfo>(rel->baserestrictinfo), is_threshold);
  if (has_threshold && root->tuple_fraction >= 1 && !starts_with_distance(root->query_pathkeys)) {
    for (IndexOptInfo* index : indexes) {
      if (PathMaker(root, index, rivals, feeds_join).estimate_first_threshold()) break;
    }
  }
  bool serves_order = false;
  for (IndexOptInfo* index : indexes) {
    // A PathMaker reads the index's metapage, so cheaper tests come first.
    const auto maker = [&] { return PathMaker(root, index, rivals, feeds_join); };
    if (starts_with_distance(root->query_pathkeys) && offer(maker().ordered(nullptr)))
      serves_order = true;
    if (best && offer(maker().best_of_groups(*best))) serves_order = true;
    if (has_threshold) offer(maker().limited(nullptr));
    for (RestrictInfo* condition : items<RestrictInfo>(rel->joininfo)) {
      if (is_threshold(condition) && join_clause_is_movable_to(condition, rel))
        offer(maker().limited(bms_difference(condition->clause_relids, rel->relids)));
    }
  }
  if (!serves_order && IS_OTHER_REL(rel)) drop_index_scans(rel);
}

Path* search_for_each_row(PlannerInfo* root, RelOptInfo* rel, const RelOptInfo* outer,
                          bool feeds_join) {
  if (!bms_overlap(as<PathKey>(linitial(root->query_pathkeys))->pk_eclass->ec_relids,
                   outer->relids))
    return nullptr;
  // The table keeps some of what is made for its paths, and GEQO frees each join's own memory.
  MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(rel));
  std::optional<Rivals> rivals;
  Path* found = nullptr;
  for (IndexOptInfo* index : items<IndexOptInfo>(usable_indexes(root, rel))) {
    Path* path = PathMaker(root, index, rivals, feeds_join).ordered(outer);
    Expr* call = path != nullptr ? expressions_of(as<CustomPath>(path)).call : nullptr;
    if (!bms_overlap(pull_varnos(root, as<Node>(call)), outer->relids)) continue;
    found = path;
    break;
  }
  MemoryContextSwitchTo(previous);
  return found;
}

}  // namespace pgexact::node
