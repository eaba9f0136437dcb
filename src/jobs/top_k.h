// The k nearest rows seen so far, for each of a set of queries. k is at least 1, and no distance is
// NaN. The lower row number wins a tie, so the cutoffs hold only if rows come in order.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "util/memory.h"

namespace pgexact {

struct Neighbour {
  double distance;
  uint64_t row;

  // Ties are rare, so only that branch is predictable.
  bool operator<(const Neighbour& other) const {
    if (distance == other.distance) [[unlikely]]
      return row < other.row;
    return distance < other.distance;
  }
};

class TopK {
 public:
  TopK(std::vector<double> cutoffs, size_t k)
      : k_(k), sizes_(cutoffs.size()), cutoffs_(std::move(cutoffs)) {}
  TopK(size_t queries, size_t k) : TopK(std::vector<double>(queries, INFINITY), k) {}

  void offer(size_t query, Neighbour neighbour) {
    uint32_t& size = sizes_[query];
    if (size == k_) {
      if (!(neighbour < heap(query).front())) return;
      replace_top(heap(query), neighbour);
    } else {
      if (size == stride_) widen();
      heaps_[query * stride_ + size++] = neighbour;
      std::push_heap(heap(query).begin(), heap(query).end());
    }
    if (size == k_) cutoffs_[query] = just_under(heap(query).front().distance);
  }

  // For each query, the largest distance at which a row after all those offered would enter.
  std::span<const double> cutoffs() const { return cutoffs_; }

  // A query's neighbours as a heap with the farthest on top.
  std::span<Neighbour> heap(size_t query) {
    return {heaps_.data() + query * stride_, sizes_[query]};
  }

  // std::nextafter towards -∞, for a finite number, without the call.
  static double just_under(double distance) {
    if (distance == 0) return -std::numeric_limits<double>::denorm_min();
    return std::bit_cast<double>(std::bit_cast<int64_t>(distance) + (distance > 0 ? -1 : 1));
  }

 private:
  // The heaps grow as rows come, since k may be far larger than their number.
  void widen() {
    const size_t stride = std::min(k_, std::max<size_t>(32, 4 * stride_));
    Array<Neighbour> wider(sizes_.size() * stride);
    for (size_t i = 0; i < sizes_.size(); ++i) std::ranges::copy(heap(i), &wider[i * stride]);
    heaps_ = std::move(wider);
    stride_ = stride;
  }

  // Half the work of a pop and a push.
  static void replace_top(std::span<Neighbour> heap, Neighbour neighbour) {
    size_t hole = 0;
    for (size_t child = 1; child < heap.size(); child = 2 * hole + 1) {
      if (child + 1 < heap.size()) child += static_cast<size_t>(heap[child] < heap[child + 1]);
      if (!(neighbour < heap[child])) break;
      heap[hole] = heap[child];
      hole = child;
    }
    heap[hole] = neighbour;
  }

  size_t k_;
  size_t stride_ = 0;
  Array<Neighbour> heaps_;
  std::vector<uint32_t> sizes_;
  std::vector<double> cutoffs_;
};

}  // namespace pgexact
