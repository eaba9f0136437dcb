// screen.comp's work on tensor cores, for subgroups of 32 threads. Each subgroup keeps the products
// of its queries with half of the tile's rows.
#version 460
#pragma use_vulkan_memory_model
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_NV_cooperative_matrix : require
#extension GL_NV_integer_cooperative_matrix : require
#include "screen.glsl"

#define Codes(height, width) icoopmatNV<8, gl_ScopeSubgroup, height, width>
#define Products icoopmatNV<32, gl_ScopeSubgroup, matrix_side, matrix_side>

const uint threads = gl_WorkGroupSize.x;
const uint query_matrices = subgroup_queries / matrix_side;
const uint row_matrices = tile_rows / 2 / matrix_side;
const uint matrix_chunks = matrix_depth / 16;
const uint step_chunks = 4;
const uint row_loads = step_chunks * tile_rows / threads;
const uint query_loads = step_chunks * subgroup_queries / (2 * matrix_lanes);

// Both pitches are padded, so that the rows of a matrix lie in different banks.
const uint code_pitch = step_chunks + 1;
const uint strip_pitch = matrix_lanes + 8;
shared uvec4 shared_queries[matrix_queries * code_pitch];
shared uvec4 shared_rows[tile_rows * code_pitch];
shared int strips[threads / matrix_lanes * matrix_side * strip_pitch];

uint first_query, first_row;
// The next step's codes, which are on their way while this step's are multiplied.
uvec4 next_queries[query_loads], next_rows[row_loads];

void fetch(uint done) {
  [[unroll]] for (uint i = 0; i < query_loads; ++i) {
    const uint at = i * threads + lane;
    const uint chunk = done + at / matrix_queries;
    const uint query = min(first_query + at % matrix_queries, screen.end_query - 1);
    next_queries[i] = chunk < screen.chunks ? queries[piece_at(query, 1 + chunk)] : uvec4(0);
  }
  [[unroll]] for (uint i = 0; i < row_loads; ++i) {
    const uint at = i * threads + lane;
    const uint chunk = min(done + at / tile_rows, screen.chunks - 1);
    next_rows[i] = rows[piece_at(first_row + at % tile_rows, 1 + chunk)];
  }
}

void share_fetched() {
  [[unroll]] for (uint i = 0; i < query_loads; ++i) {
    const uint at = i * threads + lane;
    shared_queries[at % matrix_queries * code_pitch + at / matrix_queries] = next_queries[i];
  }
  [[unroll]] for (uint i = 0; i < row_loads; ++i) {
    const uint at = i * threads + lane;
    shared_rows[at % tile_rows * code_pitch + at / tile_rows] = next_rows[i];
  }
}

// Lists the pairs of one row with a matrix's queries, whose products start at strips[at].
void list_pairs(uint at, uint query, uint row) {
  const RowCoefficients own = coefficients_of(row);
  uint passed = 0;
  [[unroll]] for (uint i = 0; i < matrix_side; ++i) {
    const uint inside = min(query + i, screen.end_query - 1);
    const bool may = may_match(coefficients[1 + inside - screen.first_query], own, strips[at + i * strip_pitch]);
    passed |= may ? 1u << i : 0;
  }
  passed &= (1u << min(screen.end_query - min(query, screen.end_query), matrix_side)) - 1;
  if (passed == 0 || !is_asked(row)) return;
  for (uint place = atomicAdd(listed, bitCount(passed)); passed != 0; passed &= passed - 1) {
    const uint i = findLSB(passed);
    put_pair(place++, query + i, row, strips[at + i * strip_pitch]);
  }
}

void main() {
  if (work_group >= work_groups) return;
  const uint across = (screen.end_query - screen.first_query - 1) / matrix_queries + 1;
  first_query = screen.first_query + work_group % across * matrix_queries;
  first_row = (screen.first_row / tile_rows + work_group / across) * tile_rows;
  const uint own_query = gl_SubgroupID / 2 * query_matrices * matrix_side;
  const uint own_row = gl_SubgroupID % 2 * row_matrices * matrix_side;

  Products products[query_matrices][row_matrices];
  [[unroll]] for (uint i = 0; i < query_matrices; ++i) {
    [[unroll]] for (uint j = 0; j < row_matrices; ++j) products[i][j] = Products(0);
  }
  fetch(0);
  for (uint done = 0; done < screen.chunks; done += step_chunks) {
    share_fetched();
    barrier();
    if (done + step_chunks < screen.chunks) fetch(done + step_chunks);
    [[unroll]] for (uint chunk = 0; chunk < step_chunks; chunk += matrix_chunks) {
      Codes(matrix_side, matrix_depth) query_codes[query_matrices];
      [[unroll]] for (uint i = 0; i < query_matrices; ++i) {
        coopMatLoadNV(query_codes[i], shared_queries, (own_query + i * matrix_side) * code_pitch + chunk, code_pitch, false);
      }
      [[unroll]] for (uint j = 0; j < row_matrices; ++j) {
        Codes(matrix_depth, matrix_side) row_codes;
        coopMatLoadNV(row_codes, shared_rows, (own_row + j * matrix_side) * code_pitch + chunk, code_pitch, true);
        [[unroll]] for (uint i = 0; i < query_matrices; ++i) {
          products[i][j] = coopMatMulAddNV(query_codes[i], row_codes, products[i][j]);
        }
      }
    }
    barrier();
  }

  // Which thread holds which product is the driver's secret, so two matrices at a time go through
  // shared memory, where each thread takes a row.
  const uint strip = gl_SubgroupID * matrix_side * strip_pitch;
  [[unroll]] for (uint i = 0; i < query_matrices; ++i) {
    [[unroll]] for (uint j = 0; j < row_matrices; j += 2) {
      coopMatStoreNV(products[i][j], strips, strip, strip_pitch, false);
      coopMatStoreNV(products[i][j + 1], strips, strip + matrix_side, strip_pitch, false);
      barrier();
      list_pairs(strip + gl_SubgroupInvocationID, first_query + own_query + i * matrix_side,
                 first_row + own_row + j * matrix_side + gl_SubgroupInvocationID);
      barrier();
    }
  }
}
