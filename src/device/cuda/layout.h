// Where int8 codes lie in device memory: in the order in which a warp's registers take them for
// mma.m16n8k32, so that a warp loads an operand as 512 consecutive bytes, 16 a thread.
#pragma once

#include <cstddef>

#include "util/portable.h"

namespace pgexact::cuda {

// Codes are padded with zeros to a whole number of chunks, and rows to a whole number of tiles.
inline constexpr size_t chunk_dims = 64;
inline constexpr size_t tile_rows = 128;

// Candidates are the A operand: for each 16 rows, a fragment for each 32 dimensions.
PGEXACT_PORTABLE size_t row_code_offset(size_t row, size_t dim, size_t code_dims) {
  const size_t lane = row % 8 * 4 + dim % 16 / 4;
  const size_t word = row % 16 / 8 + dim % 32 / 16 * 2;
  return row / 16 * 16 * code_dims + dim / 32 * 512 + lane * 16 + word * 4 + dim % 4;
}

// The codes of the other codecs go to one thread a row: for each 32 rows, 16 bytes of each in turn.
inline constexpr size_t plain_chunk = 16;

PGEXACT_PORTABLE size_t plain_code_offset(size_t row, size_t byte, size_t code_bytes) {
  return (row / 32 * code_bytes + byte / plain_chunk * plain_chunk) * 32 + row % 32 * plain_chunk +
         byte % plain_chunk;
}

// Queries are the B operand: for each 8, two fragments for each 64 dimensions.
PGEXACT_PORTABLE size_t query_code_offset(size_t query, size_t dim, size_t code_dims) {
  const size_t lane = query % 8 * 4 + dim % 16 / 4;
  return query / 8 * 8 * code_dims + dim / 64 * 512 + lane * 16 + dim % 64 / 16 * 4 + dim % 4;
}

}  // namespace pgexact::cuda
