// Where index rows lie in the shared area, on their way to the worker or back.
//
// The places depend only on the codec, so a backend can copy from index pages without knowing how
// many rows there will be.
#pragma once

#include "ipc/shared_area.h"

namespace pgexact::ipc {

struct RowArea {
  RowArea(Cursor area, RowSize size)
      : slots(area.take<uint32_t>(capacity(size))),
        tids(area.take<Tid>(slots.size())),
        rows{size, area.take<std::byte>(slots.size() * size.header).data(),
             area.take<std::byte>(slots.size() * size.code).data()} {}

  static size_t bytes_per_row(RowSize size) {
    return sizeof(uint32_t) + sizeof(Tid) + size.total();
  }
  static size_t capacity(RowSize size) { return (input_bytes - 1024) / bytes_per_row(size); }

  std::span<uint32_t> slots;
  std::span<Tid> tids;
  RowSpace rows;
};

}  // namespace pgexact::ipc
