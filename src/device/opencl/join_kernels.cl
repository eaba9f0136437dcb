// The opencl device's kernels for joins, in OpenCL C 1.2. The sums keep the orders of simd/sums.h
// and simd/dense.h. A block's codes are row-major, in chunks of 16.

enum { L2, COSINE, INNER_PRODUCT, L1 };

typedef struct { uint query, row; double distance; } Match;
typedef struct { uint metric, wide, dims, code_dims, first_query, queries, first_row, rows; } Pairs;

// A work item takes 4 queries × 4 rows. Floats are the quickest multiplier on every GPU, and add
// 1,024 products of bytes exactly.
KERNEL screen(Pairs pairs, global const char4* queries, global const QueryCoefficients* query_coefficients,
              global const char4* rows, global const RowCoefficients* row_coefficients, global uint2* out,
              global uint* count, uint capacity) {
  const uint across = (pairs.queries + 3) / 4;
  const uint query = get_global_id(0) % across * 4;
  const uint row = get_global_id(0) / across * 4;
  if (row >= pairs.rows) return;
  const uint words = pairs.code_dims / 4;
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
    if (!may_match(coefficients, row_coefficients[pairs.first_row + r], dots[i])) continue;
    const uint place = atomic_inc(count);
    if (place < capacity) out[place] = (uint2)(pairs.first_query + q, pairs.first_row + r);
  }
}

double element(global const float* values, uint wide, ulong at) {
  return wide ? ((global const double*)values)[at] : values[at];
}

// Loads 16 elements, or the `left` that remain and then zeros.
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
