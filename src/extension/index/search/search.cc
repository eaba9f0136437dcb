#include "extension/index/search/search.h"

namespace pgexact::index {

Search::Search(const Inputs& inputs, SearchOrder order)
    : in_(inputs),
      rises_(order.rises),
      stages_{Stage::coded},
      nulls_(inputs.passes.index(), Uncoded::null),
      zeros_(inputs.passes.index(), Uncoded::zero_vector) {
  const auto add = [&](Stage stage, bool first) {
    stages_.insert(first ? stages_.end() : stages_.begin(), stage);
  };
  // NaN sorts above every number.
  if (in_.client.admits(NAN)) add(Stage::zeros, !rises_);
  if (in_.client.admits_null()) add(Stage::nulls, order.nulls_first);
}

std::optional<Hit> Search::next() {
  while (const std::optional<NullableDatum> least = bound()) {
    check_interrupts();
    const bool ready = in_.ranking.has_row_before(*least);
    const bool makes_pass = pass_is_next();
    if (ready && (makes_pass || !in_.client.reads_ahead())) break;
    if (in_.client.falls_back(makes_pass)) {
      if (ready) break;
      has_fallen_back_ = true;
      return {};
    }
    if (pass_is_next()) ++passes_;
    const std::optional<ItemPointerData> tid = next_candidate();
    if (!tid) continue;
    ++candidates_;
    if (!in_.client.fetch(*tid) || (stages_.back() == Stage::coded && !coded_->confirm())) continue;
    if (TupleTableSlot* ranked = in_.client.verify()) in_.ranking.add(ranked);
  }
  return in_.ranking.take();
}

// A bound on the first sort key of every unverified row. Empty if no row is left.
std::optional<NullableDatum> Search::bound() {
  for (; !stages_.empty(); stages_.pop_back()) {
    if (stages_.back() == Stage::nulls) return NullableDatum{0, true};
    if (stages_.back() == Stage::zeros) return NullableDatum{Float8GetDatum(NAN), false};
    const std::optional<double> distance = coded_ ? coded_->bound() : -HUGE_VAL;
    if (distance == -INFINITY) {
      return NullableDatum{Float8GetDatum(rises_ ? -HUGE_VAL : std::nan("")), false};
    }
    if (distance && in_.client.admits(*distance)) {
      return NullableDatum{Float8GetDatum(in_.client.key_at(*distance)), false};
    }
  }
  return {};
}

bool Search::pass_is_next() const {
  if (stages_.back() != Stage::coded) return false;
  return coded_ ? coded_->batch_is_spent() : in_.client.first_batch_needs_pass();
}

// The next candidate; empty if the call made a pass, met a free slot or ended a stage.
std::optional<ItemPointerData> Search::next_candidate() {
  if (stages_.back() != Stage::coded) {
    const std::optional<ItemPointerData> tid =
        (stages_.back() == Stage::nulls ? nulls_ : zeros_).next();
    if (!tid) stages_.pop_back();
    return tid;
  }
  const size_t expected = in_.client.expected_candidates();
  if (coded_) return coded_->next(expected);
  coded_.emplace(in_.passes, in_.client.first_batch(expected), in_.rows, in_.placement);
  return {};
}

}  // namespace pgexact::index
