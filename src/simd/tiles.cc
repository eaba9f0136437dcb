#include "simd/tiles.h"

#ifdef __x86_64__
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace pgexact::simd {

bool has_vnni() { return __builtin_cpu_supports("avx512vnni"); }
bool has_byte_dots() { return has_vnni(); }

bool has_tiles() {
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  static const bool granted =
      has_vnni() && syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return granted;
}

Tiles::Tiles() {
  struct alignas(64) Configuration {
    std::array<uint8_t, 16> head{1};  // the palette
    std::array<uint16_t, 16> line_bytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> lines{16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration whole_tiles;
  asm volatile("ldtilecfg %0" ::"m"(whole_tiles));
}

Tiles::~Tiles() { asm volatile("tilerelease"); }

}  // namespace pgexact::simd
#else
#include <sys/auxv.h>

namespace pgexact::simd {

bool has_vnni() { return false; }
bool has_tiles() { return false; }

bool has_byte_dots() {
#ifdef __aarch64__
  static const bool has_sdot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return has_sdot;
#else
  return false;
#endif
}

}  // namespace pgexact::simd
#endif
