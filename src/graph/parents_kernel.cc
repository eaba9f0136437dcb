#include "graph/parents_kernel.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "graph/parents_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void link_levels(std::span<const Edge> edges, bool either_way, const uint32_t* levels,
                 uint32_t* parents) {
  constexpr size_t chunk = 512;
  const hn::CappedTag<uint32_t, 16> d;
  const hn::RebindToSigned<decltype(d)> indexes;
  std::array<uint32_t, 2 * chunk> found;  // the level of each end
  std::array<Edge, 2 * chunk> linking;
  while (!edges.empty()) {
    const std::span<const Edge> some = edges.last(std::min(chunk, edges.size()));
    edges = edges.first(edges.size() - some.size());
    const auto* ends = reinterpret_cast<const int32_t*>(some.data());
    size_t i = 0;
    for (; i + hn::MaxLanes(d) <= 2 * some.size(); i += hn::MaxLanes(d))
      hn::StoreU(hn::GatherIndex(d, levels, hn::LoadU(indexes, ends + i)), d, &found[i]);
    for (; i < 2 * some.size(); ++i) found[i] = levels[ends[i]];
    size_t count = 0;
    for (i = some.size(); i-- > 0;) {
      const int64_t rise = int64_t{found[2 * i + 1]} - found[2 * i];
      linking[count] = some[i];
      count += rise == 1 ? 1 : 0;
      if (!either_way) continue;
      linking[count] = {some[i].target, some[i].source};
      count += rise == -1 ? 1 : 0;
    }
    for (const Edge edge : std::span(linking).first(count)) parents[edge.target] = edge.source;
  }
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(link_levels);

void set_parents(std::span<const Edge> edges, bool either_way, const uint32_t* levels,
                 uint32_t* parents) {
  HWY_DYNAMIC_DISPATCH(link_levels)(edges, either_way, levels, parents);
}

}  // namespace pgexact::simd
#endif
