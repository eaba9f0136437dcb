// The opencl device's kernels for passes, in OpenCL C 1.2. A group's codes lie a chunk of 16
// dimensions at a time, so that its work items read neighbouring addresses.

ulong chunk_at(uint slot, uint chunk, uint chunks) {
  return ((ulong)(slot / GROUP) * chunks + chunk) * GROUP + slot % GROUP;
}

// Copies plain rows into an index part, or out of it. A work item takes a chunk.
KERNEL move_rows(uint inwards, global char* codes, global RowCoefficients* coefficients, uint dims,
                 global const uint* slots, uint count, global char* plain_codes,
                 global RowCoefficients* plain_coefficients) {
  const uint chunks = (dims + 15) / 16;
  const uint row = get_global_id(0) / chunks;
  const uint chunk = get_global_id(0) % chunks;
  if (row >= count) return;
  if (chunk == 0 && inwards) coefficients[slots[row]] = plain_coefficients[row];
  if (chunk == 0 && !inwards) plain_coefficients[row] = coefficients[slots[row]];
  global char* held = codes + 16 * chunk_at(slots[row], chunk, chunks);
  global char* plain = plain_codes + (ulong)row * dims + 16 * chunk;
  for (uint i = 0; i < min(16U, dims - 16 * chunk); ++i) {
    if (inwards) held[i] = plain[i];
    if (!inwards) plain[i] = held[i];
  }
}

// Writes each slot's bound and each group's smallest candidate. Neighbouring work groups take one
// group of slots for each of the queries. `requests` has, for each query: the codes of each range
// as ints, the candidate to start from, then a RangeQuery for each range.
KERNEL bounds(global const char16* codes, global const RowCoefficients* row_coefficients, uint chunks,
            global const int16* requests, uint request_size, uint queries, uint ranges,
            uint masked, global const uint* masks, global uint* out, global ulong* minima) {
  local ulong least[GROUP];
  const uint lane = get_local_id(0);
  const uint query = get_group_id(0) % queries;
  const uint group = get_group_id(0) / queries;
  const uint groups = get_num_groups(0) / queries;
  const uint slot = group * GROUP + lane;
  global const int16* request = requests + query * request_size;
  global const ulong* from = (global const ulong*)(request + ranges * chunks);
  global const RangeQuery* all = (global const RangeQuery*)(from + 1);
  uint range = ranges - 1;
  while (range > 0 && all[range].first_slot > group * GROUP) --range;

  global const char16* row_codes = codes + chunk_at(slot, 0, chunks);
  global const int16* query_codes = request + range * chunks;
  uint16 sums = 0;
#pragma unroll 4
  for (uint chunk = 0; chunk < chunks; ++chunk) {
    sums += as_uint16(convert_int16(row_codes[chunk * GROUP]) * query_codes[chunk]);
  }
  const uint8 eight = sums.lo + sums.hi;
  const uint4 four = eight.lo + eight.hi;

  const uint mask_word = masked ? masks[((ulong)query * groups * GROUP + slot) / 32] : 0;
  const Candidate candidate =
      requested_candidate(all[range], *from, mask_word, row_coefficients[slot],
                          as_int(four.x + four.y + four.z + four.w), slot);
  out[(ulong)query * groups * GROUP + slot] = candidate >> 32;

  least[lane] = candidate;
  for (uint step = GROUP / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < step) least[lane] = min(least[lane], least[lane + step]);
  }
  if (lane == 0) minima[query * groups + group] = least[0];
}

KERNEL gather(global const uint* bounds, global const uint* groups, global uint* out) {
  out[get_global_id(0)] = bounds[(ulong)groups[get_group_id(0)] * GROUP + get_local_id(0)];
}
