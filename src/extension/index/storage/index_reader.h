// Reads a run of a segment's units in order, with read-ahead.
#pragma once

#include <functional>

#include "extension/index/storage/pages.h"

namespace pgexact::index {

struct Unit {
  uint32_t block;
  uint64_t change;
  size_t first_slot;
  size_t rows;
  const RowCoefficients* coefficients;
  const format::Tid* tids;
  const int8_t* codes;
  const void* upcoming;  // the next unit's codes, to prefetch
};

// The visitor may run under the page's lock, so it must not wait or touch another page.
// An index too large to stay cached is read through a small ring of buffers.
void read_units(Relation index, const format::Meta& meta, size_t segment, Range units,
                const std::function<void(const Unit&)>& visit);

}  // namespace pgexact::index
