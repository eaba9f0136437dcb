#include "extension/functions/jobs/collector.h"

#include <algorithm>

namespace pgexact {

void NeighbourCollector::begin_block(const QueryBlock& block) {
  JoinCollector::begin_block(block);
  best_ = TopK(block.queries.count, k_);
}

std::span<const double> NeighbourCollector::cutoffs(Range queries) {
  return best_.cutoffs().subspan(queries.first - block_->queries.first, queries.count);
}

void NeighbourCollector::take(const StepResult& result, const Area& area) {
  const size_t first_query = area.queries.first - block_->queries.first;
  for (const Match& match : result.matches) {
    check_interrupts();
    best_.offer(first_query + match.query, {match.distance, area.rows.first + match.row});
  }
}

void NeighbourCollector::end_block() { ended_.emplace(*block_, std::exchange(best_, {0, 1})); }

void NeighbourCollector::emit_ended_block() {
  auto& [block, best] = *ended_;
  for (size_t query = 0; query < block.queries.count; ++query) {
    // The rows' keys lie anywhere in a long list.
    if (query + 1 < block.queries.count) {
      for (const Neighbour& next : best.heap(query + 1)) block.row_keys.prefetch(next.row);
    }
    const std::span<Neighbour> nearest = best.heap(query);
    // std::sort_heap, in steps that a cancel can come between.
    for (auto end = nearest.end(); end != nearest.begin(); --end) {
      check_interrupts();
      std::pop_heap(nearest.begin(), end);
    }
    int32 rank = 0;
    for (const Neighbour& neighbour : nearest) {
      check_interrupts();
      emit_(block.query_keys[query], block.row_keys[neighbour.row], ++rank, neighbour.distance);
    }
  }
  ended_.reset();
}

void PairCollector::take(const StepResult& result, const Area& area) {
  const size_t first_query = area.queries.first - block_->queries.first;
  constexpr size_t keys_ahead = 8;
  for (size_t i = 0; i < result.matches.size(); ++i) {
    check_interrupts();
    if (i + keys_ahead < result.matches.size())
      block_->row_keys.prefetch(area.rows.first + result.matches[i + keys_ahead].row);
    const Match& match = result.matches[i];
    emit_(block_->query_keys[first_query + match.query],
          block_->row_keys[area.rows.first + match.row], match.distance);
  }
}

void ValueCollector::take(const StepResult& result, const Area& area) {
  const float* from = result.values.data();
  for (size_t query = area.queries.first; query < area.queries.end(); ++query) {
    check_interrupts();
    if (std::count_if(from, from + area.rows.count, [](float x) { return std::isinf(x); }) > 0) {
      throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range for type real", "",
                     "The functions of one pair, and batch_knn, return double precision."};
    }
    std::copy_n(from, area.rows.count, matrix_ + query * columns_ + area.rows.first);
    from += area.rows.count;
  }
}

}  // namespace pgexact
