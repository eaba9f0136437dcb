#include "format/empty_zones.h"

#include "format/changes.h"

namespace pgexact::format {
namespace {

// A gap inside a segment gives a search one more range, and one more encoding of its query. So only
// gaps of at least the index's slots divided by this are passed over.
constexpr size_t most_gaps = 32;

}  // namespace

bool can_mark_zones(const MetaBody& body) {
  return body.meta.version >= 5 && zones_are_current(body);
}

Range blocks_of_zone(const MetaBody& body, size_t zone) {
  return Range{zone << body.zone_bits, size_t{1} << body.zone_bits}.within({0, body.meta.blocks});
}

EmptyZones::EmptyZones(const MetaBody& body) {
  if (body.empty_zones.bytes == ZoneSet{}.bytes || !can_mark_zones(body)) return;
  for (size_t zone = 0; zone < zone_count; ++zone) {
    if (!body.empty_zones.has(zone)) continue;
    const Range blocks = blocks_of_zone(body, zone);
    if (blocks_.empty() || blocks_.back().end() < blocks.first)
      blocks_.push_back({blocks.first, 0});
    blocks_.back().count += blocks.count;
  }
}

std::vector<Range> EmptyZones::slots_to_scan(const Meta& meta, size_t segment) const {
  const size_t end = meta.end_slot(segment);
  const bool may_split = meta.segment_count + most_gaps <= max_ranges;
  std::vector<Range> runs;
  size_t first = meta.segments[segment].first_slot;
  for (const Range blocks : blocks_) {
    const Range gap = slots_in(meta, segment, blocks);
    const size_t resume = gap.end() == end ? end : gap.end() / slot_group * slot_group;
    if (resume <= gap.first) continue;
    if (gap.first > first) {
      if (resume < end && !(may_split && gap.count * most_gaps >= meta.slots())) continue;
      runs.push_back({first, gap.first - first});
    }
    first = resume;
  }
  if (first < end) runs.push_back({first, end - first});
  return runs;
}

}  // namespace pgexact::format
