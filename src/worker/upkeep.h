// The work on resident indexes that no backend asks for. The server's background threads repeat it.
#pragma once

#include "worker/resident_indexes.h"

namespace pgexact {

// Evicts the indexes whose files were removed or cut, and spilled ones whose disk is nearly full or
// that would now fit in memory. Lets the others try again for short codes that lacked memory. Any
// thread may call it.
void sweep(ResidentIndexes& indexes);

// Takes one step towards complete short codes, for the most recently used index that has a step to
// take. False if none has. One thread at a time may call it.
bool improve(ResidentIndexes& indexes);

}  // namespace pgexact
