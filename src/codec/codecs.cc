// The list of codecs.
#include <stdexcept>

#include "codec/bits/bit_codec.h"
#include "codec/codec.h"
#include "codec/int8/int8_codec.h"
#include "codec/l1/l1_codec.h"
#include "codec/sparse/sparse_codec.h"
#include "codec/tokens/token_codec.h"

namespace pgexact {

Element CodecSpec::element() const {
  if (kind == CodecKind::bits) return Element::bit;
  return kind == CodecKind::sparse ? Element::sparse : Element::float32;
}

RowSize CodecSpec::row_size() const {
  switch (kind) {
    case CodecKind::int8:
    case CodecKind::tokens:
    case CodecKind::l1:
      break;
    case CodecKind::bits:
      return {sizeof(BitCount), Shape{Element::bit, dims}.row_bytes()};
    case CodecKind::sparse:
      return {sizeof(SparseHeader), sizeof(SparseCode)};
  }
  return {sizeof(RowCoefficients), dims};
}

bool is_valid(const CodecSpec& spec) {
  if (spec.precision > Precision::float64 || spec.dims < 1) return false;
  switch (spec.kind) {
    case CodecKind::int8:
    case CodecKind::tokens:
    case CodecKind::l1:
      return spec.metric <= Metric::maxsim && spec.kind == codec_kind_for(spec.metric) &&
             spec.dims <= max_dims;
    case CodecKind::bits:
      return (spec.metric == Metric::hamming || spec.metric == Metric::jaccard) &&
             spec.dims <= max_bits;
    case CodecKind::sparse:
      return spec.metric <= Metric::l1 && spec.dims <= max_sparse_dims;
  }
  return false;
}

std::unique_ptr<const Codec> make_codec(const CodecSpec& spec) {
  switch (spec.kind) {
    case CodecKind::int8:
      return make_int8_codec(spec);
    case CodecKind::tokens:
      return make_token_codec(spec);
    case CodecKind::l1:
      return make_l1_codec(spec);
    case CodecKind::bits:
      return make_bit_codec(spec);
    case CodecKind::sparse:
      return make_sparse_codec(spec);
  }
  throw std::invalid_argument("unknown codec");
}

}  // namespace pgexact
