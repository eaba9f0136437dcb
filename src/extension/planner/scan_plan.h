// What the planner tells the scan node. A ScanPlan is copied as plain bytes with the plan, so it
// must hold no pointer. Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/index/search/ranking.h"
#include "extension/planner/grouping.h"
#include "extension/planner/score.h"

namespace pgexact::node {

using index::SortKey;

// It is first in a path's or a plan's private list. The children are the bitmap scan, and then the
// join's keys or the parallel plan, as far as there are such.
struct ScanPlan {
  static constexpr size_t max_keys = 8;

  Oid index;
  Metric metric;
  size_t column_argument;  // of the call
  size_t key_count;        // 0 if the order is free; the first is a score
  std::array<SortKey, max_keys> keys;
  bool feeds_join;  // which may drop any row that the scan returns
  bool has_volatile_conditions;
  bool has_stable_conditions;  // they call a function that may give another value on a rescan
  bool call_is_guarded;        // as in DistanceCall
  bool query_is_sure;          // computing it raises no error
  bool has_bitmap;
  bool surveys;  // the score needs more of a row than its distance, or there are groups

  struct {
    Grouping grouping;
    SortOrder order;  // within each
  } groups;

  // An index for a second call of the score, if there is one.
  struct {
    Oid index;
    size_t call;
    size_t column_argument;
  } other;

  // The table's b-trees, by their first column. Unused entries have no index.
  struct Btree {
    Oid index;
    AttrNumber column;
  };
  std::array<Btree, 8> btrees;

  struct {
    Oid operation;  // with the key column on its left
    Oid collation;
    bool is_stable;  // the keys may depend on such a function
    double seconds;  // an estimate, for reading the keys and finding their rows
  } join;
  bool has_join_keys() const { return join.operation != InvalidOid; }

  struct {
    size_t workers;  // 0 if there is no parallel plan
    bool gives_distance;
  } parallel;

  // Estimates. No result depends on them.
  bool wants_all;          // the query reads every row that passes the filters
  double wanted;           // rows that the LIMIT needs; 0 if unknown
  double share_of_parent;  // of a partition, its rows among all; or else 1
  double sort_bound;
  size_t dims;  // of a row, over all its vectors
  double table_rows;
  double table_pages;
  double filter_time;
  double cost_per_second;  // that the path's costs were scaled by
  bool is_sure;            // the conditions' values and their columns' statistics were at hand

  // The first of the plan's conditions.
  struct Condition {
    double share;  // that it keeps, of the rows that pass those before it
    bool is_in_bitmap;
  };
  std::array<Condition, 16> conditions;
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

// The expressions of an exact index's columns.
Expr* vector_column_of(const IndexOptInfo* index);
List* filter_columns_of(const IndexOptInfo* index);

// Whether the index bounds the distances of this expression.
bool is_indexed_vector(Expr* vector, const IndexOptInfo* index);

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

// The call of the first of these RestrictInfos that can stop a scan of the index.
std::optional<DistanceCall> first_threshold(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                                            const List* conditions);

// The call that orders or limits a scan node's path.
DistanceCall leading_call(PlannerInfo* root, const CustomPath* path, size_t& column);

}  // namespace pgexact::node
