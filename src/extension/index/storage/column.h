// What an index's definition says about its column. It comes from the catalogs and never from the
// index's pages, so it is available before a build. An unsuitable definition throws SqlError.
#pragma once

#include "codec/codec.h"
#include "extension/types/values.h"

namespace pgexact::index {

// An operator's strategy number is its Metric plus one.
inline constexpr uint16 strategy_count = 3;

// The codec for its rows, with no dimensions yet. Raises 42804 if the column does not hold vectors.
CodecSpec codec_for(Relation index);

Format format_of(Relation index);

}  // namespace pgexact::index
