#include "extension/jobs/collector.h"

#include <algorithm>

namespace pgexact {

NeighbourCollector::NeighbourCollector(int32 k, Emit emit)
    : k_(static_cast<size_t>(k)), emit_(std::move(emit)) {
  if (k < 1) throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "k must be at least 1"};
}

void NeighbourCollector::take(const StepResult& result, size_t /*first_query_in_block*/,
                              Range rows) {
  for (const Match& match : result.matches) {
    check_interrupts();
    best_.offer(match.query, {match.distance, rows.first + match.row});
  }
}

void NeighbourCollector::end_block(const KeyList& block_keys, const KeyList& row_keys) {
  for (size_t query = 0; query < best_.cutoffs().size(); ++query) {
    std::vector<Neighbour> nearest = std::move(best_.heap(query));
    // std::sort_heap, in steps that a cancel can come between.
    for (auto end = nearest.end(); end != nearest.begin(); --end) {
      check_interrupts();
      std::pop_heap(nearest.begin(), end);
    }
    int32 rank = 0;
    for (const Neighbour& neighbour : nearest) {
      check_interrupts();
      emit_(block_keys[query], row_keys[neighbour.row], ++rank, neighbour.distance);
    }
  }
}

void ValueCollector::take(const StepResult& result, size_t first_query_in_block, Range rows) {
  const float* from = result.values.data();
  for (size_t query = first_query_in_block; query < result.end_query; ++query) {
    check_interrupts();
    if (std::count_if(from, from + rows.count, [](float x) { return std::isinf(x); }) > 0) {
      throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range for type real", "",
                     "The functions of one pair, and batch_knn, return double precision."};
    }
    std::copy_n(from, rows.count, matrix_ + (block_.first + query) * columns_ + rows.first);
    from += rows.count;
  }
}

}  // namespace pgexact
