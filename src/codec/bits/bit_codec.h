// The codec of bit strings, under the Hamming and Jaccard distances. A row's code is the string.
#pragma once

#include "codec/bits/formulas.h"
#include "codec/codec.h"

namespace pgexact {

std::unique_ptr<const Codec> make_bit_codec(const CodecSpec& spec);

}  // namespace pgexact
