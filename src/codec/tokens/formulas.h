// How a document's tokens lie in slots, and how their bounds add up to the document's.
//
// Every device compiles this header. docs/internals/bounds.md proves the formula.
#pragma once

#include "codec/int8/formulas.h"

PGEXACT_BEGIN_NAMESPACE

// Whether the slot holds a further token of the document in the slot before it. That is the last
// bit of the extent, and so part of the page format.
PGEXACT_PORTABLE bool is_later_token(RowCoefficients row) { return (as_uint(row.extent) & 1) != 0; }

// Adds the least bound that a document's tokens have for one of a query's `tokens`.
PGEXACT_PORTABLE float add_token_bound(float sum, float least, uint32_t tokens) {
  return sum + (least - fabsf(least) * PGEXACT_CAST(float, tokens + 2) * (1.0F / (1 << 23)));
}

PGEXACT_END_NAMESPACE
