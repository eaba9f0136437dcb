// The values that one column of the scanned table must be among: the rows of a hashed subquery in a
// condition, or the other side of a join above the scan.
//
// They may be many, so they are read and looked up a little at a time, as far as the caller allows.
#pragma once

#include "extension/planner/scan_plan.h"

namespace pgexact::node {

class Keys {
 public:
  // The column is the operator's left operand.
  struct Comparison {
    Expr* column;
    Oid operation;
    Oid collation;
    Oid key_type;
  };

  // Null unless the condition is `column IN (a hashed subquery)`, and the node has initialised it.
  static std::unique_ptr<Keys> of_subquery(Expr* condition, PlanState& node);
  // `source` returns the keys, and nothing else.
  Keys(const Comparison& comparison, PlanState* source, SubPlanState* subquery = nullptr);

  const Comparison& comparison() const { return comparison_; }

  // These go on until all their work has taken `allowance` seconds, and say whether it is complete.
  // A subquery must have been evaluated for some row since the last reset().
  bool read(double allowance) { return read(allowance, 0); }
  bool look_up(Oid btree, double allowance);

  bool is_read() const { return is_read_; }
  std::span<const Datum> values() const { return values_; }
  // The rows that look_up() found.
  TIDBitmap* rows() const { return rows_; }

  void reset();

 private:
  // Each key will take `later_time` more, which counts against the allowance already.
  bool read(double allowance, double later_time);
  void add(TupleTableSlot* row);
  double time_spent() const;

  Comparison comparison_;
  PlanState* source_;
  SubPlanState* subquery_;
  MemoryContext memory_;
  int16 length_ = 0;
  bool by_value_ = false;
  bool is_read_ = false;
  size_t rows_read_ = 0;
  std::vector<Datum> values_;
  size_t looked_up_ = 0;
  size_t rows_found_ = 0;
  TIDBitmap* rows_ = nullptr;
};

}  // namespace pgexact::node
