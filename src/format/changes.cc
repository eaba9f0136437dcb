#include "format/changes.h"

#include <algorithm>

namespace pgexact::format {
namespace {

void widen_zones(MetaBody& body) {
  for (size_t i = 0; i < zone_count; ++i) {
    const bool is_pair = i < zone_count / 2;
    body.zones[i] = is_pair ? std::max(body.zones[2 * i], body.zones[2 * i + 1]) : 0;
    body.empty_zones.set(i,
                         is_pair && body.empty_zones.has(2 * i) && body.empty_zones.has(2 * i + 1));
  }
  ++body.zone_bits;
}

}  // namespace

// A writer that keeps the zones leaves the latest change in that change's zone.
bool zones_are_current(const MetaBody& body) {
  if (body.zone_bits >= 32) return false;
  const size_t zone = body.ring[body.meta.change % ring_size] >> body.zone_bits;
  return zone < zone_count && body.zones[zone] == body.meta.change;
}

void count_change(MetaBody& body, const Page& code_page) {
  count_change(body, code_page.block());
  code_page.tag().change = body.meta.change;
}

void count_change(MetaBody& body, uint32_t block) {
  if (!zones_are_current(body)) {
    body.zones.fill(body.meta.change);
    body.zone_bits = 0;
    body.empty_zones = {};
    while (body.meta.blocks >> body.zone_bits >= zone_count) ++body.zone_bits;
  }
  while (block >> body.zone_bits >= zone_count) widen_zones(body);
  const uint64_t change = ++body.meta.change;
  body.ring[change % ring_size] = block;
  body.zones[block >> body.zone_bits] = change;
  body.empty_zones.set(block >> body.zone_bits, false);
}

ChangePlaces places_of_next_change(const MetaBody& body, uint32_t block) {
  if (!zones_are_current(body)) return {};
  const size_t zone = block >> body.zone_bits;
  if (zone >= zone_count || body.empty_zones.has(zone)) return {};
  return {&body.ring[(body.meta.change + 1) % ring_size], &body.zones[zone]};
}

std::vector<Range> blocks_changed(const MetaBody& body, uint64_t since) {
  std::vector<size_t> firsts;
  size_t length = 1;
  if (since > 0 && body.meta.change - since <= ring_size) {
    for (uint64_t change = since + 1; change <= body.meta.change; ++change) {
      const uint32_t block = body.ring[change % ring_size];
      if (CodePageId page{}; !find_code_page(body.meta, block, page))
        throw DamagedPage(meta_block, "Its ring names no code page.");
      firsts.push_back(block);
    }
    std::ranges::sort(firsts);
  } else if (since > 0 && since < body.meta.change && zones_are_current(body)) {
    length <<= body.zone_bits;
    for (size_t i = 0; i < zone_count; ++i) {
      if (body.zones[i] > since) firsts.push_back(i * length);
    }
  } else {
    return {{0, body.meta.blocks}};
  }
  std::vector<Range> runs;
  for (const size_t first : firsts) {
    if (runs.empty() || first > runs.back().end()) runs.push_back({first, 0});
    runs.back().count = first + length - runs.back().first;
  }
  return runs;
}

}  // namespace pgexact::format
