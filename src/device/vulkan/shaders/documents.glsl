// What the shaders for documents share. A thread takes one slot.
#include "pass.glsl"

layout(binding = 6) buffer Sums { float document_sums[]; };

// By the bounds for the last round's first token: a slot that is free or in no range has none.
bool starts_document(uint slot) {
  return scratch[bounds_at(0) + slot] != no_key && !is_later_token(row_coefficients(slot));
}
