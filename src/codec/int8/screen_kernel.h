// The many-to-many kernel: integer dot products, tested against each query's cutoff while they are
// still in registers, so that only the pairs that may match reach memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "codec/int8/formulas.h"
#include "codec/int8/packing_kernel.h"

namespace pgexact {

struct Pair {
  uint32_t query;
  uint32_t row;
};

namespace simd {

struct ScreenTask {
  const int16_t* query_codes;                   // from query 0
  const QueryCoefficients* query_coefficients;  // from first_query
  size_t first_query;
  size_t queries;
  const int16_t* row_codes;                 // from row 0
  const RowCoefficients* row_coefficients;  // from row 0
  size_t first_row;
  size_t rows;
  size_t dims;
  Packing packing;
};

// Appends every pair for which may_match() holds.
void screen(const ScreenTask& task, std::vector<Pair>& out);

}  // namespace simd
}  // namespace pgexact
