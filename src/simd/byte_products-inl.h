// x86's multiplication of unsigned bytes by signed ones, which Highway 1.0.3 has no name for, on
// every target with vectors; and Arm's dot product of bytes. Include it after hwy/highway.h, in a
// file that is compiled per target.
#if defined(PGEXACT_BYTE_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PGEXACT_BYTE_PRODUCTS_INL_H
#undef PGEXACT_BYTE_PRODUCTS_INL_H
#else
#define PGEXACT_BYTE_PRODUCTS_INL_H
#endif

#include <hwy/highway.h>

// Whether the target that is being compiled has the registers for simd/tiles.h.
#define PGEXACT_MAY_HAVE_VNNI (HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3)
// Whether it is NEON, of which later versions of Highway have several.
#ifdef HWY_ALL_NEON
#define PGEXACT_MAY_HAVE_SDOT (HWY_ARCH_ARM_A64 && (HWY_TARGET & HWY_ALL_NEON) != 0)
#else
#define PGEXACT_MAY_HAVE_SDOT (HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON)
#endif
#define PGEXACT_MAY_HAVE_BYTE_DOTS (PGEXACT_MAY_HAVE_VNNI || PGEXACT_MAY_HAVE_SDOT)

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {

// In each 16-bit lane of a whole vector, the sum of its two bytes' products, which must fit.
template <class Vector>
HWY_INLINE Vector byte_products(Vector unsigned_bytes, Vector signed_bytes) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return {_mm512_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw)};
#else
  namespace hn = hwy::HWY_NAMESPACE;
  const Vector mask = hn::Set(hn::DFromV<Vector>(), 255);
  return hn::Add(
      hn::Mul(hn::And(unsigned_bytes, mask), hn::ShiftRight<8>(hn::ShiftLeft<8>(signed_bytes))),
      hn::Mul(hn::And(hn::ShiftRight<8>(unsigned_bytes), mask), hn::ShiftRight<8>(signed_bytes)));
#endif
}

#if PGEXACT_MAY_HAVE_SDOT
// Adds the products of each lane's four signed bytes. Call it only if has_byte_dots().
// Highway 1.0.3 can build no target with SDOT, and the assembler refuses its name in any other. So
// it is encoded by hand, with a symbol for each register's number.
template <class Sums, class Bytes>
HWY_INLINE Sums add_byte_dots(Sums sums, Bytes a, Bytes b) {
  asm(".irp "
      "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
      ".equ .Lnumber_v\\n, \\n\n"
      ".endr\n"
      ".inst 0x4e809400 | .Lnumber_%0 | (.Lnumber_%1 << 5) | (.Lnumber_%2 << 16)"
      : "+w"(sums.raw)
      : "w"(a.raw), "w"(b.raw));
  return sums;
}
#endif

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
