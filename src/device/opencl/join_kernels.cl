// The opencl device's kernels, in OpenCL C 1.2. The structs and the formulas are those of
// codec/int8/formulas.h, search/candidate.h and vector/metric.h, and the sums keep the orders of simd/sums.h and
// simd/dense.h. Quantising and selecting are core's own, on the host.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

#define GROUP 128  // work items of every launch, and slots of a group
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

enum { L2, COSINE, INNER_PRODUCT, L1 };

typedef struct { float scale, error, offset, extent; } RowCoefficients;
typedef struct { float scale, error_weight, offset_weight, extent_weight, floor; } QueryCoefficients;
typedef struct { uint first_slot, end_slot; QueryCoefficients coefficients; float error; uint is_product; } SegmentQuery;
typedef struct { uint query, row; double distance; } Match;
typedef struct { uint metric, wide, dims, first_query, queries, first_row, rows; } Pairs;

float closeness(QueryCoefficients query, RowCoefficients row, int dot) {
  float value = query.offset_weight * row.offset + query.extent_weight * row.extent;
  value = query.error_weight * row.error + value;
  return query.scale * (row.scale * (float)dot) + value;
}

// Jobs. A block's codes are row-major, in chunks of 16.

// A work item takes 4 queries × 4 rows. Floats are the quickest multiplier on every card, and add
// 1,024 products of bytes exactly.
KERNEL screen(Pairs pairs, global const char4* queries, global const QueryCoefficients* query_coefficients,
              global const char4* rows, global const RowCoefficients* row_coefficients, global uint2* out,
              global uint* count, uint capacity) {
  const uint across = (pairs.queries + 3) / 4;
  const uint query = get_global_id(0) % across * 4;
  const uint row = get_global_id(0) / across * 4;
  if (row >= pairs.rows) return;
  const uint words = (pairs.dims + 15) / 16 * 4;
  global const char4* a[4];
  global const char4* b[4];
  for (uint i = 0; i < 4; ++i) {
    a[i] = queries + (ulong)(pairs.first_query + min(query + i, pairs.queries - 1)) * words;
    b[i] = rows + (ulong)(pairs.first_row + min(row + i, pairs.rows - 1)) * words;
  }
  int dots[16] = {0};
  for (uint first = 0; first < words; first += 256) {
    float4 sums[16] = {(float4)0};
    for (uint word = first; word < min(first + 256, words); ++word) {
      float4 y[4];
#pragma unroll
      for (uint j = 0; j < 4; ++j) y[j] = convert_float4(b[j][word]);
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        const float4 x = convert_float4(a[i][word]);
#pragma unroll
        for (uint j = 0; j < 4; ++j) sums[i * 4 + j] = mad(x, y[j], sums[i * 4 + j]);
      }
    }
#pragma unroll
    for (uint i = 0; i < 16; ++i) dots[i] += (int)(sums[i].x + sums[i].y + sums[i].z + sums[i].w);
  }
  for (uint i = 0; i < 16; ++i) {
    const uint q = query + i / 4;
    const uint r = row + i % 4;
    if (q >= pairs.queries || r >= pairs.rows) continue;
    const QueryCoefficients coefficients = query_coefficients[q];
    if (closeness(coefficients, row_coefficients[pairs.first_row + r], dots[i]) < coefficients.floor) continue;
    const uint place = atomic_inc(count);
    if (place < capacity) out[place] = (uint2)(pairs.first_query + q, pairs.first_row + r);
  }
}

double element(global const float* values, uint wide, ulong at) {
  return wide ? ((global const double*)values)[at] : values[at];
}

// Zeros past the `left` that remain.
double16 elements(global const float* values, uint wide, ulong at, uint left) {
  if (left >= 16) {
    return wide ? vload16(0, (global const double*)values + at)
                : convert_double16(vload16(0, values + at));
  }
  double padded[16];
  for (uint i = 0; i < 16; ++i) padded[i] = i < left ? element(values, wide, at + i) : 0;
  return vload16(0, padded);
}

#define ACCUMULATE(metric, a, b, total)         \
  (metric == L2   ? fma(a - b, a - b, total)    \
   : metric == L1 ? fabs(a - b) + total         \
                  : fma(a, b, total))

double fold(double16 sixteen) {
  const double8 eight = sixteen.lo + sixteen.hi;
  const double4 four = eight.lo + eight.hi;
  const double2 two = four.lo + four.hi;
  return two.x + two.y;
}

// A work item takes one of the `listed` pairs, or of all pairs if `screened` is 0.
KERNEL verify(Pairs pairs, global const float* queries, global const float* rows,
              global const uint2* list, uint screened, uint listed, global const double* cutoffs,
              global Match* out, global uint* count, uint capacity) {
  const uint index = get_global_id(0);
  if (index >= listed) return;
  const uint2 pair = screened ? list[index]
                              : (uint2)(pairs.first_query + index % pairs.queries,
                                        pairs.first_row + index / pairs.queries);
  double16 sum = 0, aa = 0, bb = 0;
  for (uint dim = 0; dim < pairs.dims; dim += 16) {
    const double16 a = elements(queries, pairs.wide, (ulong)pair.x * pairs.dims + dim, pairs.dims - dim);
    const double16 b = elements(rows, pairs.wide, (ulong)pair.y * pairs.dims + dim, pairs.dims - dim);
    sum = ACCUMULATE(pairs.metric, a, b, sum);
    if (pairs.metric == COSINE) {
      aa = fma(a, a, aa);
      bb = fma(b, b, bb);
    }
  }
  double distance = fold(sum);
  if (pairs.metric == L2) distance = sqrt(distance);
  if (pairs.metric == INNER_PRODUCT) distance = 0 - distance;
  if (pairs.metric == COSINE) {
    const double cosine = distance / sqrt(fold(aa) * fold(bb));
    distance = 1 - (cosine > 1 ? 1 : cosine < -1 ? -1 : cosine);
  }
  if (!(distance <= cutoffs[pair.x - pairs.first_query])) return;
  const uint place = atomic_inc(count + 1);
  if (place < capacity) out[place] = (Match){pair.x, pair.y, distance};
}

KERNEL dense(Pairs pairs, global const float* queries, global const float* rows,
             global double* out) {
  const uint index = get_global_id(0);
  if (index >= pairs.queries * pairs.rows) return;
  const ulong query = (ulong)(pairs.first_query + index / pairs.rows) * pairs.dims;
  const ulong row = (ulong)(pairs.first_row + index % pairs.rows) * pairs.dims;
  double total = 0;
  for (uint dim = 0; dim < pairs.dims; ++dim) {
    const double a = element(queries, pairs.wide, query + dim);
    const double b = element(rows, pairs.wide, row + dim);
    total = ACCUMULATE(pairs.metric, a, b, total);
  }
  out[index] = total;
}

// A work item takes one dimension of one group.
KERNEL add_rows(global const float* values, uint wide, uint dims, global const uint* members,
                global const uint* ends, uint groups, global double* sums) {
  const uint index = get_global_id(0);
  const uint group = index / dims;
  if (group >= groups) return;
  double total = sums[index];
  for (uint at = group == 0 ? 0 : ends[group - 1]; at < ends[group]; ++at) {
    total += element(values, wide, (ulong)members[at] * dims + index % dims);
  }
  sums[index] = total;
}

// Replicas. A group's codes lie a chunk of 16 dimensions at a time, so that its work items read
// neighbouring addresses.

ulong chunk_at(uint slot, uint chunk, uint chunks) {
  return ((ulong)(slot / GROUP) * chunks + chunk) * GROUP + slot % GROUP;
}

// Between a part and plain rows, either way. A work item takes a chunk.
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

// Writes each slot's key and each group's smallest candidate. Neighbouring work groups take one
// group of slots for each of the queries. `requests` has, for each query: the codes of each segment
// as ints, the candidate to start from, then a SegmentQuery for each segment.
KERNEL keys(global const char16* codes, global const RowCoefficients* row_coefficients, uint chunks,
            global const int16* requests, uint request_size, uint queries, uint segments,
            global uint* out, global ulong* minima) {
  local ulong least[GROUP];
  const uint lane = get_local_id(0);
  const uint query = get_group_id(0) % queries;
  const uint group = get_group_id(0) / queries;
  const uint groups = get_num_groups(0) / queries;
  const uint slot = group * GROUP + lane;
  global const int16* request = requests + query * request_size;
  global const ulong* from = (global const ulong*)(request + segments * chunks);
  global const SegmentQuery* all = (global const SegmentQuery*)(from + 1);
  uint segment = segments - 1;
  while (segment > 0 && all[segment].first_slot > group * GROUP) --segment;

  global const char16* row_codes = codes + chunk_at(slot, 0, chunks);
  global const int16* query_codes = request + segment * chunks;
  uint16 sums = 0;
#pragma unroll 4
  for (uint chunk = 0; chunk < chunks; ++chunk) {
    sums += as_uint16(convert_int16(row_codes[chunk * GROUP]) * query_codes[chunk]);
  }
  const uint8 eight = sums.lo + sums.hi;
  const uint4 four = eight.lo + eight.hi;

  const SegmentQuery mine = all[segment];
  const RowCoefficients row = row_coefficients[slot];
  float key = mine.coefficients.floor - closeness(mine.coefficients, row, as_int(four.x + four.y + four.z + four.w));
  if (!mine.is_product) key = sqrt(key > 0 ? key : 0) - (row.error + mine.error);
  if (!(key >= -INFINITY)) key = -INFINITY;
  const uint bits = as_uint(key) ^ (as_int(key) < 0 ? 0xffffffffU : 0x80000000U);
  ulong candidate = upsample(bits, slot);
  if (row.scale < 0 || slot < mine.first_slot || slot >= mine.end_slot || candidate < *from) {
    candidate = ULONG_MAX;
  }
  out[(ulong)query * groups * GROUP + slot] = candidate >> 32;

  least[lane] = candidate;
  for (uint step = GROUP / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < step) least[lane] = min(least[lane], least[lane + step]);
  }
  if (lane == 0) minima[query * groups + group] = least[0];
}

KERNEL gather(global const uint* keys, global const uint* groups, global uint* out) {
  out[get_global_id(0)] = keys[(ulong)groups[get_group_id(0)] * GROUP + get_local_id(0)];
}
