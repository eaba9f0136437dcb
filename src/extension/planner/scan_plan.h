// What the planner tells the scan node. A ScanPlan is copied as plain bytes with the plan, so it
// must hold no pointer. Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/index/search/ranking.h"
#include "extension/planner/distance_expression.h"

namespace pgexact::node {

using index::SortKey;

// Travels as the bytes of a constant, first in a path's or a plan's private list. A path's list
// goes on with its sort keys. A plan's expressions are the distance call, the sort keys and the
// index's filter columns. Both end with the join's key column, if there is one. The children are
// the bitmap scan, and then the join's keys or the parallel plan, as far as there are such.
struct ScanPlan {
  static constexpr size_t max_keys = 8;

  Oid index;
  Metric metric;
  size_t column_argument;  // of the call
  size_t key_count;        // 0 if the order is free; the first is a distance expression
  std::array<SortKey, max_keys> keys;
  bool feeds_join;  // which may drop any row that the scan returns
  bool has_volatile_conditions;
  bool query_is_sure;  // computing it raises no error
  size_t filter_columns;
  bool has_bitmap;

  // The table's b-trees, by their first column. Unused entries have no index.
  struct Btree {
    Oid index;
    AttrNumber column;
  };
  std::array<Btree, 8> btrees;

  struct {
    Oid operation;  // with the key column on its left
    Oid collation;
    double seconds;  // an estimate, for reading the keys and finding their rows
  } join;
  bool has_join_keys() const { return join.operation != InvalidOid; }

  struct {
    size_t workers;  // 0 if there is no parallel plan
    bool gives_distance;
  } parallel;

  // Estimates. No result depends on them.
  bool wants_all;  // the query reads every row that passes the filters
  double wanted;   // rows that the LIMIT needs; 0 if unknown
  double sort_bound;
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

Const* pack(const ScanPlan& plan);
const ScanPlan& unpack(const List* custom_private);

// The index of a path that add_scan_paths() made.
IndexOptInfo* index_of(const CustomPath* path);

// The expressions of an exact index's filter columns.
List* filter_columns_of(const IndexOptInfo* index);

// Which argument is the index's column, if the other is the same for all of the table's rows.
std::optional<size_t> column_argument(PlannerInfo* root, IndexOptInfo* index,
                                      const DistanceExpression& distance);

// The first of these RestrictInfos that can stop a scan of the index.
std::optional<Threshold> first_threshold(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                                         const List* conditions);

// The distance expression that orders or limits a path that add_scan_paths() made.
DistanceExpression leading_distance(PlannerInfo* root, const CustomPath* path, size_t& column);

}  // namespace pgexact::node
