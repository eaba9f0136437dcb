#include "extension/index/search/bounded_rows.h"

namespace pgexact::node {

BoundedRows::BoundedRows(const Inputs& inputs, const Order& order)
    : in_(inputs),
      distance_(order.distance),
      nulls_(inputs.passes.index(), inputs.passes.meta(), format::Uncoded::null),
      zeros_(inputs.passes.index(), inputs.passes.meta(), format::Uncoded::zero_vector) {
  stages_.push_back(Stage::coded);
  const auto add = [&](Stage stage, bool first) {
    stages_.insert(first ? stages_.end() : stages_.begin(), stage);
  };
  // NaN sorts above every number.
  if (in_.thresholds.admit(NAN)) add(Stage::zeros, !distance_.rises);
  if (in_.thresholds.admit_null()) add(Stage::nulls, order.nulls_first);
}

std::optional<NullableDatum> BoundedRows::bound() {
  for (; !stages_.empty(); stages_.pop_back()) {
    if (stages_.back() == Stage::nulls) return NullableDatum{0, true};
    if (stages_.back() == Stage::zeros) return NullableDatum{Float8GetDatum(NAN), false};
    const std::optional<double> distance = coded_ ? coded_->bound() : -HUGE_VAL;
    if (distance == -INFINITY) {
      return NullableDatum{Float8GetDatum(distance_.rises ? -HUGE_VAL : std::nan("")), false};
    }
    if (distance && in_.thresholds.admit(*distance)) {
      return NullableDatum{Float8GetDatum(distance_.at(*distance)), false};
    }
  }
  return {};
}

bool BoundedRows::needs_pass() const {
  if (stages_.back() != Stage::coded) return false;
  return coded_ ? coded_->batch_is_spent() : !in_.first_batches.holds(in_.query);
}

std::optional<ItemPointerData> BoundedRows::next(size_t expected) {
  if (stages_.back() != Stage::coded) {
    const std::optional<ItemPointerData> tid =
        (stages_.back() == Stage::nulls ? nulls_ : zeros_).next();
    if (!tid) stages_.pop_back();
    return tid;
  }
  if (coded_) return coded_->next(expected);
  coded_.emplace(in_.passes, in_.first_batches.take(in_.query, expected, in_.placement), in_.rows,
                 in_.placement);
  return {};
}

}  // namespace pgexact::node
