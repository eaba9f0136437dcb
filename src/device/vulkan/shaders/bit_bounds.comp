// Bounds every slot of bit strings, as codec/bits/formulas.h does but for the division.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "pass.glsl"

layout(binding = 3) readonly buffer Counts { int bit_counts[]; };

precise float slot_bound(uint slot, uint query_at) {
  const int row_bits = bit_counts[slot];
  ivec4 counts = ivec4(0);
  for (uint chunk = 0; chunk < pass.chunks; ++chunk) {
    counts += bitCount(code_chunk(slot, chunk) & query_chunks[query_at + 1 + chunk]);
  }
  const int both = counts.x + counts.y + counts.z + counts.w;
  const int differing = int(query_chunks[query_at].x) + row_bits - 2 * both;
  if (row_bits < 0) return INFINITY;
  if (pass.is_jaccard == 0) return float(differing);
  // Vulkan's quotient may err by 2.5 units in the last place.
  return both == 0 ? 1 : float(differing) / float(differing + both) * (1 - 1.0 / (1 << 22));
}

#include "plain_bounds.glsl"
