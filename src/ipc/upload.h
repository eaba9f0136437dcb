// Where the rows of an UploadRows request lie in the input area. The places are fixed, so that a
// backend can copy from index pages without knowing how many rows there will be.
#pragma once

#include "ipc/segment.h"

namespace pgexact::ipc {

struct UploadArea {
  UploadArea(Cursor input, size_t dims)
      : slots(input.take<uint32_t>((input_bytes - 1024) / (sizeof(uint32_t) + sizeof(RowTerms) +
                                                           sizeof(format::Tid) + dims))),
        terms(input.take<RowTerms>(slots.size())),
        tids(input.take<format::Tid>(slots.size())),
        codes(input.take<int8_t>(slots.size() * dims)) {}

  std::span<uint32_t> slots;
  std::span<RowTerms> terms;
  std::span<format::Tid> tids;
  std::span<int8_t> codes;
};

}  // namespace pgexact::ipc
