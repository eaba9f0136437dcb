// Lists a join's pairs for which may_match() holds. A work group brings a few chunks of its queries
// and rows at a time into shared memory, and a thread keeps the products of its pairs in registers.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "screen.glsl"

const uint thread_rows = 8;
const uint row_lanes = tile_rows / thread_rows;
const uint query_lanes = group_threads / row_lanes;
const uint thread_queries = screened_queries / query_lanes;
const uint step_chunks = 4;

shared uvec4 shared_queries[step_chunks * screened_queries];
shared uvec4 shared_rows[step_chunks * tile_rows];

void main() {
  if (work_group >= work_groups) return;
  // Neighbouring work groups take the same rows, and so share them in the cache.
  const uint across = (screen.end_query - 1) / screened_queries + 1 - screen.first_query / screened_queries;
  const uint first_query = (screen.first_query / screened_queries + work_group % across) * screened_queries;
  const uint first_row = (screen.first_row / tile_rows + work_group / across) * tile_rows;
  const uint own_query = lane / row_lanes;
  const uint own_row = lane % row_lanes;

  int products[thread_queries][thread_rows];
  [[unroll]] for (uint i = 0; i < thread_queries; ++i) {
    [[unroll]] for (uint j = 0; j < thread_rows; ++j) products[i][j] = 0;
  }
  for (uint done = 0; done < screen.chunks; done += step_chunks) {
    [[unroll]] for (uint i = 0; i < step_chunks; ++i) {
      const uint piece = 1 + min(done + i, screen.chunks - 1);
      shared_rows[i * tile_rows + lane] = rows[piece_at(first_row + lane, piece)];
    }
    [[unroll]] for (uint i = 0; i < step_chunks * screened_queries; i += group_threads) {
      const uint piece = 1 + min(done + (i + lane) / screened_queries, screen.chunks - 1);
      shared_queries[i + lane] = queries[piece_at(first_query + lane % screened_queries, piece)];
    }
    barrier();
    [[dont_unroll]] for (uint chunk = 0; chunk < min(step_chunks, screen.chunks - done); ++chunk) {
      uvec4 row_chunks[thread_rows];
      [[unroll]] for (uint j = 0; j < thread_rows; ++j) {
        row_chunks[j] = shared_rows[chunk * tile_rows + j * row_lanes + own_row];
      }
      [[unroll]] for (uint i = 0; i < thread_queries; ++i) {
        const uvec4 query_chunk = shared_queries[chunk * screened_queries + i * query_lanes + own_query];
        [[unroll]] for (uint j = 0; j < thread_rows; ++j) {
          products[i][j] = add_chunk_dot(products[i][j], query_chunk, row_chunks[j]);
        }
      }
    }
    barrier();
  }

  RowCoefficients headers[thread_rows];
  uint rows_inside = 0;
  [[unroll]] for (uint j = 0; j < thread_rows; ++j) {
    const uint row = first_row + j * row_lanes + own_row;
    headers[j] = coefficients_of(row);
    rows_inside |= is_asked(row) ? 1u << j : 0;
  }
  uvec2 passed = uvec2(0);  // a bit for each pair, by query and then by row
  [[unroll]] for (uint i = 0; i < thread_queries; ++i) {
    const uint query = first_query + i * query_lanes + own_query;
    const uint inside = clamp(query, screen.first_query, screen.end_query - 1);
    const QueryCoefficients own = coefficients[1 + inside - screen.first_query];
    uint bits = 0;
    [[unroll]] for (uint j = 0; j < thread_rows; ++j) {
      bits |= may_match(own, headers[j], products[i][j]) ? 1u << j : 0;
    }
    passed[i * thread_rows / 32] |= (query == inside ? bits & rows_inside : 0) << i * thread_rows % 32;
  }

  if (passed == uvec2(0)) return;
  uint place = atomicAdd(listed, bitCount(passed.x) + bitCount(passed.y));
  // Unrolled, since a variable index would move the products out of registers.
  [[unroll]] for (uint i = 0; i < thread_queries; ++i) {
    [[unroll]] for (uint j = 0; j < thread_rows; ++j) {
      const uint bit = i * thread_rows + j;
      if ((passed[bit / 32] >> bit % 32 & 1) != 0) {
        put_pair(place++, first_query + i * query_lanes + own_query, first_row + j * row_lanes + own_row, products[i][j]);
      }
    }
  }
}
