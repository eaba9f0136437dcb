#include "codec/int8/int8_codec.h"

#include <algorithm>
#include <array>

namespace pgexact {

namespace {

// Whether the row's key is clearly over `limit`, as nearly all are; it spares them the square root.
// Never for NaN, which is the key of no_candidate.
bool far_beyond(const BoundCoefficients& query, const RowCoefficients& row, int32_t dot,
                float limit) {
  const float gap = query.coefficients.floor - closeness(query.coefficients, row, dot);
  if (query.is_product != 0) return gap > limit;
  const float reach = std::abs(limit) + row.error + query.error;
  return gap > 1.001F * reach * reach + 1e-30F;
}

}  // namespace

BoundCoefficients encode_query(const Centre& centre, const Vector& query, Precision precision,
                               int16_t* codes) {
  // |query · row| ≤ |query| × 127 √dims, and rounding adds at most √dims / 2 to |query|.
  const double root = std::sqrt(static_cast<double>(query.shape.dims));
  Quantiser quantiser(centre, {int16_limits.element, 2.1e9 / (int8_limits.element * root) - root});
  return bound_coefficients(centre.metric, quantiser.encode(query, codes),
                            rounding_allowance(centre.metric, precision, query.shape.dims));
}

RowCoefficients encode_row(const Centre& centre, const Vector& row, int8_t* codes) {
  std::vector<int16_t> wide(row.shape.dims);
  const CodeStats stats = Quantiser(centre, int8_limits).encode(row, wide.data());
  std::transform(wide.begin(), wide.end(), codes, [](int16_t x) { return static_cast<int8_t>(x); });
  return row_coefficients(centre.metric, stats);
}

void Selector::offer_rows(const BoundCoefficients& coefficients, const simd::SplitQuery& query,
                          const RowCoefficients* row_coefficients, const int8_t* codes,
                          size_t first_slot, size_t count, const void* upcoming) {
  std::array<int32_t, 64> dots;
  const size_t dims = query.dims;
  for (size_t done = 0; done < count; done += dots.size()) {
    const size_t rows = std::min(dots.size(), count - done);
    simd::code_dots(query, codes + done * dims, rows,
                    static_cast<const char*>(upcoming) + done * dims, dots.data());
    const float limit = bound_of(batch_.limit);
    for (size_t i = 0; i < rows; ++i) {
      if (far_beyond(coefficients, row_coefficients[done + i], dots[i], limit)) continue;
      const auto slot = static_cast<uint32_t>(first_slot + done + i);
      offer(candidate_for(coefficients, row_coefficients[done + i], dots[i], slot));
    }
  }
}

void Selector::merge(const Batch& other) {
  batch_.limit = std::min(batch_.limit, other.limit);
  std::erase_if(batch_.candidates, [&](Candidate candidate) { return candidate >= batch_.limit; });
  for (const Candidate candidate : other.candidates) offer(candidate);
}

void Selector::shrink() {
  const auto first_dropped = batch_.candidates.begin() + static_cast<ptrdiff_t>(wanted_);
  std::nth_element(batch_.candidates.begin(), first_dropped, batch_.candidates.end());
  batch_.limit = *first_dropped;
  batch_.candidates.resize(wanted_);
}

}  // namespace pgexact
