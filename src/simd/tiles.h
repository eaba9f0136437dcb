// x86's instructions that multiply and add four bytes at once: VNNI on vectors, and AMX on tiles of
// 16 rows of 64 bytes. Highway 1.0.3 can build no target with either, so they are in assembly.
//
// Only kernels for AVX-512 use them, and only where the tests below say so.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgexact::simd {

inline constexpr size_t tile_lines = 16;
inline constexpr size_t tile_line_bytes = 64;

bool has_vnni();
// Whether the CPU has VNNI, or the instruction of Arm's NEON that does the same for signed bytes.
bool has_byte_dots();
// The first call asks the operating system for the right to use tiles.
bool has_tiles();

// A thread may use all eight tiles while one of these lives.
class Tiles {
 public:
  Tiles();
  ~Tiles();
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

#ifdef __x86_64__
  template <int tile>
  void zero() const {
    asm volatile("tilezero %%tmm%c0" ::"i"(tile));
  }
  template <int tile>
  void load(const void* from, size_t stride) const {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" ::"i"(tile), "r"(from), "r"(stride) : "memory");
  }
  template <int tile>
  void store(void* to, size_t stride) const {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" ::"i"(tile), "r"(to), "r"(stride) : "memory");
  }
  // A line of `queries` is one query's signed bytes. A line of `rows` has four unsigned bytes of
  // each of 16 rows. A line of `sums` is one query's 16 sums.
  template <int sums, int queries, int rows>
  void multiply_add() const {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(sums), "i"(queries), "i"(rows));
  }
#endif
};

}  // namespace pgexact::simd
