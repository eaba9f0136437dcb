// Offers scan node paths: for an ORDER BY, for a threshold, and for a threshold in a join.
#include <algorithm>

#include "extension/index/am/methods.h"
#include "extension/pg/expression_safety.h"
#include "extension/planner/child_paths.h"
#include "extension/planner/scan_cost.h"

extern "C" {
#include <optimizer/clauses.h>
#include <optimizer/optimizer.h>
#include <optimizer/pathnode.h>
#include <optimizer/restrictinfo.h>
#include <utils/fmgroids.h>
#include <utils/lsyscache.h>
}

namespace pgexact::node {
namespace {

class PathMaker {
 public:
  PathMaker(PlannerInfo* root, IndexOptInfo* index, std::optional<Rivals>& rivals)
      : root_(root), rel_(index->rel), index_(index), rivals_(rivals) {
    const CodecSpec codec = index::planner_codec(*index);
    metric_ = codec.metric;
    dims_ = codec.dims;
  }

  void add_paths() {
    const bool has_threshold =
        first_threshold(root_, index_, metric_, rel_->baserestrictinfo).has_value();
    ScanPlan ordered{};
    if (List* keys = may_take_turns() ? sort_keys(ordered) : NIL)
      add(ordered, keys, nullptr, has_threshold);
    if (has_threshold) add({}, NIL, nullptr, true);
    for (RestrictInfo* condition : items<RestrictInfo>(rel_->joininfo)) {
      if (join_clause_is_movable_to(condition, rel_) &&
          first_threshold(root_, index_, metric_, lappend(NIL, condition))) {
        add_joined(bms_difference(condition->clause_relids, rel_->relids));
      }
    }
  }

 private:
  // As many of the query's sort keys as the table can compute, if the first is a distance
  // expression that the index can bound.
  List* sort_keys(ScanPlan& plan) const {
    List* keys = NIL;
    for (const PathKey* key : items<PathKey>(root_->query_pathkeys)) {
      const EquivalenceMember* member = member_for(*key, keys == NIL);
      if (member == nullptr || plan.key_count == ScanPlan::max_keys) break;
      const bool descending = compat::is_descending(*key);
      const Oid order =
          get_opfamily_member(key->pk_opfamily, member->em_datatype, member->em_datatype,
                              descending ? BTGreaterStrategyNumber : BTLessStrategyNumber);
      if (order == InvalidOid) break;
      if (keys == NIL && get_opcode(order) != (descending ? F_FLOAT8GT : F_FLOAT8LT)) break;
      plan.keys[plan.key_count++] = {order, key->pk_eclass->ec_collation, key->pk_nulls_first};
      keys = lappend(keys, member->em_expr);
    }
    return keys;
  }

  const EquivalenceMember* member_for(const PathKey& key, bool leading) const {
    if (key.pk_eclass->ec_has_volatile) return nullptr;
    for (const auto* member :
         items<EquivalenceMember>(compat::members_of(key.pk_eclass, rel_->relids))) {
      if (!bms_equal(member->em_relids, rel_->relids) || !is_plain(member->em_expr)) continue;
      if (!leading) {
        // The node computes a key for rows that a join will drop.
        if (feeds_join() && !cannot_fail(as<Node>(member->em_expr))) continue;
        return member;
      }
      const std::optional<DistanceExpression> distance = as_distance(member->em_expr);
      if (distance && distance->metric == metric_ &&
          distance->rises != compat::is_descending(key) &&
          column_argument(root_, index_, *distance)) {
        return member;
      }
    }
    return nullptr;
  }

  // The node keeps its own hashed SubPlans fresh, but not those of a Result or a partitionwise join
  // between it and a Merge Append.
  bool may_take_turns() const {
    const bool has_node_above =
        root_->hasPseudoConstantQuals || (feeds_join() && rel_->consider_partitionwise_join);
    return !has_node_above || !children_share_hashed_subplan(root_, rel_);
  }

  bool feeds_join() const { return bms_membership(root_->all_baserels) == BMS_MULTIPLE; }

  // Whether the node can compute it from one row of the table.
  static bool is_plain(Expr* expression) {
    constexpr int all = PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_WINDOWFUNCS | PVC_INCLUDE_PLACEHOLDERS;
    for (const Node* input : items<Node>(pull_var_clause(as<Node>(expression), all))) {
      if (!IsA(input, Var)) return false;
    }
    return !expression_returns_set(as<Node>(expression)) && is_repeatable(as<Node>(expression));
  }

  void add_joined(Relids outer) {
    ParamPathInfo* joined = get_baserel_parampathinfo(root_, rel_, outer);
    if (first_threshold(root_, index_, metric_, joined->ppi_clauses)) add({}, NIL, joined, true);
  }

  void add(ScanPlan plan, List* keys, ParamPathInfo* joined, bool has_threshold) {
    if (!rivals_) rivals_ = find_rivals(root_, rel_);
    plan.index = index_->indexoid;
    plan.metric = metric_;
    plan.feeds_join = feeds_join();
    CustomPath* scan = makeNode(CustomPath);
    Path& path = scan->path;
    path.pathtype = T_CustomScan;
    path.parent = rel_;
    path.pathtarget = rel_->reltarget;
    path.param_info = joined;
    path.parallel_safe = rel_->consider_parallel && is_parallel_safe(root_, as<Node>(keys));
    path.rows = joined != nullptr ? joined->ppi_rows : rel_->rows;
    path.pathkeys = list_truncate(list_copy(root_->query_pathkeys), list_length(keys));
    estimate(root_, index_, dims_, *rivals_, has_threshold, path, plan);
    scan->flags = CUSTOMPATH_SUPPORT_PROJECTION;
    scan->methods = &scan_path_methods;
    list_btrees(rel_, plan);
    plan.has_bitmap = rivals_->bitmap != nullptr;
    if (plan.has_bitmap) scan->custom_paths = lappend(NIL, rivals_->bitmap);
    scan->custom_private = lcons(pack(plan), list_copy(keys));
    Expr* distance = leading_distance(root_, scan, plan.column_argument).call;
    if (Path* parallel = parallel_path(root_, path, distance, keys, plan)) {
      scan->custom_paths = lappend(scan->custom_paths, parallel);
      linitial(scan->custom_private) = pack(plan);
      path.parallel_safe = false;
    }
    add_path(rel_, &path);
  }

  PlannerInfo* root_;
  RelOptInfo* rel_;
  IndexOptInfo* index_;
  std::optional<Rivals>& rivals_;
  Metric metric_;
  size_t dims_;
};

// A quick test, which spares most queries the index's metapage.
bool may_use_index(const PlannerInfo* root, const RelOptInfo* rel) {
  for (const List* conditions : {rel->baserestrictinfo, rel->joininfo}) {
    for (const RestrictInfo* condition : items<RestrictInfo>(conditions)) {
      if (threshold_of(condition->clause)) return true;
    }
  }
  if (root->query_pathkeys == NIL) return false;
  const EquivalenceClass* first = as<PathKey>(linitial(root->query_pathkeys))->pk_eclass;
  for (const auto* member : items<EquivalenceMember>(first->ec_members)) {
    if (as_distance(member->em_expr)) return true;
  }
  return false;
}

// Another extension may keep some of the table's rows elsewhere, and have replaced such paths.
bool reads_heap_directly(const Path* path) {
  if (path->param_info != nullptr) return false;
  if (IsA(path, IndexPath)) return !index::is_exact_index(*as<IndexPath>(path)->indexinfo);
  return path->pathtype == T_SeqScan || IsA(path, BitmapHeapPath) || IsA(path, TidPath) ||
         IsA(path, TidRangePath);
}

}  // namespace

void add_scan_paths(PlannerInfo* root, RelOptInfo* rel, const RangeTblEntry* table) {
  if (table->inh || table->tablesample != nullptr || rel->lateral_relids != nullptr ||
      std::ranges::none_of(items<Path>(rel->pathlist), reads_heap_directly)) {
    return;
  }
  std::optional<Rivals> rivals;
  for (IndexOptInfo* index : items<IndexOptInfo>(rel->indexlist)) {
    if (!index::is_exact_index(*index) || index->hypothetical ||
        (index->indpred != NIL && !index->predOK)) {
      continue;
    }
    if (may_use_index(root, rel)) PathMaker(root, index, rivals).add_paths();
  }
}

}  // namespace pgexact::node
