// Turns int8 rows and their queries into the short codes that GPUs read, which lie in the order of
// their slots. See codec/short/layout.h.
//
// It does not change once it is made, so any number of threads may share it.
#pragma once

#include "codec/short/section_coder.h"

namespace pgexact {

std::vector<Section> sections_of(const ShortLayout& layout);

class ShortCoder {
 public:
  // There must be an axis for each coded dimension.
  ShortCoder(const Axes& axes, const ShortLayout& layout)
      : layout_(layout), sections_(axes, sections_of(layout)) {}

  const ShortLayout& layout() const { return layout_; }

  // The rows are a whole number of blocks, and may be free or damaged.
  void encode(const EncodedRows& rows, std::byte* out, ShortBlock* blocks) const;
  ShortQuery encode_query(std::span<const int16_t> codes) const;
  // For a device that codes queries itself.
  const simd::RightFactor& rotation() const { return sections_.rotation(); }
  QueryCoding query_coding() const;

 private:
  using Errors = std::array<float, ShortLayout::sections + 1>;

  Errors encode_row(const float* rotated, double length, std::byte* out) const;

  ShortLayout layout_;
  SectionCoder sections_;
};

}  // namespace pgexact
