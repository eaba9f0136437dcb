// Where index rows lie in the shared area, on their way to the worker or back.
//
// The places depend only on the index, so a backend can copy from index pages without knowing how
// many rows there will be.
#pragma once

#include "ipc/shared_area.h"

namespace pgexact::ipc {

struct RowArea {
  RowArea(Cursor area, RowSize size, size_t filter_columns)
      : columns(filter_columns + 1),
        slots(area.take<uint32_t>((input_bytes - 1024) / row_bytes(size))),
        values(area.take<uint64_t>(slots.size() * columns)),
        rows{size, area.take<std::byte>(slots.size() * size.header).data(),
             area.take<std::byte>(slots.size() * size.code).data()} {}

  size_t row_bytes(RowSize size) const {
    return sizeof(uint32_t) + columns * sizeof(uint64_t) + size.total();
  }
  std::span<uint64_t> values_of(Range some) const {
    return values.subspan(some.first * columns, some.count * columns);
  }

  size_t columns;
  std::span<uint32_t> slots;
  std::span<uint64_t> values;  // for each row: those of its filter columns, then that of its TID
  RowSpace rows;
};

}  // namespace pgexact::ipc
