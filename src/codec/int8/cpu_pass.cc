#include "codec/int8/cpu_pass.h"

#include "codec/int8/dots_kernel.h"
#include "codec/int8/int8_codec.h"
#include "codec/int8/screen_kernel.h"

namespace pgexact {
namespace {

constexpr size_t least_product_queries = 16;
constexpr size_t strip_codes = size_t{48} << 10;

class Int8Pass final : public CpuPass {
 public:
  Int8Pass(std::span<const ScanRequest> requests, size_t dims)
      : requests_(requests),
        dims_(dims),
        code_dims_(simd::packed_size(simd::Packing::int16, dims)),
        selectors_(selectors_for(requests)),
        strip_rows_(
            requests.size() < least_product_queries
                ? 0
                : round_up(std::min<size_t>(256, strip_codes / dims), simd::panel_row_multiple)),
        query_codes_(strip_rows_ == 0 ? 0 : requests.size() * code_dims_),
        panels_(strip_rows_ * code_dims_),
        strip_({sizeof(RowCoefficients), dims}, strip_rows_) {}

  void offer(size_t range, size_t first_slot, const EncodedRows& rows,
             const void* upcoming) override {
    if (range != range_) begin_range(range);
    if (strip_rows_ == 0) {
      for (size_t i = 0; i < requests_.size(); ++i) offer_to(i, first_slot, rows, upcoming);
      return;
    }
    for (size_t row = 0; row < rows.count; ++row) {
      if (!(coefficients_of(rows)[row].scale < 0)) gather(rows.slice({row, 1}), first_slot + row);
      if (slots_.size() == strip_rows_) screen_strip();
    }
  }

  std::vector<Batch> finish() override {
    screen_strip();
    return take_batches(selectors_);
  }

 private:
  struct Query {
    BoundCoefficients coefficients;
    simd::SplitQuery codes;
  };

  void begin_range(size_t range) {
    screen_strip();
    range_ = range;
    queries_.clear();
    for (size_t i = 0; i < requests_.size(); ++i) {
      const Int8Query query(requests_[i], range, dims_);
      queries_.push_back({query.coefficients, simd::SplitQuery(query.codes)});
      if (strip_rows_ > 0) std::ranges::copy(query.codes, &query_codes_[i * code_dims_]);
    }
  }

  void offer_to(size_t request, size_t first_slot, const EncodedRows& rows, const void* upcoming) {
    const Query& query = queries_[request];
    offer_rows(query.coefficients, query.codes, first_slot, rows, upcoming, selectors_[request]);
  }

  void gather(const EncodedRows& row, size_t slot) {
    strip_.space().from(slots_.size()).store(row);
    simd::store_in_panel(codes_of(row), dims_,
                         &panels_[simd::panel_offset(slots_.size(), code_dims_)]);
    slots_.push_back(static_cast<uint32_t>(slot));
  }

  void screen_strip() {
    if (slots_.empty()) return;
    std::vector<QueryCoefficients> cutoffs(requests_.size());
    for (size_t i = 0; i < cutoffs.size(); ++i) {
      cutoffs[i] =
          screening_coefficients(queries_[i].coefficients, bound_of(selectors_[i].limit()));
    }
    passed_.clear();
    simd::screen({query_codes_.data(), cutoffs.data(), 0, cutoffs.size(), panels_.data(),
                  coefficients_of(strip_.rows()), 0, slots_.size(), dims_, simd::Packing::int16},
                 passed_);
    for (const auto [query, row] : passed_) {
      const EncodedRows one = strip_.rows().slice({row, 1});
      offer_to(query, slots_[row], one, one.codes);
    }
    slots_.clear();
  }

  std::span<const ScanRequest> requests_;
  size_t dims_;
  size_t code_dims_;
  size_t range_ = SIZE_MAX;
  std::vector<Selector> selectors_;
  std::vector<Query> queries_;  // for that range

  // The operands of the next product; `strip_rows_` is 0 if the queries are too few for one.
  size_t strip_rows_;
  std::vector<int16_t> query_codes_;
  std::vector<int16_t> panels_;
  EncodedBuffer strip_;
  std::vector<uint32_t> slots_;
  std::vector<Pair> passed_;
};

}  // namespace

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

std::unique_ptr<CpuPass> begin_int8_pass(std::span<const ScanRequest> requests, size_t dims) {
  return std::make_unique<Int8Pass>(requests, dims);
}

}  // namespace pgexact
