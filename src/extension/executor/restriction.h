// What restricts a scan node's passes to the rows that may pass its conditions: a sieve on the
// index's filter columns, and the rows that other indexes list.
//
// It starts with what is known, and tightens as more becomes known. It lasts from one search to the
// next, unless a parameter of the conditions changes or they call a stable function, whose value
// holds for one scan only. The references must outlive it.
#pragma once

#include "extension/executor/column_tests.h"
#include "extension/executor/listed_rows.h"

namespace pgexact::node {

class Restriction {
 public:
  // `keys` and `bitmap` are the node's children, or null. What it allocates lives in the current
  // memory context.
  Restriction(ScanState& node, const ScanPlan& plan, RowChecks& checks, PlanState* bitmap,
              PlanState* keys);

  // Call when the node is rescanned.
  void note_changes(const Bitmapset* parameters);

  // Takes in the conditions and keys that have become known. Keys may take `allowance` seconds in
  // all.
  void update(double allowance);
  // Runs the plan's bitmap scan.
  bool can_list() const { return bitmap_ != nullptr && !has_run_bitmap_; }
  void list();

  bool keeps_nothing() const { return keeps_nothing_; }
  // Null if it keeps every row. It is the same object for as long as it is the same sieve.
  std::shared_ptr<const SieveMaker> sieve();
  const std::optional<ListedRows>& listed() const { return listed_; }

  // Whether few rows that fail this one of the plan's conditions get through.
  bool is_sifted(size_t condition) const { return conditions_[condition].steps.is_whole; }
  bool is_listed(size_t condition) const { return conditions_[condition].is_listed; }
  // Whether that holds for each of the first so many.
  bool sifts_all(size_t count) const {
    return std::ranges::all_of(std::span(conditions_).first(count),
                               [](const Condition& one) { return one.steps.is_whole; });
  }
  // Whether update() might tighten it, once more rows have met the conditions or with more time.
  bool may_tighten() const;

  // For EXPLAIN: the conditions that a sieve may test, or that one has.
  List* sifted_conditions(bool only_used) const;

 private:
  struct Condition {
    Expr* expression;  // null for the keys of a join
    ColumnTest test;
    Keys* keys = nullptr;  // that `btree` can look up
    Oid btree = InvalidOid;
    Steps steps{};
    bool is_listed = false;
    bool was_used = false;
  };

  void add_lookup(Condition& condition, std::unique_ptr<Keys> keys);
  void forget_values();
  void take_rows(ListedRows found);
  double block_rows() const { return plan_.table_rows / plan_.table_pages; }

  ScanState& node_;
  const ScanPlan& plan_;
  RowChecks& checks_;
  PlanState* bitmap_;
  Bitmapset* parameters_ = nullptr;
  const PlanState* join_keys_;  // null if there are none, or once they are given up
  std::vector<FilterColumn> columns_;
  std::vector<std::unique_ptr<Keys>> keys_;
  std::vector<Condition> conditions_;

  bool has_searched_ = false;  // since the last rescan
  bool has_run_bitmap_ = false;
  bool keeps_nothing_ = false;
  std::optional<ListedRows> listed_;
  std::shared_ptr<const SieveMaker> sieve_;
  bool sieve_is_current_ = false;
};

}  // namespace pgexact::node
