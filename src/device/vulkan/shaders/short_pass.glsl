// What the shaders for short codes share. They are the steps of device/gpu/seeded_pass.h.
#include "pass.glsl"

const uint block_rows = 16;

layout(binding = 7) readonly buffer ShortBlocks { ShortBlock short_blocks[]; };
layout(binding = 5) buffer ScratchGaps { vec4 scratch_gaps[]; };

// A group keeps a guess for each row of a block: the best of its blocks', as a key whose lowest bits
// say which block that was.
const uint guess_block_mask = group_threads / block_rows - 1;

Candidate seed(uint query, uint bin) {
  return Candidate(scratch[seeds_at(query) + 2 * bin], scratch[seeds_at(query) + 2 * bin + 1]);
}
