// Bounds a query's distance from int8 rows on both sides. docs/internals/bounds.md has the proof.
#pragma once

#include "codec/codec.h"

namespace pgexact {

std::unique_ptr<Enclosure> begin_int8_enclosure(const CodecSpec& spec,
                                                std::span<const std::byte> query);

}  // namespace pgexact
