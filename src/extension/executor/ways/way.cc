#include "extension/executor/ways/way.h"

namespace pgexact::node {

bool SearchRows::fetch_candidate(ItemPointerData tid) {
  const bool is_visible = table.fetch(tid);
  pg([&] {
    pgstat_count_index_tuples(index, 1);
    if (is_visible) pgstat_count_heap_fetch(index);
  });
  if (!is_visible || std::ranges::binary_search(done_before, number_of(table.row()->tts_tid)))
    return false;
  if (checks.passes_filters(table.row())) return true;
  if (checks.filters_are_volatile()) done.push_back(table.row()->tts_tid);
  return false;
}

TupleTableSlot* SearchRows::verify_candidate() {
  TupleTableSlot* ranked = verify();
  scores->note_verified(ranked != nullptr);
  if (ranked == nullptr && checks.filters_are_volatile()) done.push_back(table.row()->tts_tid);
  return ranked;
}

cost::Step WayChooser::choose(cost::Progress& progress) const {
  const bool is_running = progress.counts.candidates > 0;
  const std::shared_ptr<const SieveMaker> before = is_running ? restriction.sieve() : nullptr;
  while (!restriction.keeps_nothing()) {
    check_interrupts();
    const auto [step, amount] = policy.decide(restriction.filters(), progress);
    if (step == cost::Step::sample) {
      sample(static_cast<size_t>(amount));
    } else if (step == cost::Step::tighten) {
      restriction.tighten(amount);
    } else if (step == cost::Step::list) {
      restriction.list();
    } else {
      return step;
    }
    if (is_running && restriction.sieve() != before)
      progress.sifted_at = progress.counts.candidates;
  }
  return cost::Step::from_table;
}

cost::Step WayChooser::choose_without_index() const {
  cost::Progress progress{.can_use_index = false};
  return choose(progress);
}

void WayChooser::sample(size_t count) const {
  const size_t first = restriction.filters().samples;
  std::array<std::optional<ItemPointerData>, cost::sample_group> tids;
  for (size_t i = 0; i < count; ++i) index.prefetch_tid(index.drawn_slot(first + i));
  for (size_t i = 0; i < count; ++i) tids.at(i) = index.tid_at(index.drawn_slot(first + i));
  table.fetcher().prefetch(tids);
  for (const std::optional<ItemPointerData>& tid : tids) {
    if (tid && table.fetch(*tid)) restriction.tally(table.row());
  }
  restriction.end_sample(count);
}

}  // namespace pgexact::node
