// Adds the slots that each query's sieve drops to its mask, and counts the others. This is
// search/sieve_formulas.h in 32-bit halves.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "pass.glsl"

layout(binding = 0) readonly buffer Sieves { uvec2 sieves[]; };
layout(binding = 4) readonly buffer Values { uvec2 values[]; };

const uint sieve_ranges = 0, sieve_bits = 1, sieve_set = 2, sieve_rows = 3, sieve_both = 4, sieve_either = 5;

bool has_bit(uvec2 word, uint bit) { return (((bit & 32) != 0 ? word.y : word.x) >> (bit & 31) & 1) != 0; }

bool may_be_in_set(uint words_at, uint count, uvec2 value) {
  const uvec2 factor = uvec2(0x7f4a7c15u, 0x9e3779b9u);
  const uint low = value.x ^ value.y;
  uvec2 hash;
  umulExtended(low, factor.x, hash.y, hash.x);
  hash.y += low * factor.y + value.y * factor.x;
  uint place, fraction;
  umulExtended(hash.y, count, place, fraction);
  const uvec2 word = sieves[words_at + place];
  return has_bit(word, hash.x >> 26) && has_bit(word, hash.y) && has_bit(word, hash.y >> 6);
}

bool may_be_listed(uint words_at, uint count, uvec2 tid) {
  const uvec2 last = sieves[words_at];
  const uvec2 earlier = precedes(tid, last) ? tid : last;
  const uint block = earlier.x >> 16 | earlier.y << 16;
  const uint position = min(tid.x & 0xffff, last.x & 0xffff);
  const uint bit = 64 + (block * ((last.x & 0xffff) + 1) + position & 64 * (count - 1) - 1);
  return has_bit(sieves[words_at + bit / 64], bit);
}

bool step_keeps(uint kind, uint words_at, uint count, uvec2 value) {
  if (kind == sieve_rows) return may_be_listed(words_at, count, value);
  if (kind == sieve_set) return may_be_in_set(words_at, count, value);
  for (uint i = 0; i < count; i += 2) {
    const uvec2 a = sieves[words_at + i];
    const uvec2 b = sieves[words_at + min(i + 1, count - 1)];
    if (kind == sieve_ranges ? !precedes(value, a) && !precedes(b, value)
                             : (a & ~value) == uvec2(0) || (b & ~value) == uvec2(0)) {
      return true;
    }
  }
  return false;
}

bool sieve_keeps(uint query, uint group) {
  const uvec2 head = sieves[pass.sieves_at + query];
  const uint steps_at = pass.sieves_at + head.x;
  const uint words_at = steps_at + 2 * head.y;
  uvec2 failed = uvec2(0);  // the stack, with its top in bit 0
  for (uint at = steps_at; at < words_at; at += 2) {
    const uint kind = sieves[at].x;
    if (kind == sieve_both || kind == sieve_either) {
      const uint top = failed.x & 1;
      failed = uvec2(failed.x >> 1 | failed.y << 31, failed.y >> 1);
      failed.x = kind == sieve_both ? failed.x | top : failed.x & (top | ~1u);
    } else {
      const uvec2 value = values[(group * pass.columns + sieves[at].y) * group_threads + lane];
      const bool keeps = step_keeps(kind, words_at + sieves[at + 1].x, sieves[at + 1].y, value);
      failed = uvec2(failed.x << 1 | (keeps ? 0 : 1), failed.y << 1 | failed.x >> 31);
    }
  }
  return failed == uvec2(0);
}

const uint group_words = group_threads / 32;
shared uint dropped[sifted_groups * group_words];

void main() {
  if (work_group >= work_groups) return;
  const uint query = work_group % pass.queries;
  const uint first = work_group / pass.queries * sifted_groups;
  const uint groups = min(sifted_groups, pass.groups - first);
  if (lane < groups * group_words) dropped[lane] = 0;
  barrier();
  for (uint i = 0; i < groups; ++i) {
    if (!sieve_keeps(query, first + i)) atomicOr(dropped[i * group_words + lane / 32], 1u << lane % 32);
  }
  barrier();
  if (lane < groups * group_words) {
    const uint slot = first * group_threads + lane * 32;
    masks[mask_at(query, slot)] = mask_word(query, slot) | dropped[lane];
  }
  if (lane != 0) return;
  uint kept = 0;
  for (uint i = 0; i < groups * group_words; ++i) kept += bitCount(~dropped[i]);
  if (kept > 0) atomicAdd(queries[query].kept, kept);
}
