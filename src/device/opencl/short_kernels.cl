// The opencl device's kernels for short codes: the steps of device/gpu/seeded_pass.h, over the
// blocks of codec/short/layout.h.

#define BLOCK_ROWS 16
#define WEIGHT_WORDS 16  // before a query's codes; the last is its request's least()

typedef struct {
  uint dims[3], block_words, query_words;
} ShortShape;

// Each query has one in `results`, and then its candidates, `stride` ulongs in all.
typedef struct {
  Candidate limit;
  uint found, survived;
} SeededResult;

KERNEL write_blocks(global const uint* numbers, uint count, uint words, global const uint* from,
                    global uint* to) {
  const uint block = get_global_id(0) / words;
  if (block >= count) return;
  to[(ulong)numbers[block] * words + get_global_id(0) % words] = from[get_global_id(0)];
}

// The product of a word's codes with the query's. A factor has two of those, the other way round,
// so that one multiplication leaves the sum of two products in its upper half.
int word_product(uint word, uint bits, global const uint4* factors) {
  uint4 sums = 0;
#pragma unroll
  for (uint first = 0; first < 16; first += 4 * bits) {
    const uint4 shifts = first + (uint4)(0, 1, 2, 3) * bits;
    sums += ((uint4)(word) >> shifts & 0x10001U * ((1U << bits) - 1)) * *factors++;
  }
  return as_int(sums.x + sums.y + sums.z + sums.w + 0x8000U) >> 16;
}

// Writes each slot's least gap, and the best guess of each row of a group's blocks.
KERNEL short_bounds(PassShape pass, global const int16* requests, global const uint* masks,
                    ShortShape shape, global const int* short_queries, global const uint* codes,
                    global const ShortBlock* blocks, global float* out, global ulong* guesses) {
  local ulong least[GROUP];
  const uint query = get_group_id(0) % pass.queries;
  const uint group = get_group_id(0) / pass.queries;
  const uint slot = group * GROUP + get_local_id(0);
  const SlotQuery mine = query_for(pass, requests, masks, query, slot);
  global const int* own = short_queries + (query * pass.ranges + mine.range) * shape.query_words;
  const ShortWeights weights = *(global const ShortWeights*)own;
  global const uint4* factors = (global const uint4*)(own + WEIGHT_WORDS);
  global const uint* words =
      codes + (ulong)(slot / BLOCK_ROWS) * shape.block_words + slot % BLOCK_ROWS;
  const ShortRow row = short_row(blocks[slot / BLOCK_ROWS], as_float(words[0]),
                                 as_float(words[BLOCK_ROWS]), words[2 * BLOCK_ROWS]);
  words += 3 * BLOCK_ROWS;

  const bool left_out = is_left_out(mine.coefficients, mine.mask_word, slot);
  float estimate = weights.shift;
#pragma unroll
  for (uint section = 0; section < 3; ++section) {
    const uint bits = section < 2 ? 4 : 2;
    int sum = 0;
#pragma unroll 4
    for (uint line = 0; line < (left_out ? 0 : shape.dims[section] * bits / 32); ++line) {
      sum += word_product(*words, bits, factors);
      words += BLOCK_ROWS;
      factors += 4 / bits;
    }
    estimate += weights.scales[section] * sum;
  }
  const ShortGaps gaps =
      short_gaps(mine.coefficients.coefficients, weights, row, estimate, left_out);
  const ulong place = (ulong)query * pass.groups + group;
  out[place * GROUP + get_local_id(0)] = gaps.least;
  fold_minima(least, isnan(gaps.guess) ? no_candidate : make_candidate(gaps.guess, slot),
              BLOCK_ROWS);
  if (get_local_id(0) < BLOCK_ROWS) {
    guesses[place * BLOCK_ROWS + get_local_id(0)] = least[get_local_id(0)];
  }
}

// A work group takes one bin of one query.
KERNEL find_seeds(PassShape pass, global const int16* requests, global const uint* masks,
                  global const char16* codes, global const RowCoefficients* row_coefficients,
                  global const ulong* guesses, uint bins, global ulong* seeds,
                  global ulong* results, uint stride) {
  local ulong least[GROUP];
  const uint query = get_group_id(0) / bins;
  const uint bin = get_group_id(0) % bins;
  const uint count = pass.groups * BLOCK_ROWS;
  Candidate best = no_candidate;
  for (uint i = get_local_id(0) * bins + bin; i < count; i += GROUP * bins) {
    best = min(best, guesses[(ulong)query * count + i]);
  }
  fold_minima(least, best, 1);
  if (get_local_id(0) != 0) return;
  const uint slot = slot_of(least[0]);
  seeds[get_group_id(0)] = least[0] == no_candidate
                               ? no_candidate
                               : int8_candidate(query_for(pass, requests, masks, query, slot),
                                                pass.chunks, codes, row_coefficients, slot);
  const SeededResult start = {no_candidate, 0, 0};
  if (bin == 0) *(global SeededResult*)(results + query * stride) = start;
}

// A work item takes one seed.
KERNEL find_limits(PassShape pass, ShortShape shape, global const int* short_queries, uint bins,
                   global const ulong* seeds, global ulong* results, uint stride) {
  const uint query = get_global_id(0) / bins;
  const Candidate seed = seeds[get_global_id(0)];
  int under = 0;
  for (uint i = 0; i < bins; ++i) under += seeds[query * bins + i] < seed;
  if (seed != no_candidate &&
      under == short_queries[query * pass.ranges * shape.query_words + WEIGHT_WORDS - 1]) {
    results[query * stride] = seed;
  }
}

// A work item takes one slot. If all of them survive, this costs what an int8 pass does.
KERNEL refine(PassShape pass, global const int16* requests, global const uint* masks,
              global const char16* codes, global const RowCoefficients* row_coefficients,
              global const ShortBlock* blocks, global const float* gaps, global ulong* results,
              uint stride) {
  local uint survived;
  const uint query = get_group_id(0) % pass.queries;
  const uint slot = get_group_id(0) / pass.queries * GROUP + get_local_id(0);
  global SeededResult* result = (global SeededResult*)(results + query * stride);
  const Candidate limit = result->limit;
  const float gap = gaps[(ulong)query * pass.groups * GROUP + slot];
  const SlotQuery mine = query_for(pass, requests, masks, query, slot);
  if (get_local_id(0) == 0) survived = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (survives(mine.coefficients.coefficients, blocks[slot / BLOCK_ROWS], gap, limit)) {
    atomic_inc(&survived);
    const Candidate candidate = int8_candidate(mine, pass.chunks, codes, row_coefficients, slot);
    if (candidate < limit) {
      const uint place = sizeof(SeededResult) / sizeof(ulong) + atomic_inc(&result->found);
      if (place < stride) results[query * stride + place] = candidate;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 0 && survived > 0) atomic_add(&result->survived, survived);
}
