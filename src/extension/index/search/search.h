// One plain index scan: bound, then verify.
//
// Candidates are verified in the order of their lower bounds and queued by true distance. A row
// leaves the queue once no unverified bound is below it. Zero vectors and NULLs come last.
#pragma once

#include <optional>
#include <vector>

#include "extension/index/am/verifier.h"
#include "extension/index/search/candidates.h"

namespace pgexact::index {

class Search {
 public:
  // Copies the keys' arguments into the current memory context.
  Search(Relation index, Verifier& verifier, std::span<const ScanKeyData> order_keys);
  ~Search() { counters(Operation::index_scan).rows_verified += verified_; }
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;

  std::optional<ItemPointerData> next();

 private:
  struct Entry {
    double distance;
    uint32_t row;  // counts verified rows, and finds their other distances
    ItemPointerData tid;
  };

  std::optional<ItemPointerData> next_nearest();
  std::optional<ItemPointerData> next_in_any_order();
  void verify(ItemPointerData tid);
  bool comes_after(const Entry& a, const Entry& b) const;

  Relation index_;
  Verifier& verifier_;
  format::Meta meta_;
  Placement placement_{Operation::index_scan};
  std::vector<ScanKeyData> keys_;  // those that tell rows apart
  std::optional<Passes> passes_;
  std::optional<Candidates> candidates_;
  std::vector<Entry> queue_;  // a heap
  std::vector<double> distances_;
  std::vector<double> other_distances_;
  uint32_t verified_ = 0;
  size_t next_slot_ = 0;
  ListedTids zeros_{index_, meta_, format::Uncoded::zero_vector};
  ListedTids nulls_{index_, meta_, format::Uncoded::null};
};

}  // namespace pgexact::index
