// Predicts the query vectors of a scan node's next searches, from the rows that a look-ahead node
// has read. No result may depend on them.
#pragma once

#include "extension/executor/early_value.h"

namespace pgexact::node {

class QueryForecast {
 public:
  // The node must outlive this.
  QueryForecast(Expr* query, PlanState& node);

  // The values that a parameter of the query will take next. They last until the look-ahead runs
  // again.
  std::span<const NullableDatum> upcoming_values();
  // The query for one of those, unless computing it would run the user's code or fail. It lasts
  // until the next row.
  std::optional<NullableDatum> query_for(NullableDatum value);

 private:
  EState* executor_;
  Bitmapset* parameters_;
  ParamExecData* varying_ = nullptr;
  EarlyValue query_;
};

}  // namespace pgexact::node
