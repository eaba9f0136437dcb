// A decoder for pglz, PostgreSQL's default compression, that copies in whole words.
// Sparse or low-precision vectors compress well, and decoding is then most of reading them.
#pragma once

#include <cstddef>
#include <span>

namespace pgexact {

// The output buffer must have this many writable bytes after its end.
inline constexpr size_t pglz_slack = 16;

// False unless `in` is well formed and fills `out` exactly.
bool decode_pglz(std::span<const unsigned char> in, std::span<unsigned char> out);

}  // namespace pgexact
