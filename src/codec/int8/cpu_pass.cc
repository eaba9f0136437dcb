#include "codec/int8/cpu_pass.h"

#include <algorithm>

namespace pgexact {
namespace {

constexpr size_t least_product_queries = 16;
constexpr size_t strip_codes = size_t{48} << 10;

// Terms under which may_match() holds for every row whose key is at or under `limit`. The margins
// cover a kernel that rounds closeness() differently.
QueryCoefficients screening_coefficients(const BoundCoefficients& query, float limit) {
  constexpr float margin = 0x1p-20F;
  QueryCoefficients coefficients = query.coefficients;
  if (query.is_product != 0) {
    coefficients.extent_weight *= 1.5F;
    coefficients.floor -= limit + margin * std::abs(limit) + 1e-36F;
    return coefficients;
  }
  const float reach = std::abs(limit) + query.error;
  coefficients.error_weight = 2.002F * reach;
  coefficients.extent_weight = 1.001F;
  coefficients.offset_weight *= 1 - margin;
  coefficients.floor = coefficients.floor * (1 - margin) - 1.001F * reach * reach - 1e-30F;
  return coefficients;
}

}  // namespace

CpuPass::CpuPass(std::span<const ScanRequest> requests, size_t dims)
    : requests_(requests),
      dims_(dims),
      code_dims_(simd::packed_size(simd::Packing::int16, dims)),
      strip_rows_(
          requests.size() < least_product_queries
              ? 0
              : round_up(std::min<size_t>(256, strip_codes / dims), simd::panel_row_multiple)),
      query_codes_(strip_rows_ == 0 ? 0 : requests.size() * code_dims_),
      panels_(strip_rows_ * code_dims_),
      codes_(strip_rows_ * dims) {
  for (const ScanRequest& request : requests) selectors_.emplace_back(request.from, request.wanted);
}

void CpuPass::offer(size_t segment, const RowCoefficients* coefficients, const int8_t* codes,
                    size_t first_slot, size_t count, const void* upcoming) {
  if (segment != segment_) begin_segment(segment);
  if (strip_rows_ == 0) {
    for (size_t i = 0; i < requests_.size(); ++i) {
      selectors_[i].offer_rows(requests_[i].segments[segment].coefficients, queries_[i],
                               coefficients, codes, first_slot, count, upcoming);
    }
    return;
  }
  for (size_t row = 0; row < count; ++row) {
    if (!(coefficients[row].scale < 0))
      gather(coefficients[row], codes + row * dims_, first_slot + row);
    if (slots_.size() == strip_rows_) multiply();
  }
}

std::vector<Selector>& CpuPass::finish() {
  multiply();
  return selectors_;
}

void CpuPass::begin_segment(size_t segment) {
  multiply();
  segment_ = segment;
  queries_.clear();
  for (size_t i = 0; i < requests_.size(); ++i) {
    const std::span<const int16_t> codes = requests_[i].codes.subspan(segment * dims_, dims_);
    queries_.emplace_back(codes);
    if (strip_rows_ > 0) std::ranges::copy(codes, &query_codes_[i * code_dims_]);
  }
}

void CpuPass::gather(const RowCoefficients& coefficients, const int8_t* codes, size_t slot) {
  const size_t row = slots_.size();
  std::copy_n(codes, dims_, &codes_[row * dims_]);
  simd::store_in_panel(codes, dims_, &panels_[simd::panel_offset(row, code_dims_)]);
  coefficients_.push_back(coefficients);
  slots_.push_back(static_cast<uint32_t>(slot));
}

void CpuPass::multiply() {
  if (slots_.empty()) return;
  std::vector<QueryCoefficients> cutoffs(requests_.size());
  for (size_t i = 0; i < cutoffs.size(); ++i) {
    cutoffs[i] = screening_coefficients(requests_[i].segments[segment_].coefficients,
                                        bound_of(selectors_[i].limit()));
  }
  passed_.clear();
  simd::screen({query_codes_.data(), cutoffs.data(), 0, cutoffs.size(), panels_.data(),
                coefficients_.data(), 0, slots_.size(), dims_, simd::Packing::int16},
               passed_);
  for (const auto [query, row] : passed_) {
    const int8_t* codes = &codes_[row * dims_];
    selectors_[query].offer_rows(requests_[query].segments[segment_].coefficients, queries_[query],
                                 &coefficients_[row], codes, slots_[row], 1, codes);
  }
  coefficients_.clear();
  slots_.clear();
}

}  // namespace pgexact
