// Leaves what select.comp reads: each slot's key, and each group's smallest.

shared uint least_key;

// The whole work group must call it, for one group of slots.
void record(uint query, uint slot, Candidate candidate) {
  const uint key = precedes(candidate, queries[query].from) ? no_key : candidate.y;
  scratch[bounds_at(query) + slot] = key;
  if (lane == 0) least_key = no_key;
  barrier();
  if (key != no_key) atomicMin(least_key, key);
  barrier();
  if (lane == 0) scratch[minima_at(query) + slot / group_threads] = least_key;
}
