// The codec of dense vectors under L1. Its rows are those of the int8 codec under L2. A query stays
// in float32, since no product of codes gives a sum of absolute differences.
#pragma once

#include "codec/codec.h"
#include "codec/l1/formulas.h"

namespace pgexact {

std::unique_ptr<const Codec> make_l1_codec(const CodecSpec& spec);

}  // namespace pgexact
