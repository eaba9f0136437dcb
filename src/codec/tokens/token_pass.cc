#include "codec/tokens/token_pass.h"

#include "codec/separate_scans.h"
#include "codec/tokens/closest_kernel.h"
#include "codec/tokens/formulas.h"

namespace pgexact {
namespace {

// One request's part of the pass. A document may come in several pieces.
class DocumentScan {
 public:
  DocumentScan(const ScanRequest& request, size_t dims)
      : request_(request), dims_(dims), selector_(request.from, request.wanted) {}

  void offer(size_t range, size_t first_slot, const EncodedRows& rows, const void* upcoming) {
    if (range != range_ || first_slot != next_slot_) end_document();
    if (range != range_) query_.emplace(request_.query(range_ = range), dims_);
    next_slot_ = first_slot + rows.count;
    const RowCoefficients* headers = coefficients_of(rows);
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
      if (!is_later_token(headers[first])) begin_document(first_slot + first, headers[first]);
      end = static_cast<size_t>(
          std::find_if_not(headers + first + 1, headers + rows.count, is_later_token) - headers);
      if (!document_) continue;
      simd::raise_closest(*query_, rows.slice({first, end - first}),
                          static_cast<const char*>(upcoming) + first * dims_, closest_.data());
    }
  }

  Batch finish() {
    end_document();
    return selector_.take();
  }

 private:
  void begin_document(size_t slot, const RowCoefficients& first_token) {
    end_document();
    if (first_token.scale < 0 || request_.mask.leaves_out(slot)) return;
    document_ = static_cast<uint32_t>(slot);
    closest_.assign(query_->room, -INFINITY);
  }

  void end_document() {
    if (!document_) return;
    const auto tokens = static_cast<uint32_t>(query_->floor.size());
    float sum = 0;
    for (size_t i = 0; i < tokens; ++i)
      sum = add_token_bound(sum, query_->floor[i] - closest_[i], tokens);
    selector_.offer(make_candidate(sum, *std::exchange(document_, std::nullopt)));
  }

  const ScanRequest& request_;
  size_t dims_;
  Selector selector_;
  size_t range_ = SIZE_MAX;
  std::optional<simd::TokenQuery> query_;  // for that range
  size_t next_slot_ = 0;
  std::optional<uint32_t> document_;  // the first slot of the one under way
  std::vector<float> closest_;        // by query token
};

}  // namespace

std::unique_ptr<CpuPass> begin_token_pass(std::span<const ScanRequest> requests, size_t dims) {
  return std::make_unique<SeparateScans<DocumentScan>>(requests, dims);
}

}  // namespace pgexact
