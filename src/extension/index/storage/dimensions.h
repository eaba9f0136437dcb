// An index has the dimensions of its live rows. Once none is left, as after an aborted first insert
// or a DELETE of everything, it takes rows of any other.
#pragma once

#include "extension/index/storage/pages.h"

namespace pgexact::index {

// Raises 22000 if a row that is live, or being inserted, does not have `dims` dimensions.
void check_no_other_dimensions(Relation index, Relation table, const format::Meta& meta,
                               size_t dims);

}  // namespace pgexact::index
