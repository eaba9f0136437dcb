// Reads heap TIDs out of an index's pages.
#pragma once

#include <optional>

#include "extension/index/storage/pages.h"
#include "extension/pg/buffer_guesses.h"

namespace pgexact::index {

// Numbers order as TIDs do.
inline uint64_t number_of(const ItemPointerData& tid) {
  return uint64_t{tid.ip_blkid.bi_hi} << 32 | uint64_t{tid.ip_blkid.bi_lo} << 16 | tid.ip_posid;
}

// The page says which row a slot holds now. If VACUUM has freed it since the scan began, it is
// empty or holds a row that is too new to be visible.
class SlotTids {
 public:
  SlotTids(Relation index, const format::Meta& meta)
      : index_(index), meta_(meta), guesses_(index) {}

  void prefetch(size_t slot) const;
  std::optional<ItemPointerData> at(size_t slot) const;

 private:
  Relation index_;
  const format::Meta& meta_;
  BufferGuesses guesses_;
};

// The rows that have no codes for one reason.
class ListedTids {
 public:
  ListedTids(Relation index, const format::Meta& meta, format::Uncoded reason);

  std::optional<ItemPointerData> next();

 private:
  Relation index_;
  format::Uncoded reason_;
  uint32_t block_;
  std::vector<ItemPointerData> from_page_;  // the next one last
};

}  // namespace pgexact::index
