// Writes each slot's least gap, and the guesses. A thread takes four slots for one query.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "short_pass.glsl"

layout(binding = 0) readonly buffer Weights { ShortWeights short_weights[]; };
// The lines of codec/short/layout.h. A group's blocks lie a line at a time.
layout(binding = 6) readonly buffer ShortCodes { uvec4 short_codes[]; };

const uint group_quads = group_threads / 4;
const uint head_lines = 3;  // of a ShortRows

shared uint guesses[short_bounded_groups * block_rows];

ivec4 add_dots(ivec4 sums, uvec4 rows, uint factors) {
  return sums + ivec4(byte_dot(rows.x, factors), byte_dot(rows.y, factors), byte_dot(rows.z, factors),
                      byte_dot(rows.w, factors));
}

// Where the thread's next line is, and the query's next chunk.
uint line_at;
uint factors_at;

// The products with the query's next chunk, which takes two lines of 4-bit codes or one of 2-bit codes.
ivec4 add_chunk(ivec4 sums, uint bits) {
  const uvec4 factors = query_chunks[factors_at++];
  const uvec4 first = short_codes[line_at];
  const uvec4 second = bits == 4 ? short_codes[line_at + group_quads] : first >> 4;
  line_at += bits / 2 * group_quads;
  const uint mask = 0x01010101u * ((1u << bits) - 1);
  sums = add_dots(add_dots(sums, first & mask, factors.x), first >> bits & mask, factors.y);
  return add_dots(add_dots(sums, second & mask, factors.z), second >> bits & mask, factors.w);
}

ivec4 section_products(uint lines, uint bits) {
  ivec4 sums = ivec4(0);
  uint chunks = lines * 2 / bits;
  for (; chunks >= 2; chunks -= 2) sums = add_chunk(add_chunk(sums, bits), bits);
  return chunks > 0 ? add_chunk(sums, bits) : sums;
}

void bound_slots(uint query, uint group, uint first) {
  const uint range = range_of(first);
  const RangeQuery own = range_query(query, range);
  const uint mask = mask_word(query, first);
  bvec4 left_out;
  [[unroll]] for (uint i = 0; i < 4; ++i) left_out[i] = is_left_out(own, mask, first + i);
  vec4 least = vec4(NAN);
  if (!all(left_out)) {
    const uvec3 lines = uvec3(pass.section_lines[0], pass.section_lines[1], pass.section_lines[2]);
    const uint head_at = group * (head_lines + lines.x + lines.y + lines.z) * group_quads + lane % group_quads;
    const vec4 lengths = as_float(short_codes[head_at]);
    const vec4 offsets = as_float(short_codes[head_at + group_quads]);
    const uvec4 errors = short_codes[head_at + 2 * group_quads];
    const uint number = query * pass.ranges + range;
    line_at = head_at + head_lines * group_quads;
    factors_at = pass.short_codes_at + number * ((lines.x + lines.y) / 2 + lines.z);

    const ShortWeights weights = short_weights[pass.weights_at + number];
    vec4 estimates = weights.shift + weights.scales[0] * vec4(section_products(lines.x, 4));
    estimates += weights.scales[1] * vec4(section_products(lines.y, 4));
    estimates += weights.scales[2] * vec4(section_products(lines.z, 2));

    const ShortBlock block = short_blocks[first / block_rows];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const ShortRow row = short_row(block, lengths[i], offsets[i], errors[i]);
      const ShortGaps gaps = short_gaps(own.coefficients, weights, row, estimates[i], left_out[i]);
      least[i] = gaps.least;
      if (is_nan(gaps.guess)) continue;
      atomicMin(guesses[lane / group_quads * block_rows + (first + i) % block_rows],
                key_for(gaps.guess) & ~guess_block_mask | first / block_rows & guess_block_mask);
    }
  }
  scratch_gaps[(bounds_at(query) + first) / 4] = least;
}

void main() {
  if (work_group >= work_groups) return;
  const uint query = work_group % pass.queries;
  const uint first_group = work_group / pass.queries * short_bounded_groups;
  const uint group = first_group + lane / group_quads;
  const bool has_guess = lane < min(short_bounded_groups, pass.groups - first_group) * block_rows;
  if (has_guess) guesses[lane] = no_key;
  barrier();
  if (group < pass.groups) bound_slots(query, group, first_group * group_threads + 4 * lane);
  barrier();
  if (has_guess) scratch[minima_at(query) + first_group * block_rows + lane] = guesses[lane];
}
