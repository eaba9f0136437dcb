// What the planner tells the scan node. A ScanPlan is copied as plain bytes with the plan, so it
// must hold no pointer. Any function here may raise a PostgreSQL error.
#pragma once

#include "cost/search_policy.h"
#include "extension/index/search/ranking.h"
#include "extension/planner/grouping.h"
#include "extension/types/formats.h"

namespace pgexact::node {

using index::SortKey;

// It is first in a path's or a plan's private list. The node's children are the bitmap scan, and
// then the join's keys or the parallel plan, as far as it has them.
struct ScanPlan {
  static constexpr size_t max_keys = 8;

  bool has_join_keys() const { return join.operation != InvalidOid; }
  // A b-tree whose first column this is, or InvalidOid.
  Oid btree_on(Expr* column) const;

  Oid index;
  uint32_t format;  // the index's version
  Metric metric;
  size_t column_argument;  // of the call
  size_t key_count;        // 0 if the order is free; the first key is a score
  std::array<SortKey, max_keys> keys;
  bool feeds_join;  // a join above may drop any row that the scan returns
  bool is_child;    // the table is one of a query's many, such as a partition
  bool has_volatile_conditions;
  bool has_stable_conditions;  // they call a function that may give another value on a rescan
  bool call_is_guarded;        // as in DistanceCall
  bool query_is_sure;          // computing it raises no error
  bool has_bitmap;
  bool surveys;  // the score needs more of a row than its distance, or there are groups
  bool parallel_gives_distance;
  bool allows_recall;  // it is a plain top k, to which pgexact.recall applies

  struct {
    Grouping grouping;
    SortOrder order;  // within each group
  } groups;

  // An index for a second call of the score, if there is one.
  struct {
    Oid index;
    size_t call;
    size_t column_argument;
  } other;

  // The table's b-trees, by their first column. Unused entries are zero.
  struct Btree {
    Oid index;
    AttrNumber column;
  };
  std::array<Btree, 8> btrees;

  struct {
    Oid operation;  // with the key column on its left
    Oid collation;
    bool is_stable;   // the keys may depend on a stable function
    bool is_per_row;  // no sieve or b-tree can find their rows, so a KeyFilter tests them
  } join;

  // Estimates. No result depends on them.
  cost::SearchPolicy policy;
  std::array<cost::Filter, 16> filters;  // for the first of the plan's conditions
  bool wants_all;                        // the query reads every row that passes the filters
  double cost_per_second;                // that the path's costs were scaled by
};

// They are second in a path's private list, and a plan's expressions. Any but the call may be null.
struct ScanExpressions {
  static ScanExpressions in(const List* list);
  List* as_list() const;

  Expr* call;   // also null in a path that only a threshold limits
  Expr* score;  // the first sort key, or what orders each group
  List* keys;
  List* filter_columns;  // only in a plan
  Expr* join_key;
  List* groups;
  Expr* group_rows;
  Expr* limit;         // a bigint: no more of the node's rows can reach the result
  List* alternatives;  // only in a plan: the thresholds of an OR, which take a search each
};

void set_private(CustomPath& path, const ScanPlan& plan, const ScanExpressions& expressions);
inline const ScanPlan& plan_of(const CustomPath* path) {
  return unpack<ScanPlan>(path->custom_private);
}
inline ScanExpressions expressions_of(const CustomPath* path) {
  return ScanExpressions::in(as<List>(lsecond(path->custom_private)));
}

// The index of a path that add_scan_paths() made.
IndexOptInfo* index_of(const CustomPath* path);

// Whether it is an exact index that holds every row that the query may return.
bool is_usable(const IndexOptInfo* index);

// The node computes the query vector once a row has passed the conditions that hold no distance.
// Under such a policy that row may be a hidden one, and an error would tell of it.
bool hides_rows_by_distance(const PlannerInfo* root, const RelOptInfo* rel);

// The expressions of an exact index's columns.
Expr* vector_column_of(const IndexOptInfo* index);
List* filter_columns_of(const IndexOptInfo* index);
// How many of them a condition names, or a list of conditions.
ptrdiff_t filter_columns_named(const IndexOptInfo* index, const void* conditions);

// The format of a query vector for this column of a call, which may be a cast of the index's own.
// It throws C++ exceptions only.
Format query_format(Relation index, Expr* column);

// Which argument is the index's column, if the other is the same for all of the table's rows.
std::optional<size_t> column_argument(PlannerInfo* root, IndexOptInfo* index,
                                      const DistanceCall& call);

// The first of the score's calls that the index bounds, and by which this order puts near rows
// first. A guarded call will not do if its query vector runs the user's code, which no row may
// need.
std::optional<size_t> indexed_call(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                                   const Score& score, bool descending);
// Whether the score depends on more of the table's row than one distance.
bool needs_row(PlannerInfo* root, const RelOptInfo* rel, const Score& score);

// The first of these RestrictInfos that can stop a scan of the index; or null. It is a threshold,
// or an OR of them.
RestrictInfo* first_threshold(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                              const List* conditions);

// The call that orders or limits a scan node's path.
DistanceCall leading_call(PlannerInfo* root, const CustomPath* path);

}  // namespace pgexact::node
