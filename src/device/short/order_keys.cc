#include "device/short/order_keys.h"

#include "codec/cells/pass_plan.h"

namespace pgexact {
namespace {

// An earlier column takes the tenant column's place once it has been compared at least half as
// often, and a later one at eight times as often. The gap keeps the choice from flipping.
constexpr uint64_t earlier_column_ratio = 2;
constexpr uint64_t later_column_ratio = 8;

}  // namespace

bool OrderKeys::learn(std::span<const ScanRequest> requests) {
  bool has_changed = !requests.empty() && learn_boundaries(requests[0].ranges);
  for (const ScanRequest& request : requests) has_changed |= learn_column(request.sieve);
  return has_changed;
}

bool OrderKeys::learn_boundaries(std::span<const Range> ranges) {
  std::vector<size_t> found;
  bool is_first = true;
  for (const Range range : ranges) {
    if (range.count >= least_ordered_slots && !std::exchange(is_first, false))
      found.push_back(range.first);
  }
  return std::exchange(boundaries_, found) != found;
}

bool OrderKeys::learn_column(const Sieve& sieve) {
  const std::optional<size_t> before = tenant_column_;
  const uint32_t compared = sieve.equality_columns();
  for (size_t column = 0; column + 1 < columns_; ++column) {
    if ((compared >> column & 1) == 0) continue;
    const uint64_t count = ++comparisons_[column];
    const uint64_t rival = tenant_column_ ? comparisons_[*tenant_column_] : 0;
    if (column < tenant_column_ ? count * earlier_column_ratio >= rival
                                : count > rival * later_column_ratio) {
      tenant_column_ = column;
    }
  }
  return tenant_column_ != before;
}

Range OrderKeys::zone_of(size_t slot) const {
  const auto next = std::ranges::upper_bound(boundaries_, slot);
  const size_t first = next == boundaries_.begin() ? 0 : *(next - 1);
  return {first, (next == boundaries_.end() ? max_slots : *next) - first};
}

}  // namespace pgexact
