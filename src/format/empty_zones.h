// The zones of an index that hold no row, as of one look at its metapage. Searches pass over them.
//
// VACUUM marks a zone once all of its slots are free, and the next change to one of its pages
// clears the mark. So a marked zone has no row that was in the index at that look.
#pragma once

#include <vector>

#include "format/pages.h"

namespace pgexact::format {

// Whether the index's writers clear the marks, without which none may be set.
bool can_mark_zones(const MetaBody& body);

// A zone's blocks that are in use.
Range blocks_of_zone(const MetaBody& body, size_t zone);

class EmptyZones {
 public:
  EmptyZones() = default;  // none
  explicit EmptyZones(const MetaBody& body);

  // Runs of slots, in order, that cover all of a segment's rows. Each starts at a multiple of
  // slot_group. All segments together have at most max_ranges.
  std::vector<Range> slots_to_scan(const Meta& meta, size_t segment) const;

 private:
  std::vector<Range> blocks_;  // in order, and apart
};

}  // namespace pgexact::format
