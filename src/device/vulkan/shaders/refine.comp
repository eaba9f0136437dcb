// Lists the survivors among some groups of slots, and reads their int8 codes. Survivors are few, so
// several threads share each one.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "short_pass.glsl"

const uint refined_slots = refined_groups * group_threads;

shared uint survivors[refined_slots];
shared int products[refined_slots];
shared uint survivor_count;

void main() {
  if (work_group >= work_groups) return;
  const uint query = work_group % pass.queries;
  const uint first = work_group / pass.queries * refined_slots;
  const uint end = min(first + refined_slots, pass.groups * group_threads);
  const Candidate limit = queries[query].limit;
  if (lane == 0) survivor_count = 0;
  barrier();
  for (uint slot = first + 4 * lane; slot < end; slot += 4 * group_threads) {
    const vec4 gaps = scratch_gaps[(bounds_at(query) + slot) / 4];
    const BoundCoefficients own = range_query(query, range_of(slot)).coefficients;
    const ShortBlock block = short_blocks[slot / block_rows];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      if (is_nan(gaps[i]) || !survives(own, block, gaps[i], limit)) continue;
      const uint place = atomicAdd(survivor_count, 1);
      survivors[place] = slot + i;
      products[place] = 0;
    }
  }
  barrier();
  const uint count = survivor_count;
  const uint sharers = max(group_threads / max(count, 1), 1);
  for (uint i = lane; i < count * sharers; i += group_threads) {
    const uint slot = survivors[i % count];
    const uint code_at = query_code_at(query, range_of(slot));
    int product = 0;
    for (uint chunk = i / count; chunk < pass.chunks; chunk += sharers) {
      product += int16_dot(code_chunk(slot, chunk), code_at, chunk);
    }
    atomicAdd(products[i % count], product);
  }
  barrier();
  for (uint i = lane; i < count; i += group_threads) {
    const Candidate found = int8_candidate(query, range_of(survivors[i]), survivors[i], products[i]);
    if (!precedes(found, limit)) continue;
    const uint place = atomicAdd(queries[query].found, 1);
    if (place < queries[query].room) candidates[queries[query].candidates_at + place] = found;
  }
  if (lane == 0 && count > 0) atomicAdd(queries[query].survived, count);
}
