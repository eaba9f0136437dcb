// A condition on a JSON document that is a filter column, or that has a key which is one.
//
// Like a ColumnTest, it is recognised once, and turned into steps for each search. Its keys may be
// parameters too.
#pragma once

#include "extension/executor/conditions/json_demands.h"
#include "extension/expressions/early_value.h"

namespace pgexact::node {

class JsonTest {
 public:
  // Empty if it is no such condition. The columns and the node must outlive the result.
  static std::optional<JsonTest> of(Expr* condition, std::span<const FilterColumn> columns,
                                    PlanState& node);

  // `is_reached` says that the plan has evaluated the condition for some row.
  Steps steps(bool is_reached);
  // The document's own column, if it has one. Otherwise that of one of its keys.
  const FilterColumn& column() const { return *columns_[0]; }

  // What the condition says of the value at its keys, or of each in a list of values.
  enum class Claim { equals, equals_text, equals_number, contains, has_key, matches, finds };
  enum class Count { one, any, all };

 private:
  Demand* demand(const index::JsonPlace* place, Datum value, Datum variables) const;
  Demand* demand_for_list(const index::JsonPlace* place, Datum list) const;

  Claim claim_{};
  Count count_{};
  bool is_cast_ = false;   // between json and jsonb, on the way to the value
  Oid type_ = InvalidOid;  // of the other side, or of its elements
  std::vector<const FilterColumn*> columns_;
  std::vector<EarlyValue> keys_;
  std::vector<EarlyValue> others_;  // the other side, and then a jsonpath's variables
};

}  // namespace pgexact::node
