// Answers several requests in one pass over an index's rows, on one thread.
//
// A few queries take turns on rows that are in cache. Many share a matrix product, which rules out
// nearly every pair. The batches are the same either way.
#pragma once

#include "codec/int8/int8_codec.h"
#include "codec/int8/screen_kernel.h"

namespace pgexact {

class CpuPass {
 public:
  // The requests must outlive this.
  CpuPass(std::span<const ScanRequest> requests, size_t dims);

  // Offers `count` consecutive slots of a segment. `upcoming` is the codes that will come next.
  void offer(size_t segment, const RowCoefficients* coefficients, const int8_t* codes,
             size_t first_slot, size_t count, const void* upcoming);

  // One for each request, with every row offered so far.
  std::vector<Selector>& finish();

 private:
  void begin_segment(size_t segment);
  void gather(const RowCoefficients& coefficients, const int8_t* codes, size_t slot);
  void multiply();

  std::span<const ScanRequest> requests_;
  size_t dims_;
  size_t code_dims_;
  size_t segment_ = SIZE_MAX;
  std::vector<Selector> selectors_;
  std::vector<simd::SplitQuery> queries_;

  // The operands of the next product; `strip_rows_` is 0 if the queries are too few for one.
  size_t strip_rows_;
  std::vector<int16_t> query_codes_;
  std::vector<int16_t> panels_;
  std::vector<int8_t> codes_;
  std::vector<RowCoefficients> coefficients_;
  std::vector<uint32_t> slots_;
  std::vector<Pair> passed_;
};

}  // namespace pgexact
