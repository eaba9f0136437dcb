#include "extension/pg/pglz.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace pgexact {
namespace {

// Copies from `offset` bytes back, where the source may run into what is being written.
void copy_match(unsigned char* to, size_t offset, size_t length) {
  const unsigned char* const end = to + length;
  const unsigned char* from = to - offset;
  while (to < end) {
    unsigned char word[pglz_slack];
    std::memcpy(word, from, sizeof word);
    std::memcpy(to, word, sizeof word);
    // A short period is written again and again, and doubles each time.
    const auto gap = static_cast<size_t>(to - from);
    to += std::min(gap, sizeof word);
    if (gap >= sizeof word) from += sizeof word;
  }
}

}  // namespace

// A control byte describes the next eight items, lowest bit first: 0 for a literal byte, and 1 for
// a match of 4 bits of length, 12 bits of offset and, for the longest length, one more byte.
bool decode_pglz(std::span<const unsigned char> in, std::span<unsigned char> out) {
  size_t read = 0;
  size_t written = 0;
  while (read < in.size() && written < out.size()) {
    for (unsigned control = in [read++] | 0x100U;;) {
      const auto zeros = static_cast<size_t>(std::countr_zero(control));
      const size_t literals = std::min({zeros, in.size() - read, out.size() - written});
      if (in.size() - read >= 8) {
        std::memcpy(out.data() + written, in.data() + read, 8);
      } else {
        std::memcpy(out.data() + written, in.data() + read, literals);
      }
      read += literals;
      written += literals;
      control >>= zeros + 1;
      if (control == 0 || read == in.size()) break;

      if (in.size() - read < 2) return false;
      size_t length = (in[read] & 0x0fU) + 3;
      const size_t offset = (in[read] & 0xf0U) << 4 | in[read + 1];
      read += 2;
      if (length == 18) {
        if (read == in.size()) return false;
        length += in[read++];
      }
      if (offset == 0 || offset > written || length > out.size() - written) return false;
      copy_match(out.data() + written, offset, length);
      written += length;
    }
  }
  return read == in.size() && written == out.size();
}

}  // namespace pgexact
