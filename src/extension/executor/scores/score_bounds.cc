#include "extension/executor/scores/score_bounds.h"

namespace pgexact::node {

ScoreBounds::ScoreBounds(const Score& score, const Searched& searched, PlanState& node)
    : score_(score), node_(node), calls_(score.call_count), inputs_(score.input_count) {
  pg([&] {
    for (size_t i = 0; i < calls_.size(); ++i) {
      const DistanceCall& call = score.calls()[i];
      const std::optional<size_t> column = call.argument_for(searched.column);
      Expr* query = column ? call.arguments.at(1 - *column) : nullptr;
      if (!column || call.metric != searched.metric || !EarlyValue::suits(query)) continue;
      calls_[i].match = Match::yes;
      if (!equal(query, searched.query)) calls_[i].query.emplace(query, node);
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Expr* input = score.inputs()[i].expression;
      inputs_[i].is_fixed = !contain_var_clause(as<Node>(input));
      if (is_repeatable(input)) inputs_[i].value.emplace(input, node);
    }
  });
}

bool ScoreBounds::may_use_distance() const {
  return std::ranges::any_of(
      calls_, [](const Call& call) { return call.query || call.match == Match::yes; });
}

void ScoreBounds::begin_search(Datum query) {
  query_ = query;
  for (Call& call : calls_) {
    if (call.query) call.match = Match::unknown;
  }
  for (Input& input : inputs_) input.is_known = false;
  distances_.fill(Interval::anything());
  values_.fill(Interval::anything());
  learn_values(false);
}

// Queries are compared by value, since a subquery written twice makes two parameters.
void ScoreBounds::learn_values(bool is_reached) {
  const InContext briefly(node_.ps_ExprContext->ecxt_per_tuple_memory);
  is_settled_ = true;
  for (size_t i = 0; i < calls_.size(); ++i) {
    if (calls_[i].match != Match::unknown) continue;
    const std::optional<NullableDatum> own =
        calls_[i].query->compute(is_reached && !score_.calls()[i].is_guarded);
    is_settled_ = is_settled_ && own;
    if (!own) continue;
    const bool is_same = !own->isnull && pg([&] {
      return datumIsEqual(PointerGetDatum(PG_DETOAST_DATUM(own->value)), query_, false, -1);
    });
    calls_[i].match = is_same ? Match::yes : Match::no;
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    if (!input.value || !input.is_fixed || input.is_known) continue;
    input.is_known = compute(i, is_reached);
    is_settled_ = is_settled_ && input.is_known;
  }
}

bool ScoreBounds::compute(size_t input, bool is_reached) {
  const auto [expression, is_guarded] = score_.inputs()[input];
  const std::optional<NullableDatum> value =
      inputs_[input].value->compute(is_reached && !is_guarded);
  values_.at(input) = Interval::anything();
  if (value)
    values_[input] = pg([&, node = expression] { return interval_of(*value, type_of(node)); });
  return value.has_value();
}

Interval ScoreBounds::at(const Interval& distance) {
  for (size_t i = 0; i < calls_.size(); ++i) {
    if (calls_[i].match == Match::yes) distances_[i] = distance;
  }
  return score_.at(distances_, values_);
}

Interval ScoreBounds::for_row(const Interval& distance, bool is_reached) {
  learn(is_reached);
  const InContext briefly(node_.ps_ExprContext->ecxt_per_tuple_memory);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].value && !inputs_[i].is_fixed) compute(i, is_reached);
  }
  return at(distance);
}

}  // namespace pgexact::node
