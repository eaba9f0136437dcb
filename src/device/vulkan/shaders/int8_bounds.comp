// Bounds every slot by its int8 code. A thread takes one slot for `width` queries. The work groups
// of one group's queries are neighbours, and so share its codes in the cache.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "pass.glsl"
#include "record.glsl"

layout(constant_id = 1) const uint width = 1;
const uint chunks_in_flight = 4;

void main() {
  if (work_group >= work_groups) return;
  const uint turns = (pass.queries + width - 1) / width;
  const uint first_query = work_group % turns * width;
  const uint first_slot = work_group / turns * group_threads;
  const uint slot = first_slot + lane;
  const uint range = range_of(first_slot);

  uint code_at[width];
  int products[width];
  uint wanting = 0;  // a bit for each query that keeps the slot
  [[unroll]] for (uint i = 0; i < width; ++i) {
    const uint query = min(first_query + i, pass.queries - 1);
    code_at[i] = query_code_at(query, range);
    products[i] = 0;
    if (!is_left_out(range_query(query, range), mask_word(query, slot), slot)) wanting |= 1u << i;
  }

  if (wanting != 0) {
    uint chunk = 0;
    for (; chunk + chunks_in_flight <= pass.chunks; chunk += chunks_in_flight) {
      uvec4 row[chunks_in_flight];
      [[unroll]] for (uint j = 0; j < chunks_in_flight; ++j) row[j] = code_chunk(slot, chunk + j);
      [[unroll]] for (uint j = 0; j < chunks_in_flight; ++j) {
        [[unroll]] for (uint i = 0; i < width; ++i) products[i] += int16_dot(row[j], code_at[i], chunk + j);
      }
    }
    for (; chunk < pass.chunks; ++chunk) {
      const uvec4 row = code_chunk(slot, chunk);
      [[unroll]] for (uint i = 0; i < width; ++i) products[i] += int16_dot(row, code_at[i], chunk);
    }
  }

  for (uint i = 0; i < min(width, pass.queries - first_query); ++i) {
    int product = products[0];
    [[unroll]] for (uint j = 1; j < width; ++j) product = i == j ? products[j] : product;
    const uint query = first_query + i;
    record(query, slot, (wanting >> i & 1) != 0 ? int8_candidate(query, range, slot, product) : no_candidate);
  }
}
