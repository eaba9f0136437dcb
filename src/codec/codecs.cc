// The list of codecs.
#include <stdexcept>

#include "codec/codec.h"
#include "codec/int8/int8_codec.h"
#include "codec/tokens/token_codec.h"

namespace pgexact {

bool is_valid(const CodecSpec& spec) {
  if (spec.precision > Precision::float64 || spec.dims < 1 || spec.dims > max_dims) return false;
  switch (spec.kind) {
    case CodecKind::int8:
      return spec.metric <= Metric::inner_product;
    case CodecKind::tokens:
      return spec.metric == Metric::maxsim;
  }
  return false;
}

std::unique_ptr<const Codec> make_codec(const CodecSpec& spec) {
  switch (spec.kind) {
    case CodecKind::int8:
      return make_int8_codec(spec);
    case CodecKind::tokens:
      return make_token_codec(spec);
  }
  throw std::invalid_argument("unknown codec");
}

}  // namespace pgexact
