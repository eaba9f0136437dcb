// What the planner tells the scan node. A ScanPlan is copied as plain bytes with the plan, so it
// must hold no pointer. Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/index/search/ranking.h"
#include "extension/planner/distance_expression.h"

namespace pgexact::node {

using index::SortKey;

// Travels as the bytes of a constant, first in a path's or a plan's private list. A path's list
// goes on with its sort keys. A plan's expressions are the distance call, then the sort keys.
struct ScanPlan {
  static constexpr size_t max_keys = 8;

  Oid index;
  Metric metric;
  size_t column_argument;  // of the call
  size_t key_count;        // 0 if the order is free; the first is a distance expression
  std::array<SortKey, max_keys> keys;
  bool feeds_join;  // which may drop any row that the scan returns
  bool has_volatile_conditions;

  // Estimates. No result depends on them.
  bool wants_all;  // the query reads every row that passes the filters
  double wanted;   // rows that the LIMIT needs; 0 if unknown
  double sort_bound;
  double selectivity;        // of the filters, among the index's rows
  double least_selectivity;  // that the first batch should allow for
  double table_rows;
  double filter_time;
  double probe_start_time;
};

Const* pack(const ScanPlan& plan);
const ScanPlan& unpack(const List* custom_private);

// The index of a path that add_scan_paths() made.
IndexOptInfo* index_of(const CustomPath* path);

// Which argument is the index's column, if the other is the same for all of the table's rows.
std::optional<size_t> column_argument(PlannerInfo* root, IndexOptInfo* index,
                                      const DistanceExpression& distance);

// The first of these RestrictInfos that can stop a scan of the index.
std::optional<Threshold> first_threshold(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                                         const List* conditions);

// The distance expression that orders or limits a path that add_scan_paths() made.
DistanceExpression leading_distance(PlannerInfo* root, const CustomPath* path, size_t& column);

}  // namespace pgexact::node
