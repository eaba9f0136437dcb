// Where the rows of an UploadRows request lie in the input area. The places are fixed, so that a
// backend can copy from index pages without knowing how many rows there will be.
#pragma once

#include "ipc/shared_area.h"

namespace pgexact::ipc {

struct UploadArea {
  UploadArea(Cursor input, size_t dims)
      : slots(input.take<uint32_t>(
            (input_bytes - 1024) /
            (sizeof(uint32_t) + sizeof(RowCoefficients) + sizeof(format::Tid) + dims))),
        coefficients(input.take<RowCoefficients>(slots.size())),
        tids(input.take<format::Tid>(slots.size())),
        codes(input.take<int8_t>(slots.size() * dims)) {}

  std::span<uint32_t> slots;
  std::span<RowCoefficients> coefficients;
  std::span<format::Tid> tids;
  std::span<int8_t> codes;
};

}  // namespace pgexact::ipc
