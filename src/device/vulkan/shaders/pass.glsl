// What the shaders of a pass share. A group's codes lie a chunk of 16 bytes at a time, so that
// neighbouring threads read neighbouring addresses.
#include "prelude.glsl"

ARGUMENTS(PassArguments, pass);

// In the order of ScanStream::begin_pass(). A codec's own buffers follow, from binding 6.
layout(binding = 0) buffer Queries { PassQuery queries[]; };
layout(binding = 0) readonly buffer RangeQueries { RangeQuery range_queries[]; };
layout(binding = 0) readonly buffer QueryChunks { uvec4 query_chunks[]; };
layout(binding = 0) buffer Masks { uint masks[]; };
layout(binding = 1) writeonly buffer Output { Candidate candidates[]; };
layout(binding = 2) readonly buffer Codes { uvec4 codes[]; };
layout(binding = 3) readonly buffer Headers { vec4 headers[]; };
layout(binding = 5) buffer Scratch { uint scratch[]; };

// Where a query's arrays start in `scratch`.
uint bounds_at(uint query) { return query * pass.scratch_words; }
uint minima_at(uint query) { return bounds_at(query) + pass.groups * group_threads; }
uint seeds_at(uint query) { return bounds_at(query) + pass.seeds_at; }

// The last range that starts at or before the slot, or else the first.
uint range_of(uint slot) {
  uint range = 0;
  for (uint count = pass.ranges; count > 1; count -= count / 2) {
    if (range_queries[pass.range_queries_at + range + count / 2].first_slot <= slot) range += count / 2;
  }
  return range;
}

RangeQuery range_query(uint query, uint range) {
  return range_queries[pass.range_queries_at + query * pass.ranges + range];
}

uint query_code_at(uint query, uint range) {
  return pass.codes_at + (query * pass.ranges + range) * pass.query_chunks;
}

uint mask_at(uint query, uint slot) {
  return pass.masks_at + query * pass.groups * (group_threads / 32) + slot / 32;
}

uint mask_word(uint query, uint slot) { return pass.is_masked != 0 ? masks[mask_at(query, slot)] : 0; }

uvec4 code_chunk(uint slot, uint chunk) {
  return codes[(slot / group_threads * pass.chunks + chunk) * group_threads + slot % group_threads];
}

RowCoefficients row_coefficients(uint slot) {
  const vec4 header = headers[slot];
  return RowCoefficients(header.x, header.y, header.z, header.w);
}

// A query's int16 codes are a chunk of high bytes and one of low bytes for each chunk of a row.
int int16_dot(uvec4 row, uint code_at, uint chunk) {
  const int high = add_chunk_dot(0, row, query_chunks[code_at + 2 * chunk]);
  return add_chunk_dot(high << 8, row, query_chunks[code_at + 2 * chunk + 1]);
}

// For a slot that the request does not leave out.
Candidate int8_candidate(uint query, uint range, uint slot, int product) {
  return requested_candidate(range_query(query, range), queries[query].from, 0,
                             row_coefficients(slot), product, slot);
}
