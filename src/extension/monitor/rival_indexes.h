// Finds the approximate indexes whose searches an exact index takes. The planner gives a search to
// an exact index wherever one can serve it, so they only slow writes down.
//
// It reads the catalogs alone, and locks neither the table nor its indexes.
#pragma once

#include <vector>

#include "extension/pg/base.h"

namespace pgexact {

// For a partition's index, each is the partitioned index that a user can drop.
struct RivalIndex {
  Oid approximate;
  Oid exact;
};

// The valid indexes of other methods that order the same column or expression by the same operator,
// and that have no row which the exact index lacks.
std::vector<RivalIndex> rivals_of(Oid exact_index);

}  // namespace pgexact
