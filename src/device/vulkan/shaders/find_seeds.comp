// A work group takes one bin of one query, and makes a seed of its best guess.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "short_pass.glsl"

shared uint best_guess, best_slot;
shared int product;

void main() {
  if (work_group >= work_groups) return;
  const uint query = work_group / pass.bins;
  const uint bin = work_group % pass.bins;
  if (lane == 0) {
    best_guess = best_slot = no_key;
    product = 0;
  }
  uint guess = no_key;
  uint place = 0;
  for (uint i = lane * pass.bins + bin; i < pass.groups * block_rows; i += group_threads * pass.bins) {
    const uint found = scratch[minima_at(query) + i];
    place = found < guess ? i : place;
    guess = min(guess, found);
  }
  barrier();
  atomicMin(best_guess, guess);
  barrier();
  if (guess == best_guess && guess != no_key) {
    atomicMin(best_slot, place / block_rows * group_threads + (guess & guess_block_mask) * block_rows + place % block_rows);
  }
  barrier();
  const uint slot = best_slot;
  const uint range = range_of(slot);
  for (uint chunk = lane; slot != no_key && chunk < pass.chunks; chunk += group_threads) {
    atomicAdd(product, int16_dot(code_chunk(slot, chunk), query_code_at(query, range), chunk));
  }
  barrier();
  if (lane != 0) return;
  const Candidate found = slot == no_key ? no_candidate : int8_candidate(query, range, slot, product);
  scratch[seeds_at(query) + 2 * bin] = found.x;
  scratch[seeds_at(query) + 2 * bin + 1] = found.y;
}
