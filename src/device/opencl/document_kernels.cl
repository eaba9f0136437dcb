// The opencl device's kernels that turn the bounds for a query's tokens into bounds for documents.
// A work item takes a slot.

// A slot that is free or in no range has no bound.
bool starts_document(global const uint* bounds, global const RowCoefficients* rows, uint slot) {
  return bounds[slot] != UINT_MAX && !is_later_token(rows[slot]);
}

// `done` of the query's `tokens` are in the sums already.
KERNEL add_tokens(PassShape pass, uint done, uint tokens, global const RowCoefficients* rows,
                  global const uint* bounds, global float* sums) {
  const uint first = get_global_id(0);
  if (!starts_document(bounds, rows, first)) return;
  uint end = first + 1;
  while (end < pass.groups * GROUP && is_later_token(rows[end])) ++end;
  float sum = done == 0 ? 0 : sums[first];
  for (uint query = 0; query < pass.queries; ++query) {
    global const uint* own = bounds + (ulong)query * pass.groups * GROUP;
    uint least = UINT_MAX;
    for (uint slot = first; slot < end; ++slot) least = min(least, own[slot]);
    sum = add_token_bound(sum, bound_of((Candidate)least << 32), tokens);
  }
  sums[first] = sum;
}

// Leaves what the kernel `bounds` would for one query.
KERNEL document_bounds(PassShape pass, global const int16* requests, global const uint* masks,
                       global const RowCoefficients* rows, global const float* sums,
                       global uint* bounds, global ulong* minima) {
  local ulong least[GROUP];
  const uint slot = get_global_id(0);
  const SlotQuery query = query_for(pass, requests, masks, 0, slot);
  const bool is_kept =
      starts_document(bounds, rows, slot) && !is_left_out(query.coefficients, query.mask_word, slot);
  Candidate candidate = is_kept ? make_candidate(sums[slot], slot) : no_candidate;
  if (candidate < query.from) candidate = no_candidate;
  bounds[slot] = candidate >> 32;
  fold_minima(least, candidate, 1);
  if (get_local_id(0) == 0) minima[get_group_id(0)] = least[0];
}
