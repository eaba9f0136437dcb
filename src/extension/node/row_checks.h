// Evaluates a scan node's conditions, distance, sort keys and output for a row of its table.
//
// Conditions run in the plan's order. Those before the first that holds a distance are the filters,
// and a row that fails one is never detoasted. The distance is computed once, and takes the place
// of its call everywhere else.
#pragma once

#include "extension/node/scan_plan.h"
#include "extension/toast_reader.h"

namespace pgexact::node {

// A row that passed every condition.
struct Hit {
  ItemPointerData tid;
  NullableDatum distance;
};

class RowChecks {
 public:
  // What it allocates lives in the current memory context.
  RowChecks(ScanState& node, const ScanPlan& plan);

  Expr* column() const { return column_; }
  bool filters_are_volatile() const { return volatile_; }
  bool has_stable_filters() const { return filters_ != nullptr && !volatile_; }

  // The value of an expression that does not depend on the row. It lasts until the next row.
  NullableDatum evaluate(ExprState* expression) const;
  NullableDatum evaluate_query() const { return evaluate(query_); }
  // The value must last until the next call.
  void set_query(NullableDatum query);

  bool passes_filters(TupleTableSlot* row);

  // For the row that just passed the filters. Null if another condition fails it; or else its sort
  // keys and its Hit, until the next row.
  TupleTableSlot* verify();
  TupleDesc ranked_columns() const { return ranked_->tts_tupleDescriptor; }
  Hit hit_of(TupleTableSlot* ranked) const;

  // Call before returning to the executor.
  void end_run() { toast_.close(); }

  TupleTableSlot* project(TupleTableSlot* row, NullableDatum distance);

 private:
  ScanState& node_;
  ExprContext* context_;
  Expr* column_ = nullptr;
  bool volatile_ = false;
  ExprState* query_ = nullptr;
  ExprState* filters_ = nullptr;
  ExprState* column_value_ = nullptr;
  ExprState* distance_ = nullptr;
  ExprState* other_conditions_ = nullptr;
  ProjectionInfo* ranking_ = nullptr;
  ProjectionInfo* output_ = nullptr;
  TupleTableSlot* known_ = nullptr;  // the call's two arguments and its result
  TupleTableSlot* ranked_ = nullptr;
  ToastReader toast_;
};

}  // namespace pgexact::node
