// Converts between PostgreSQL's TIDs, the index's, and numbers. Nothing is checked: a TID read from
// an index page goes through heap_tid() in index/storage/damage.h instead.
#pragma once

#include "extension/pg/base.h"
#include "search/sieve.h"

namespace pgexact {

inline Tid stored_tid(const ItemPointerData& tid) {
  return {tid.ip_blkid.bi_hi, tid.ip_blkid.bi_lo, tid.ip_posid};
}

inline ItemPointerData item_pointer(const Tid& tid) {
  return {{tid.block_high, tid.block_low}, tid.position};
}

// The numbers order as the TIDs do.
inline uint64_t number_of(const ItemPointerData& tid) { return value_of(stored_tid(tid)); }

}  // namespace pgexact
