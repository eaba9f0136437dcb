// What restricts a scan node's passes to the rows that may pass its conditions: a sieve on the
// index's filter columns, and the rows that other indexes or an earlier search have listed. It also
// keeps what the policy needs to know of the filters.
//
// It starts with what is known, and tightens as more becomes known. It lasts from one search to the
// next, unless a parameter of the conditions changes or they call a stable function, whose value
// holds for one scan only. The references must outlive it.
#pragma once

#include "extension/executor/conditions/column_tests.h"
#include "extension/executor/conditions/listed_rows.h"

namespace pgexact::node {

class Restriction {
 public:
  // `bitmap` and `keys` are the node's children, or null. What it allocates lives in the current
  // memory context.
  Restriction(ScanState& node, const ScanPlan& plan, RowChecks& checks, PlanState* bitmap,
              PlanState* keys);

  // Call when the node is rescanned, and at the start of each search.
  void note_changes(const Bitmapset* parameters);
  void begin_search();

  const cost::Filters& filters() {
    filters_.measured_time = checks_.filter_time();
    return filters_;
  }
  // Takes in the conditions and keys that have become known. Keys may take `allowance` seconds in
  // all.
  void tighten(double allowance);
  // Runs the plan's bitmap scan.
  void list();
  // Takes the rows that passed the filters in a scan of the whole table, if they are no more than
  // most_remembered(). Later searches start from them.
  void remember(ListedRows passing) { remembered_ = std::move(passing); }
  double most_remembered() const { return most_remembered_; }
  double block_rows() const {
    return plan_.policy.model.table_rows / plan_.policy.model.table_pages;
  }
  // Call tally() for each visible row of a sample, and then end_sample() with the sample's size.
  void tally(TupleTableSlot* row);
  void end_sample(size_t count);

  bool keeps_nothing() const { return keeps_nothing_; }
  // Null if it keeps every row. It is the same object for as long as it is the same sieve.
  std::shared_ptr<const SieveMaker> sieve();
  const std::optional<ListedRows>& listed() const { return listed_; }

  // For EXPLAIN: the conditions that a sieve may test, or that one has tested.
  List* sifted_conditions(bool only_used) const;
  // And those on the row, with no distance, that no sieve can test.
  List* unsifted_filters() const;

 private:
  struct Condition {
    bool is_settled() const { return steps.is_whole || steps.is_final || is_listed; }

    Expr* expression;  // null for the keys of a join
    ColumnTest test;
    Keys* keys = nullptr;  // that `btree` can look up
    Oid btree = InvalidOid;
    Steps steps{};
    bool is_listed = false;
    bool was_used = false;
  };

  void add_lookup(Condition& condition, std::unique_ptr<Keys> keys);
  bool is_per_row(const Condition& condition) const {
    return key_filter_ && condition.expression == nullptr;
  }
  void forget_samples();
  void take_rows(ListedRows found);
  void update_filters();

  ScanState& node_;
  const ScanPlan& plan_;
  RowChecks& checks_;
  PlanState* bitmap_;
  const PlanState* join_keys_;       // null if there are none, or once they are given up
  Bitmapset* parameters_ = nullptr;  // that the filters, the sieve or the keys depend on
  std::vector<FilterColumn> columns_;
  std::vector<std::unique_ptr<Keys>> keys_;
  std::optional<KeyFilter> key_filter_;
  std::vector<Condition> conditions_;

  cost::Filters filters_;
  bool has_searched_ = false;  // since the last rescan
  bool keeps_nothing_ = false;
  std::optional<ListedRows> listed_;
  std::optional<ListedRows> remembered_;  // until the next rescan
  double most_remembered_ = 0;
  std::shared_ptr<const SieveMaker> sieve_;
  bool sieve_is_current_ = false;
};

}  // namespace pgexact::node
