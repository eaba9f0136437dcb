// Evaluates a scan node's conditions, distance, sort keys and output for a row of its table.
//
// Conditions run in the plan's order. Those before the first that holds a distance are the filters,
// and a row that fails one is never detoasted. The distance is computed once, no sooner than the
// plan without the index would, and from then on takes the place of its call. A call that a CASE or
// the like may skip stays where it is. Each expression that may hold a SubPlan is initialised once.
#pragma once

#include "cost/search_constants.h"
#include "extension/executor/conditions/key_filter.h"
#include "extension/pg/toast_reader.h"
#include "extension/planner/scan_plan.h"
#include "extension/types/formats.h"

namespace pgexact::node {

// How far rows have come with a condition, and so which of its parts the plan has evaluated: no row
// has reached it, one has, or one has failed it.
enum class Reach { none, start, failed };

class RowChecks {
 public:
  // What it allocates lives in the current memory context.
  RowChecks(ScanState& node, const ScanPlan& plan);

  Expr* column() const { return column_; }
  bool filters_are_volatile() const { return volatile_; }
  bool has_stable_filters() const {
    return (!filters_.empty() || keys_test_ != nullptr) && !volatile_;
  }
  size_t filter_count() const { return filters_.size(); }
  // It counts as one more filter after those, and must outlive this.
  void set_key_filter(const KeyFilter& filter) { keys_test_ = &filter; }
  bool has_later_conditions() const {
    return before_distance_ != nullptr || after_distance_ != nullptr;
  }

  // The value lasts until the next row.
  NullableDatum evaluate_query() const;
  Expr* query() const { return query_->expr; }
  // The query must stay valid until the next set_query(). With none, each row that needs it
  // computes it.
  void set_query(std::optional<NullableDatum> query);

  bool passes_filters(TupleTableSlot* row) {
    return pg([&] { return filters_hold(row); });
  }
  // The same, for a loop that runs in pg().
  bool filters_hold(TupleTableSlot* row);
  // How many filters the row passes before it fails one, or more than all. Call it inside pg() too.
  size_t filters_passed(TupleTableSlot* row);

  // The least time that the filters took for one of the rows that were timed; 0 before there are
  // enough. The planner's cost leaves out detoasting, and is a guess for the user's functions.
  double filter_time() const { return filtered_ > cost::timed_filter_rows ? filter_time_ : 0; }

  // What rows have shown since forget_rows(). Conditions are numbered as in the plan, filters
  // first.
  Reach reach(size_t condition) const {
    return condition < filters_.size() ? filters_[condition].reach : Reach::none;
  }
  bool has_passed_a_row() const { return has_passed_a_row_; }
  void forget_rows();

  // Verifies the row that just passed the filters. Returns its slot for the Ranking, valid until
  // the next row, or null if a later condition rejects it.
  TupleTableSlot* verify();
  // Whether the verified row's distance or first key raised an error. The join above raises it
  // again if it keeps the row, so the row never reaches the result and its order is free.
  bool key_failed() const { return key_failed_; }
  TupleDesc ranked_columns() const { return ranked_->tts_tupleDescriptor; }

  // The TOAST table stays open from one row to the next, until this call. See ToastReader.
  void close_toast() { toast_.close(); }

  // The node's output for a row that has been verified at this distance.
  TupleTableSlot* project(TupleTableSlot* row, NullableDatum distance);

 private:
  struct Filter {
    ExprState* condition;
    Reach reach = Reach::none;
  };

  size_t run_filters();
  bool passes(ExprState* conditions);
  template <class Function>
  void compute_key(bool may_defer_error, Function function);
  void compute_distance(bool may_defer_error);

  ScanState& node_;
  ExprContext* context_;
  Expr* column_ = nullptr;
  bool volatile_;
  bool defers_key_errors_ = false;
  bool key_failed_ = false;
  List* keys_ = NIL;
  ExprState* query_ = nullptr;
  bool has_query_ = false;
  std::vector<Filter> filters_;
  const KeyFilter* keys_test_ = nullptr;
  bool has_passed_a_row_ = false;
  size_t filtered_ = 0;  // rows
  double filter_time_ = INFINITY;
  ExprState* before_distance_ = nullptr;
  ExprState* column_value_ = nullptr;
  std::optional<VectorType> cast_from_;  // if that value has yet to become a real[]
  ExprState* distance_ = nullptr;        // null if the call is guarded
  ExprState* after_distance_ = nullptr;
  ProjectionInfo* ranking_ = nullptr;
  ProjectionInfo* keyless_ranking_ = nullptr;  // with NULL for the first key
  ProjectionInfo* output_ = nullptr;
  TupleTableSlot* known_ = nullptr;  // the call's two arguments and its result
  TupleTableSlot* ranked_ = nullptr;
  ToastReader toast_;
};

}  // namespace pgexact::node
