// Decides whether an index may change its dimensions. All its live rows have the same ones; once
// none is left, as after an aborted first insert or a DELETE of everything, it takes any others.
// The check reads the table, so the caller must hold no page lock.
#pragma once

#include "extension/index/storage/pages.h"

namespace pgexact::index {

// Raises 22000 if a row that is live, or being inserted, does not have the dimensions of `shape`.
void check_no_other_dimensions(Relation index, Relation table, const format::Meta& meta,
                               Shape shape);

}  // namespace pgexact::index
