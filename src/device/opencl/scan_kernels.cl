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

// The same for values. A work item takes one.
KERNEL move_values(uint inwards, global ulong* values, uint columns, global const uint* slots,
                   uint count, global ulong* plain) {
  const uint i = get_global_id(0);
  if (i >= count) return;
  global ulong* held = values + value_place(slots[i / columns], i % columns, columns);
  if (inwards) *held = plain[i];
  if (!inwards) plain[i] = *held;
}

// As in scan_stream.h.
typedef struct {
  uint chunks, request_size, queries, ranges, groups, masked;
} PassShape;

// Adds the slots that each query's sieve drops to its mask, and counts the others. A work group takes
// 8 groups of slots for one query.
KERNEL sift(PassShape pass, global const ulong* sieves, global const ulong* values, uint columns,
            global uint* masks, global uint* counts) {
  local uint dropped[8 * GROUP / 32];
  const uint lane = get_local_id(0);
  const uint query = get_group_id(0) % pass.queries;
  const uint first = get_group_id(0) / pass.queries * 8;
  const uint groups = min(8U, pass.groups - first);
  if (lane < 8 * GROUP / 32) dropped[lane] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint i = lane; i < groups * GROUP; i += GROUP) {
    if (!sieve_keeps(sieves, query, values + value_place(first * GROUP + i, 0, columns), GROUP)) {
      atomic_or(&dropped[i / 32], 1U << i % 32);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane < groups * GROUP / 32) {
    global uint* word = masks + ((ulong)query * pass.groups + first) * GROUP / 32 + lane;
    *word = (pass.masked ? *word : 0) | dropped[lane];
  }
  if (lane != 0) return;
  uint kept = 0;
  for (uint i = 0; i < groups * GROUP / 32; ++i) kept += popcount(~dropped[i]);
  if (kept > 0) atomic_add(counts + query, kept);
}

// One query, as it applies to one slot.
typedef struct {
  uint range;
  global const int16* codes;
  RangeQuery coefficients;
  Candidate from;
  uint mask_word;
} SlotQuery;

// `requests` has, for each query: the codes of each range as ints, the candidate to start from, then
// a RangeQuery for each range.
SlotQuery query_for(PassShape pass, global const int16* requests, global const uint* masks,
                    uint query, uint slot) {
  global const int16* request = requests + query * pass.request_size;
  global const ulong* from = (global const ulong*)(request + pass.ranges * pass.chunks);
  global const RangeQuery* all = (global const RangeQuery*)(from + 1);
  uint range = pass.ranges - 1;
  while (range > 0 && all[range].first_slot > slot) --range;
  const SlotQuery found = {
      range, request + range * pass.chunks, all[range], *from,
      pass.masked ? masks[((ulong)query * pass.groups * GROUP + slot) / 32] : 0};
  return found;
}

Candidate int8_candidate(SlotQuery query, uint chunks, global const char16* codes,
                         global const RowCoefficients* row_coefficients, uint slot) {
  if (is_left_out(query.coefficients, query.mask_word, slot)) return no_candidate;
  global const char16* row_codes = codes + chunk_at(slot, 0, chunks);
  uint16 sums = 0;
#pragma unroll 4
  for (uint chunk = 0; chunk < chunks; ++chunk) {
    sums += as_uint16(convert_int16(row_codes[chunk * GROUP]) * query.codes[chunk]);
  }
  const uint8 eight = sums.lo + sums.hi;
  const uint4 four = eight.lo + eight.hi;
  return requested_candidate(query.coefficients, query.from, query.mask_word,
                             row_coefficients[slot], as_int(four.x + four.y + four.z + four.w),
                             slot);
}

// Leaves `kept` minima at the start of `least`, each over the work items whose numbers agree with its
// own modulo `kept`.
void fold_minima(local ulong* least, Candidate own, uint kept) {
  const uint lane = get_local_id(0);
  least[lane] = own;
  for (uint step = GROUP / 2; step >= kept; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < step) least[lane] = min(least[lane], least[lane + step]);
  }
}

// Writes each slot's bound and each group's smallest candidate. Neighbouring work groups take one
// group of slots for each of the queries.
KERNEL bounds(PassShape pass, global const int16* requests, global const uint* masks,
              global const char16* codes, global const RowCoefficients* row_coefficients,
              global uint* out, global ulong* minima) {
  local ulong least[GROUP];
  const uint query = get_group_id(0) % pass.queries;
  const uint group = get_group_id(0) / pass.queries;
  const uint slot = group * GROUP + get_local_id(0);
  const Candidate candidate = int8_candidate(query_for(pass, requests, masks, query, slot),
                                             pass.chunks, codes, row_coefficients, slot);
  out[(ulong)query * pass.groups * GROUP + slot] = candidate >> 32;
  fold_minima(least, candidate, 1);
  if (get_local_id(0) == 0) minima[query * pass.groups + group] = least[0];
}

KERNEL gather(global const uint* bounds, global const uint* groups, global uint* out) {
  out[get_global_id(0)] = bounds[(ulong)groups[get_group_id(0)] * GROUP + get_local_id(0)];
}
