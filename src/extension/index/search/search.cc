#include "extension/index/search/search.h"

namespace pgexact::index {

Search::Search(const Inputs& inputs)
    : in_(inputs),
      nulls_(inputs.passes.index(), Uncoded::null),
      zeros_(inputs.passes.index(), Uncoded::zero_vector) {
  if (!nulls_.has_ended()) sources_.push_back(Source::nulls);
  if (!zeros_.has_ended()) sources_.push_back(Source::zeros);
  sources_.push_back(Source::coded);
}

std::optional<Hit> Search::next() {
  cost::SearchCounts& counts = in_.counts;
  while (const std::optional<uint64_t> first = choose_source()) {
    check_interrupts();
    if (in_.ranking.has_rows_before(*first, held_rows_)) break;
    has_fallen_back_ = in_.client.falls_back(pass_is_next());
    if (has_fallen_back_) return {};
    if (pass_is_next()) ++counts.passes;
    const std::optional<ItemPointerData> tid = next_candidate();
    if (!tid) continue;
    ++counts.candidates;
    const bool is_coded = source_ == Source::coded;
    if (is_coded && is_too_near()) continue;
    if (!in_.client.fetch(*tid) || (is_coded && !coded_->confirm())) continue;
    ++counts.verified;
    if (TupleTableSlot* ranked = in_.client.verify()) {
      in_.ranking.add(ranked);
      ++counts.found;
      counts.last_found_at = counts.candidates;
    }
  }
  held_rows_ = 1;
  return in_.ranking.take();
}

double Search::sample_undecided_share(size_t rows) {
  const std::optional<uint64_t> last =
      in_.ranking.has_order() ? in_.ranking.place_at(rows - 1) : UINT64_MAX;
  // A document's bound takes all its slots.
  if (!last || !coded_ || in_.passes.codec().spec().has_tokens()) return 0;
  if (!slot_bounds_) slot_bounds_.emplace(in_.passes, coded_->cursor());
  const IndexReader& index = in_.passes.index();
  size_t used = 0;
  size_t undecided = 0;
  for (size_t i = 0; i < cost::bound_sample_slots; ++i) {
    const size_t slot = index.drawn_slot(i);
    if (!index.tid_at(slot)) continue;
    ++used;
    const Interval distances = slot_bounds_->distance_of(slot);
    if (!in_.client.admits(distances)) continue;
    undecided += in_.ranking.order().first_place(in_.client.keys_at(distances)) <= *last ? 1 : 0;
  }
  if (undecided < cost::least_undecided_slots) return 0;
  return static_cast<double>(undecided) / static_cast<double>(used);
}

// Of the source's unverified rows. Empty if it is known to have none.
std::optional<Interval> Search::distances_in(Source source) const {
  if (source == Source::coded) return coded_ ? coded_->distances() : Interval::not_null();
  if ((source == Source::nulls ? nulls_ : zeros_).has_ended()) return {};
  return source == Source::nulls ? Interval::null() : Interval::of(NAN);
}

// Takes the source whose rows may come first, and returns the first place that one of them may
// have. Empty if no row is left.
std::optional<uint64_t> Search::choose_source() {
  std::optional<uint64_t> first;
  std::erase_if(sources_, [&](Source source) {
    const std::optional<Interval> distances = distances_in(source);
    if (!distances || !in_.client.admits(*distances)) return true;
    const uint64_t place = in_.ranking.order().first_place(in_.client.keys_at(*distances));
    if (!first || place < *first) {
      first = place;
      source_ = source;
    }
    return false;
  });
  return first;
}

bool Search::pass_is_next() const {
  if (source_ != Source::coded) return false;
  return coded_ ? coded_->batch_is_spent() : in_.client.first_batch_needs_pass();
}

// The next candidate; empty if the call made a pass, met a free slot or ended a source.
std::optional<ItemPointerData> Search::next_candidate() {
  if (source_ != Source::coded) return (source_ == Source::nulls ? nulls_ : zeros_).next();
  const bool needs_batch = !coded_ || coded_->batch_is_spent();
  const size_t expected = needs_batch ? in_.client.expected_candidates() : 0;
  if (coded_) return coded_->next(expected);
  coded_.emplace(in_.passes, in_.client.first_batch(expected), in_.rows, in_.placement);
  return {};
}

// The upper bound takes a read of the code, so it is computed only if the lower one would fail.
bool Search::is_too_near() {
  if (in_.client.admits(Interval::of(coded_->bound_of_taken()))) return false;
  if (!slot_bounds_) slot_bounds_.emplace(in_.passes, coded_->cursor());
  if (in_.client.admits(slot_bounds_->distance_of(coded_->slot_taken()))) return false;
  ++in_.counts.skipped;
  return true;
}

}  // namespace pgexact::index
