// Turns a page that fails its checks into the error XX002, which names the index. Code that reads
// index pages must run in index_entry() or catch DamagedPage; entry() alone would report XX000.
#pragma once

#include "extension/pg/boundary.h"
#include "extension/pg/tids.h"
#include "format/pages.h"

namespace pgexact::index {

using format::DamagedPage;

[[noreturn]] void throw_damaged(Relation index, const DamagedPage& damage);

// entry(), for work on one index.
template <class Function>
auto index_entry(Relation index, Function&& function) {
  return entry([&] {
    try {
      return function();
    } catch (const DamagedPage& damage) {
      throw_damaged(index, damage);
    }
  });
}

// Throws DamagedPage for a TID that it would be unsafe to fetch.
ItemPointerData heap_tid(const Tid& tid, uint32_t found_in_block);

}  // namespace pgexact::index
