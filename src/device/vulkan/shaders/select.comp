// Selects each query's smallest candidates without reading most bounds. A work group takes a query.
//
// If m groups have a minimum under some limit, then at least m candidates are under it, and all that
// are lie in those groups. So the first stage selects among the groups, and the second among the
// slots of those that it chose.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "pass.glsl"

// The groups that the first stage chose, which its threads write for one another.
layout(binding = 5) coherent buffer Chosen { uint chosen[]; };

const uint threads = gl_WorkGroupSize.x;
const uint bucket_bits = 8;
const uint buckets = 1 << bucket_bits;
const uint loads_in_flight = 4;

shared uint histogram[buckets];
shared uint least_key, greatest_key, counted;
shared uint last_bucket, before_bucket, through_bucket;

uvec2 plus(uvec2 a, uvec2 b) { return a + b + uvec2(0, a.x + b.x < a.x ? 1 : 0); }
uvec2 minus(uvec2 a, uvec2 b) { return a - b - uvec2(0, a.x < b.x ? 1 : 0); }
uvec2 smaller(uvec2 a, uvec2 b) { return precedes(a, b) ? a : b; }

uvec2 shifted_up(uint value, uint shift) {
  return shift >= 32 ? uvec2(0, value << (shift - 32)) : uvec2(value << shift, value >> 1 >> (31 - shift));
}

// The result must fit 32 bits.
uint shifted_down(uvec2 value, uint shift) {
  return shift >= 32 ? value.y >> (shift - 32) : value.x >> shift | value.y << 1 << (31 - shift);
}

// What a stage selects among: groups, each with its smallest key; or slots.
bool is_of_groups;
uint item_count;

uint chosen_at() { return minima_at(work_group) + pass.groups; }

Candidate item(uint index) {
  if (index >= item_count) return no_candidate;
  uint number = index;
  if (!is_of_groups) number = chosen[chosen_at() + index / group_threads] * group_threads + index % group_threads;
  const uint key = scratch[(is_of_groups ? minima_at(work_group) : bounds_at(work_group)) + number];
  return key == no_key ? no_candidate : Candidate(number, key);
}

// Runs the statement for this thread's share of the items under the limit, each as `found`.
#define FOR_EACH_UNDER(limit, statement)                                                        \
  for (uint first = lane; first < item_count; first += loads_in_flight * threads) {             \
    Candidate loaded[loads_in_flight];                                                          \
    [[unroll]] for (uint i = 0; i < loads_in_flight; ++i) loaded[i] = item(first + i * threads); \
    [[unroll]] for (uint i = 0; i < loads_in_flight; ++i) {                                     \
      const Candidate found = loaded[i];                                                        \
      if (precedes(found, limit)) { statement; }                                                \
    }                                                                                           \
  }

// Lowers the limit until at most 2 × wanted items are under it, and no further than to `wanted`.
// Each round narrows down to the bucket in which the wanted-th item falls.
Candidate tighten(Candidate limit, uint wanted) {
  if (lane == 0) {
    least_key = no_key;
    greatest_key = counted = 0;
  }
  barrier();
  uint least = no_key, greatest = 0, count = 0;
  FOR_EACH_UNDER(limit, least = min(least, found.y); greatest = max(greatest, found.y); ++count)
  if (count > 0) {
    atomicMin(least_key, least);
    atomicMax(greatest_key, greatest);
    atomicAdd(counted, count);
  }
  barrier();
  uint under_limit = counted;
  Candidate low = Candidate(0, least_key);
  uint under_low = 0;
  if (under_limit > 2 * wanted) limit = smaller(limit, Candidate(0, greatest_key + 1));

  while (under_limit > 2 * wanted) {
    const uvec2 span = minus(minus(limit, low), uvec2(1, 0));
    const int span_bits = span.y != 0 ? findMSB(span.y) + 33 : findMSB(span.x) + 1;
    const uint shift = max(span_bits - int(bucket_bits), 0);
    for (uint bucket = lane; bucket < buckets; bucket += threads) histogram[bucket] = 0;
    barrier();
    FOR_EACH_UNDER(limit, if (!precedes(found, low)) atomicAdd(histogram[shifted_down(minus(found, low), shift)], 1))
    barrier();
    for (uint bucket = lane; bucket < buckets; bucket += threads) {
      const uint inside = histogram[bucket];
      uint before = under_low;
      for (uint i = 0; inside > 0 && i < bucket && before < wanted; ++i) before += histogram[i];
      if (before < wanted && before + inside >= wanted) {
        last_bucket = bucket;
        before_bucket = before;
        through_bucket = before + inside;
      }
    }
    barrier();
    low = plus(low, shifted_up(last_bucket, shift));
    limit = plus(low, smaller(shifted_up(1, shift), minus(limit, low)));
    under_low = before_bucket;
    under_limit = through_bucket;
  }
  return limit;
}

void main() {
  if (work_group >= work_groups) return;
  const PassQuery query = queries[work_group];
  Candidate limit = no_candidate;
  item_count = pass.groups;
  for (uint stage = 0; stage < 2; ++stage) {
    is_of_groups = stage == 0;
    limit = tighten(limit, query.wanted);
    barrier();
    if (lane == 0) counted = 0;
    barrier();
    FOR_EACH_UNDER(limit, const uint place = atomicAdd(counted, 1);
                   if (is_of_groups) chosen[chosen_at() + place] = found.x;
                   else candidates[query.candidates_at + place] = found)
    memoryBarrierBuffer();
    barrier();
    const uint taken = counted;
    barrier();
    if (is_of_groups) {
      item_count = taken * group_threads;
      if (limit != no_candidate) limit.x = min(limit.x, pass.groups) * group_threads;
    } else if (lane == 0) {
      queries[work_group].limit = limit;
      queries[work_group].found = taken;
    }
  }
}
