#include "codec/bits/count_kernel.h"

#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/bits/count_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Counts by byte, of up to 8 each, can be added this often.
constexpr size_t byte_sums = 31;

HWY_INLINE int32_t common_bits(const uint8_t* a, const uint8_t* b, size_t bytes) {
  int32_t total = 0;
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::CappedTag<uint8_t, 64> d;
  const hn::Repartition<uint64_t, decltype(d)> d64;
  constexpr size_t lanes = hn::MaxLanes(d);
  while (bytes >= 2 * lanes && i + lanes <= bytes) {
    auto counts = hn::Zero(d);
    for (const size_t end = std::min(bytes, i + byte_sums * lanes); i + lanes <= end; i += lanes)
      counts =
          hn::Add(counts, hn::PopulationCount(hn::And(hn::LoadU(d, a + i), hn::LoadU(d, b + i))));
    total += static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(d64, hn::SumsOf8(counts))));
  }
#endif
  for (; i < bytes; i += sizeof(uint64_t)) {
    uint64_t x = 0;
    uint64_t y = 0;
    std::memcpy(&x, a + i, sizeof x);
    std::memcpy(&y, b + i, sizeof y);
    total += std::popcount(x & y);
  }
  return total;
}

BitCount count_string(std::span<const std::byte> string) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(string.data());
  return common_bits(bytes, bytes, string.size());
}

// With a `known_bytes` that is not 0, the loops over a string are unrolled.
template <size_t known_bytes>
HWY_NOINLINE void bound_strings_of(std::span<const std::byte> query, const EncodedRows& rows,
                                   const void* upcoming, float* out) {
  const size_t bytes = known_bytes != 0 ? known_bytes : rows.size.code;
  const BitQuery head = *reinterpret_cast<const BitQuery*>(query.data());
  const auto* bits = reinterpret_cast<const uint8_t*>(&query[sizeof head]);
  const auto* codes = reinterpret_cast<const uint8_t*>(rows.codes);
  const auto* counts = reinterpret_cast<const BitCount*>(rows.headers);
  const size_t count = rows.count;
  for (size_t row = 0; row < count; ++row) {
    for (size_t at = 0; at < bytes; at += 64)
      __builtin_prefetch(static_cast<const char*>(upcoming) + row * bytes + at);
    out[row] = bit_bound(head, counts[row], common_bits(bits, codes + row * bytes, bytes));
  }
}

void bound_strings(std::span<const std::byte> query, const EncodedRows& rows, const void* upcoming,
                   float* out) {
  switch (rows.size.code) {
    case 8:
      return bound_strings_of<8>(query, rows, upcoming, out);
    case 32:
      return bound_strings_of<32>(query, rows, upcoming, out);
    case 128:
      return bound_strings_of<128>(query, rows, upcoming, out);
    case 256:
      return bound_strings_of<256>(query, rows, upcoming, out);
    default:
      return bound_strings_of<0>(query, rows, upcoming, out);
  }
}

using Words = hn::CappedTag<uint64_t, 8>;
constexpr size_t word_lanes = hn::MaxLanes(Words());
constexpr size_t panel_vectors = bit_panel_rows / word_lanes;

// Adds the differing bits of at most byte_sums words.
HWY_INLINE void add_differing(std::span<const uint64_t> query, const uint64_t* panel,
                              Held<hn::Vec<Words>> (&totals)[panel_vectors]) {
  const Words d;
  for (size_t i = 0; i < panel_vectors; ++i) {
    const auto differing = [&](size_t word) HWY_ATTR {
      return hn::Xor(hn::Set(d, query[word]),
                     hn::LoadU(d, panel + word * bit_panel_rows + i * word_lanes));
    };
#if HWY_TARGET == HWY_SCALAR
    for (size_t word = 0; word < query.size(); ++word)
      totals[i] = hn::Add(totals[i], hn::PopulationCount(differing(word)));
#else
    const hn::Repartition<uint8_t, Words> d8;
    auto counts = hn::PopulationCount(hn::BitCast(d8, differing(0)));
    for (size_t word = 1; word < query.size(); ++word)
      counts = hn::Add(counts, hn::PopulationCount(hn::BitCast(d8, differing(word))));
    totals[i] = hn::Add(totals[i], hn::SumsOf8(counts));
#endif
  }
}

template <size_t known_words>
HWY_NOINLINE size_t list_near_of(std::span<const uint64_t> query, const uint64_t* panels,
                                 Range which, uint32_t most_differing, NearRow* out) {
  const Words d;
  const hn::RebindToSigned<Words> ds;
  const size_t words = known_words != 0 ? known_words : query.size();
  const auto limit = hn::Set(ds, int64_t{most_differing} + 1);
  size_t count = 0;
  for (size_t panel = which.first; panel < which.end(); ++panel) {
    Held<hn::Vec<Words>> totals[panel_vectors];
    for (auto& total : totals) total = hn::Zero(d);
    for (size_t word = 0; word < words; word += byte_sums) {
      add_differing(query.subspan(word, std::min(byte_sums, words - word)),
                    panels + (panel * words + word) * bit_panel_rows, totals);
    }
    auto is_near = hn::Lt(hn::BitCast(ds, totals[0]), limit);
    for (const auto& total : totals)
      is_near = hn::Or(is_near, hn::Lt(hn::BitCast(ds, total), limit));
    if (hn::AllFalse(ds, is_near)) [[likely]]
      continue;
    uint64_t found[bit_panel_rows];
    for (size_t i = 0; i < panel_vectors; ++i) hn::StoreU(totals[i], d, found + i * word_lanes);
    for (size_t i = 0; i < bit_panel_rows; ++i) {
      out[count] = {static_cast<uint32_t>(panel * bit_panel_rows + i),
                    static_cast<uint32_t>(found[i])};
      count += found[i] <= most_differing ? 1 : 0;
    }
  }
  return count;
}

size_t list_near(std::span<const uint64_t> query, const uint64_t* panels, Range which,
                 uint32_t most_differing, NearRow* out) {
  return query.size() == 1 ? list_near_of<1>(query, panels, which, most_differing, out)
                           : list_near_of<0>(query, panels, which, most_differing, out);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(count_string);
HWY_EXPORT(bound_strings);
HWY_EXPORT(list_near);

BitCount count_bits(std::span<const std::byte> string) {
  return HWY_DYNAMIC_DISPATCH(count_string)(string);
}

void bit_bounds(std::span<const std::byte> query, const EncodedRows& rows, const void* upcoming,
                float* out) {
  HWY_DYNAMIC_DISPATCH(bound_strings)(query, rows, upcoming, out);
}

size_t near_rows(std::span<const uint64_t> query, const uint64_t* panels, Range which,
                 uint32_t most_differing, NearRow* out) {
  return HWY_DYNAMIC_DISPATCH(list_near)(query, panels, which, most_differing, out);
}

}  // namespace pgexact::simd
#endif
