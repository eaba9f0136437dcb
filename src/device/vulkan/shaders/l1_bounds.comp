// Bounds every slot's L1 distance by its int8 code.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "pass.glsl"

precise float slot_bound(uint slot, uint query_at) {
  const RowCoefficients row = row_coefficients(slot);
  vec4 sums = vec4(0);
  for (uint chunk = 0; chunk < pass.chunks; ++chunk) {
    const uvec4 words = code_chunk(slot, chunk);
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const vec4 code = vec4(ivec4(words[i]) << ivec4(24, 16, 8, 0) >> 24);
      sums += abs(as_float(query_chunks[query_at + 1 + 4 * chunk + i]) - row.scale * code);
    }
  }
  const vec4 head = as_float(query_chunks[query_at]);
  return l1_bound(L1Query(head.x, head.y, head.z, head.w), row, (sums.x + sums.y) + (sums.z + sums.w));
}

#include "plain_bounds.glsl"
