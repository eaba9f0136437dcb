// The k nearest rows seen so far, for each of a set of queries.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace pgexact {

// Equal distances order by row.
struct Neighbour {
  double distance;
  uint64_t row;

  bool operator<(const Neighbour& other) const {
    return distance < other.distance || (distance == other.distance && row < other.row);
  }
};

class TopK {
 public:
  TopK(size_t queries, size_t k) : k_(k), heaps_(queries), cutoffs_(queries, INFINITY) {}
  TopK(std::span<const double> cutoffs, size_t k)
      : k_(k), heaps_(cutoffs.size()), cutoffs_(cutoffs.begin(), cutoffs.end()) {}

  void offer(size_t query, Neighbour neighbour) {
    std::vector<Neighbour>& heap = heaps_[query];
    if (heap.size() == k_) {
      if (!(neighbour < heap.front())) return;
      replace_top(heap, neighbour);
    } else {
      if (heap.empty()) heap.reserve(std::min<size_t>(k_, 16));
      heap.push_back(neighbour);
      std::push_heap(heap.begin(), heap.end());
    }
    if (heap.size() == k_) cutoffs_[query] = std::nextafter(heap.front().distance, -INFINITY);
  }

  // For each query, the largest distance at which a row after all those offered would enter.
  std::span<const double> cutoffs() const { return cutoffs_; }

  // A query's neighbours as a heap with the farthest on top.
  std::vector<Neighbour>& heap(size_t query) { return heaps_[query]; }

 private:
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
  std::vector<std::vector<Neighbour>> heaps_;
  std::vector<double> cutoffs_;
};

}  // namespace pgexact
