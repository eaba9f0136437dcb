// What an index's definition says about its column.
#pragma once

#include "extension/index/storage/pages.h"
#include "extension/types/values.h"

namespace pgexact::index {

// An operator's strategy number is its Metric plus one.
inline constexpr uint16 strategy_count = 3;

// The metapage of an empty index. Raises 42804 if the column does not hold vectors.
format::Meta initial_meta(Relation index);

Format format_of(Relation index);

}  // namespace pgexact::index
