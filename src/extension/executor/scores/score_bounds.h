// Bounds a score for a running scan node, with what is known of its inputs.
//
// An input or a call's query that is not known yet may have any value. The node must outlive this.
#pragma once

#include "extension/expressions/early_value.h"

namespace pgexact::node {

class ScoreBounds {
 public:
  // The distance that the node searches by.
  struct Searched {
    Metric metric;
    Expr* column;
    Expr* query;
  };

  // What it allocates lives in the current memory context.
  ScoreBounds(const Score& score, const Searched& searched, PlanState& node);

  // Whether any of its calls may be of the searched distance.
  bool may_use_distance() const;

  // `query` is detoasted, and must stay valid for the search.
  void begin_search(Datum query);
  // Computes what it can of the values that are the same for all rows. `is_reached` says that the
  // plan has evaluated the score for some row.
  void learn(bool is_reached) {
    if (!is_settled_) learn_values(is_reached);
  }

  // For any row at such a distance.
  Interval at(const Interval& distance);
  // For the row in the node's scan slot, which has passed the filters. `is_reached` says that the
  // plan without the index would evaluate the score for it.
  Interval for_row(const Interval& distance, bool is_reached);
  // Tells for_row() what another index knows of one of the calls.
  void set_distance(size_t call, const Interval& distance) { distances_.at(call) = distance; }

  bool reads_row() const { return !std::ranges::all_of(inputs_, &Input::is_fixed); }
  const Score& score() const { return score_; }

 private:
  enum class Match { no, unknown, yes };
  struct Call {
    std::optional<EarlyValue> query;  // if only its value can tell
    Match match;
  };
  struct Input {
    std::optional<EarlyValue> value;  // empty if it may not be computed again
    bool is_fixed;
    bool is_known;
  };

  void learn_values(bool is_reached);
  bool compute(size_t input, bool is_reached);

  Score score_;
  PlanState& node_;
  std::vector<Call> calls_;
  std::vector<Input> inputs_;
  Datum query_ = 0;
  bool is_settled_ = false;
  std::array<Interval, Score::most_calls> distances_;
  std::array<Interval, Score::most_inputs> values_;
};

}  // namespace pgexact::node
