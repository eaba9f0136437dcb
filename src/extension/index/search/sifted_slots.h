// The slots of an index that a sieve leaves out, as the backend finds them.
//
// The filter pages tell it for all slots at once, but only a code page has its slots' TIDs.
#pragma once

#include "extension/index/storage/index_reader.h"

namespace pgexact::index {

class SiftedSlots {
 public:
  // The sieve has steps, and must outlive this. The mask's slots are left out too.
  SiftedSlots(const IndexReader& index, std::span<const Segment> segments, const Sieve& sieve,
              SlotMask mask);

  SlotMask mask() const { return {words_}; }
  // Applies the sieve's list of TIDs to one page's slots.
  void drop_unlisted(const StoredRows& stored);

 private:
  void sift(size_t first_slot, const SlotValues& stored);

  Sieve by_values_;
  std::span<const uint64_t> listed_;
  std::vector<uint32_t> words_;
};

}  // namespace pgexact::index
