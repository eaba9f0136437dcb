// What the cpu device orders a part's rows by, before it orders them into cells. The index does not
// say, so it is learnt from the part's searches. It affects no answer.
#pragma once

#include <array>
#include <optional>

#include "search/request.h"

namespace pgexact {

class OrderKeys {
 public:
  // A slot has so many values, of which the last is its TID.
  explicit OrderKeys(size_t columns) : columns_(columns) {}

  // Returns whether the keys have changed.
  bool learn(std::span<const ScanRequest> requests);

  // A query is coded anew for each range, so a run should keep within one. These are the slots at
  // which the long ranges start, apart from the first.
  std::span<const size_t> boundaries() const { return boundaries_; }
  // The slots from one boundary to the next, around this one.
  Range zone_of(size_t slot) const;

  // The first filter column that searches compare for equality, unless they seldom do.
  std::optional<size_t> tenant_column() const { return tenant_column_; }

 private:
  bool learn_boundaries(std::span<const Range> ranges);
  bool learn_column(const Sieve& sieve);

  size_t columns_;
  std::vector<size_t> boundaries_;
  std::optional<size_t> tenant_column_;
  std::array<uint64_t, max_filter_columns> comparisons_{};  // by column
};

}  // namespace pgexact
