// After add_tokens.comp for all of a query's tokens: makes each document's sum its bound.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "documents.glsl"
#include "record.glsl"

void main() {
  if (work_group >= work_groups) return;
  const uint slot = work_group * group_threads + lane;
  const bool is_kept =
      starts_document(slot) && !is_left_out(range_query(0, range_of(slot)), mask_word(0, slot), slot);
  record(0, slot, is_kept ? make_candidate(document_sums[slot], slot) : no_candidate);
}
