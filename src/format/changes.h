// The metapage's record of which code pages changed when, from which a resident index catches up.
#pragma once

#include <vector>

#include "format/pages.h"

namespace pgexact::format {

// False for an index of version 1 whose latest writer kept no zones.
bool zones_are_current(const MetaBody& body);

// Counts a change to a code page, in that page and in the metapage. Its zone is then not empty.
void count_change(MetaBody& body, const Page& code_page);
// The same in the metapage alone. The page must then get that count, or a later one.
void count_change(MetaBody& body, uint32_t block);

// The two places that the next change to a block writes besides the count: its number goes in the
// first, and the new count in the second. Null if more of the metapage would change.
struct ChangePlaces {
  const uint32_t* ring;
  const uint64_t* zone;
};
ChangePlaces places_of_next_change(const MetaBody& body, uint32_t block);

// Runs of blocks, in order and apart, that hold every code page that changed after that count,
// which is one from the same build. Throws DamagedPage.
std::vector<Range> blocks_changed(const MetaBody& body, uint64_t since);

}  // namespace pgexact::format
