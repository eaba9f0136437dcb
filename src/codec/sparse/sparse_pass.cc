#include "codec/sparse/sparse_pass.h"

#include "codec/separate_scans.h"
#include "codec/sparse/overlap_kernel.h"
#include "codec/sparse/sparse_codec.h"

namespace pgexact {
namespace {

const SparseQuery& sparse_query(std::span<const std::byte> query) {
  return *reinterpret_cast<const SparseQuery*>(query.data());
}

// The slots before the first that starts a row, and those from the last such slot on.
struct Ends {
  float leading_overlap;
  size_t last_row;  // or else the number of slots
  float last_overlap;
};

// Turns the slots' overlaps into bounds. The last row may go on past them, and so gets +∞.
Ends to_bounds(const SparseQuery& query, const EncodedRows& rows, float* values) {
  const SparseHeader* headers = sparse_headers(rows);
  const float query_size = query.size;
  float overlap = 0;
  size_t i = rows.count;
  for (bool is_later = true; is_later && i > 0; values[i] = INFINITY) {
    overlap += values[--i];
    is_later = is_later_slot(headers[i]);
  }
  if (rows.count == 0 || is_later_slot(headers[i])) return {overlap, rows.count, 0};
  Ends ends{0, i, overlap};
  while (i-- > 0) {
    overlap = ends.leading_overlap + values[i];
    values[i] = sparse_bound(query_size, headers[i], overlap);
    ends.leading_overlap = overlap * static_cast<float>(is_later_slot(headers[i]));
  }
  return ends;
}

// One request's part of the pass. A row may come in several pieces.
class SparseScan {
 public:
  explicit SparseScan(const ScanRequest& request)
      : request_(request), selector_(request.from, request.wanted, request.mask) {}

  void offer(size_t range, size_t first_slot, const EncodedRows& rows, const void* upcoming) {
    if (range != range_ || first_slot != next_slot_) end_row();
    range_ = range;
    next_slot_ = first_slot + rows.count;
    const SparseQuery& query = sparse_query(request_.query(range));
    values_.resize(rows.count);
    find_overlaps(query, first_slot, rows, static_cast<const char*>(upcoming));
    const Ends ends = to_bounds(query, rows, values_.data());
    if (open_) open_->overlap += ends.leading_overlap;
    if (ends.last_row == rows.count) return;
    end_row();
    offer_bounds(values_, first_slot, selector_);
    open_ = {first_slot + ends.last_row, sparse_headers(rows)[ends.last_row], ends.last_overlap};
  }

  Batch finish() {
    end_row();
    return selector_.take();
  }

 private:
  struct OpenRow {
    size_t slot;
    SparseHeader header;
    float overlap;
  };

  void find_overlaps(const SparseQuery& query, size_t first_slot, const EncodedRows& rows,
                     const char* upcoming) {
    if (request_.mask.words.empty()) return simd::overlaps(query, rows, upcoming, values_.data());
    std::ranges::fill(values_, 0);
    const SparseHeader* headers = sparse_headers(rows);
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
      end = static_cast<size_t>(
          std::find_if_not(headers + first + 1, headers + rows.count, is_later_slot) - headers);
      if (!is_later_slot(headers[first]) && request_.mask.leaves_out(first_slot + first)) continue;
      simd::overlaps(query, rows.slice({first, end - first}), upcoming + first * rows.size.code,
                     &values_[first]);
    }
  }

  void end_row() {
    if (!open_) return;
    const float bound =
        sparse_bound(sparse_query(request_.query(range_)).size, open_->header, open_->overlap);
    offer_bounds({&bound, 1}, open_->slot, selector_);
    open_.reset();
  }

  const ScanRequest& request_;
  Selector selector_;
  size_t range_ = 0;
  size_t next_slot_ = 0;
  std::optional<OpenRow> open_;
  std::vector<float> values_;
};

class SparseEnclosure final : public Enclosure {
 public:
  SparseEnclosure(const Codec& codec, std::span<const std::byte> query)
      : codec_(codec), query_(query.begin(), query.end()) {}

  std::span<const Interval> distances(const EncodedRows& rows, const void* upcoming) override {
    values_.resize(rows.count);
    simd::overlaps(sparse_query(query_), rows, upcoming, values_.data());
    to_bounds(sparse_query(query_), rows, values_.data());
    found_.assign(rows.count, Interval::not_null());
    const double most = coded_distances(codec_.spec().metric).most;
    for (size_t i = 0; i < rows.count; ++i) {
      if (std::isfinite(values_[i])) found_[i] = {codec_.least_distance(values_[i]), most};
    }
    return found_;
  }

 private:
  const Codec& codec_;
  std::vector<std::byte> query_;
  std::vector<float> values_;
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
