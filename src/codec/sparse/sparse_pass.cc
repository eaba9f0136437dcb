#include "codec/sparse/sparse_pass.h"

#include "codec/separate_scans.h"
#include "codec/sparse/overlap_kernel.h"
#include "codec/sparse/sparse_codec.h"

namespace pgexact {
namespace {

const SparseQuery& sparse_query(std::span<const std::byte> query) {
  return *reinterpret_cast<const SparseQuery*>(query.data());
}

// One request's part of the pass. A row may come in several pieces.
class SparseScan {
 public:
  explicit SparseScan(const ScanRequest& request)
      : request_(request),
        query_(sparse_query(request.query(0))),
        selector_(request.from, request.wanted, request.mask) {}

  void offer(size_t /*range*/, size_t first_slot, const EncodedRows& rows, const void* upcoming) {
    if (first_slot != next_slot_) end_row();
    next_slot_ = first_slot + rows.count;
    if (request_.mask.words.empty()) return offer_all(first_slot, rows, upcoming);
    const SparseHeader* headers = sparse_headers(rows);
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
      end = static_cast<size_t>(
          std::find_if_not(headers + first + 1, headers + rows.count, is_later_slot) - headers);
      if (!is_later_slot(headers[first]) && request_.mask.leaves_out(first_slot + first)) {
        end_row();
      } else {
        offer_all(first_slot + first, rows.slice({first, end - first}),
                  static_cast<const char*>(upcoming) + first * rows.size.code);
      }
    }
  }

  Batch finish() {
    end_row();
    return selector_.take();
  }

 private:
  struct OpenRow {
    size_t slot = 0;
    SparseHeader header = free_sparse_slot;
    float overlap = 0;
  };

  void offer_all(size_t first_slot, const EncodedRows& rows, const void* upcoming) {
    if (runs_.size() <= rows.count) runs_.resize(rows.count + 1);
    const size_t count = simd::overlaps(query_, rows, upcoming, runs_.data());
    open_.overlap += runs_[0].overlap;
    if (count == 1) return;
    end_row();
    const SparseHeader* headers = sparse_headers(rows);
    for (const auto [first, overlap] : std::span(runs_).subspan(1, count - 2))
      offer_row(first_slot + first, headers[first], overlap);
    const auto [first, overlap] = runs_[count - 1];
    open_ = {first_slot + first, headers[first], overlap};
  }

  void offer_row(size_t slot, SparseHeader header, float overlap) {
    const float bound = sparse_bound(query_.size, header, overlap);
    if (bound != INFINITY) selector_.offer(make_candidate(bound, static_cast<uint32_t>(slot)));
  }

  void end_row() {
    offer_row(open_.slot, open_.header, open_.overlap);
    open_ = {};
  }

  const ScanRequest& request_;
  KeyTable query_;  // the same for every range, since there are no centres
  Selector selector_;
  size_t next_slot_ = 0;
  OpenRow open_;
  std::vector<simd::SlotRun> runs_;
};

class SparseEnclosure final : public Enclosure {
 public:
  SparseEnclosure(const Codec& codec, std::span<const std::byte> query)
      : codec_(codec), query_(sparse_query(query)) {}

  std::span<const Interval> distances(const EncodedRows& rows, const void* upcoming) override {
    runs_.resize(rows.count + 1);
    runs_.resize(simd::overlaps(query_, rows, upcoming, runs_.data()));
    found_.assign(rows.count, Interval::not_null());
    const double most = coded_distances(codec_.spec().metric).most;
    for (size_t i = 1; i + 1 < runs_.size(); ++i) {
      const auto [first, overlap] = runs_[i];
      const float bound = sparse_bound(query_.size, sparse_headers(rows)[first], overlap);
      if (std::isfinite(bound)) found_[first] = {codec_.least_distance(bound), most};
    }
    return found_;
  }

 private:
  const Codec& codec_;
  KeyTable query_;
  std::vector<simd::SlotRun> runs_;
  std::vector<Interval> found_;
};

}  // namespace

std::unique_ptr<CpuPass> begin_sparse_pass(std::span<const ScanRequest> requests) {
  return std::make_unique<SeparateScans<SparseScan>>(requests);
}

std::unique_ptr<Enclosure> begin_sparse_enclosure(const Codec& codec,
                                                  std::span<const std::byte> query) {
  return std::make_unique<SparseEnclosure>(codec, query);
}

}  // namespace pgexact
