// One pass of a query over an index's codes, which selects the slots with the smallest keys.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codec/int8/bounds.h"
#include "codec/int8/dots_kernel.h"
#include "codec/int8/quantiser.h"
#include "search/candidate.h"

namespace pgexact {

// Every segment of an index starts at a multiple of this.
inline constexpr size_t slot_group = 128;
inline constexpr size_t max_slots = (size_t{1} << 32) - 2 * slot_group;
inline constexpr size_t max_segments = 128;
inline constexpr size_t max_batch = size_t{1} << 19;

// A query in the centre of one segment, whose slots are [first_slot, end_slot).
struct SegmentQuery {
  uint32_t first_slot;
  uint32_t end_slot;
  BoundCoefficients coefficients;
};

// Writes the query's codes, which leave room in int32 for a dot product with int8 codes.
BoundCoefficients encode_query(const Centre& centre, const Vector& query, Precision precision,
                               int16_t* codes);

// Writes a row's codes.
RowCoefficients encode_row(const Centre& centre, const Vector& row, int8_t* codes);

struct ScanRequest {
  std::span<const SegmentQuery> segments;  // in slot order
  std::span<const int16_t> codes;          // of each segment's query, back to back
  Candidate from;                          // smaller ones are passed over
  size_t wanted;
};

// All the candidates from the request's `from` up to, not including, `limit`, in any order: at
// least as many as were wanted and at most twice that, or else all that remain.
struct Batch {
  std::vector<Candidate> candidates;
  Candidate limit = no_candidate;
};

// Makes a Batch out of candidates offered in any order.
class Selector {
 public:
  Selector(Candidate from, size_t wanted) : from_(from), wanted_(wanted) {}

  void offer(Candidate candidate) {
    if (candidate >= batch_.limit || candidate < from_) return;
    batch_.candidates.push_back(candidate);
    if (batch_.candidates.size() == 2 * wanted_) shrink();
  }

  // Offers `count` consecutive slots. `upcoming` is the codes that will be offered next.
  void offer_rows(const BoundCoefficients& coefficients, const simd::SplitQuery& query,
                  const RowCoefficients* row_coefficients, const int8_t* codes, size_t first_slot,
                  size_t count, const void* upcoming);

  // Adds what the same request found in other slots.
  void merge(const Batch& other);

  Candidate limit() const { return batch_.limit; }
  Batch take() { return std::move(batch_); }

 private:
  void shrink();

  Candidate from_;
  size_t wanted_;
  Batch batch_;
};

}  // namespace pgexact
