// After int8_bounds.comp for some of a query's tokens: adds their least bounds to each document's sum.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "documents.glsl"

// This also keeps the longest document under the 65,535 loop turns that lavapipe allows a thread.
const uint loads_in_flight = 8;

void main() {
  const uint first = work_group * group_threads + lane;
  if (work_group >= work_groups || !starts_document(first)) return;
  uint end = first + 1;
  while (end < pass.groups * group_threads && is_later_token(row_coefficients(end))) ++end;
  float sum = pass.tokens_done == 0 ? 0 : document_sums[first];
  for (uint token = 0; token < pass.queries; ++token) {
    uint least = no_key;
    for (uint slot = first; slot < end; slot += loads_in_flight) {
      [[unroll]] for (uint i = 0; i < loads_in_flight; ++i) {
        least = min(least, scratch[bounds_at(token) + min(slot + i, end - 1)]);
      }
    }
    sum = add_token_bound(sum, bound_for(least), pass.tokens);
  }
  document_sums[first] = sum;
}
