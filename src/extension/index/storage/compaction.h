// Shrinks an index that VACUUM has left with many free slots: it moves rows and list pages from the
// end to free places before them, and cuts the file.
//
// A scan relies on rows staying where they are, so this works only while it has the index to
// itself. It never queues for that lock, and soon yields it to whoever waits. It may throw
// DamagedPage.
#pragma once

#include "extension/index/storage/damage.h"

namespace pgexact::index {

// The caller keeps other VACUUMs off the table, and is not in parallel mode.
void compact(Relation index);

}  // namespace pgexact::index
