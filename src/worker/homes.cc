#include "worker/homes.h"

#include <numeric>

#include "device/short/short_coded_part.h"

namespace pgexact {
namespace {

size_t slots_fitting(size_t bytes, size_t slot_bytes) {
  return bytes / slot_bytes / slot_group * slot_group;
}

size_t left_after(size_t bytes, size_t taken) { return bytes - std::min(bytes, taken); }

// Shares that are as even as these limits allow. Their sum is less than `count` only if theirs is.
std::vector<size_t> even_shares(size_t count, std::vector<size_t> limits) {
  std::vector<size_t> order(limits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return limits[i]; });
  for (size_t done = 0; done < order.size(); ++done) {
    size_t& share = limits[order[done]];
    share = std::min(share, round_up(divide_up(count, order.size() - done), slot_group));
    count -= share;
  }
  return limits;
}

// The memory to set aside on a GPU that should hold the short codes of so many slots, each of which
// takes `slot_bytes` there besides. Smaller codes let more rows survive, but that costs far less
// than leaving rows to the host's threads.
ShortCodeNeeds reserve_on(const Room& room, ShortCodeNeeds needs, size_t slots, size_t slot_bytes) {
  if (needs.fit_bytes >= room.bytes / 2) return {};
  const size_t usable = left_after(room.bytes, room.limit / 16);
  const size_t most = std::min(needs.slot_bytes, left_after(usable / slots, slot_bytes));
  const bool is_tight = slots * (slot_bytes + needs.slot_bytes) + needs.fit_bytes > usable;
  // The fit is over before the codes are made, so it can use their memory.
  if (is_tight && most >= needs.slot_bytes * 2 / 3 && slots * most >= needs.fit_bytes)
    return {most, 0};
  return needs;
}

}  // namespace

size_t slots_in(std::span<const Home> homes) {
  size_t slots = 0;
  for (const Home& home : homes) slots += home.slots;
  return slots;
}

size_t file_bytes_of(std::span<const Home> homes) {
  size_t bytes = 0;
  for (const Home& home : homes) bytes += home.slots * home.file_slot_bytes;
  return bytes;
}

std::vector<Home> homes_on_devices(const SlotsToPlace& slots, std::span<const Room> devices) {
  std::vector<Home> homes;
  for (size_t i = 0; i < devices.size(); ++i) {
    const size_t each = devices[i].part.slot_bytes + slots.value_bytes;
    const size_t most = devices[i].part.most_slots;
    if (most == 0) continue;
    homes.push_back(
        {i, std::min(slots_fitting(devices[i].bytes, each), slots.may_split ? SIZE_MAX : most),
         each});
  }
  std::ranges::sort(homes, [](const Home& a, const Home& b) {
    return std::tie(b.slots, a.device) < std::tie(a.slots, b.device);
  });
  std::vector<size_t> limits;
  size_t room = 0;
  for (const Home& home : homes) {
    const size_t share_bytes = slots.count * home.slot_bytes / (limits.size() + 1);
    const bool helps = room < slots.count || share_bytes >= devices[home.device].least_share;
    if (home.slots == 0 || (!limits.empty() && !(slots.may_split && helps))) break;
    room += limits.emplace_back(home.slots);
  }
  if (room < slots.count) return {};
  homes.resize(limits.size());
  limits = even_shares(slots.count, limits);
  for (size_t i = 0; i < homes.size(); ++i) homes[i].slots = limits[i];
  std::erase_if(homes, [](const Home& home) { return home.slots == 0; });
  return homes;
}

std::vector<Home> homes_with_host(const SlotsToPlace& slots, std::span<const Room> devices,
                                  const Room& host) {
  std::vector<Home> whole;  // for each device, with no slots yet: a home that has its int8 codes
  std::vector<size_t> rooms;
  std::vector<size_t> limits;
  for (size_t i = 0; i < devices.size() && slots.may_split; ++i) {
    const Room& room = devices[i];
    if (room.part.most_slots == 0) continue;
    const size_t slot_bytes = room.part.slot_bytes + slots.value_bytes;
    const auto [reserved, for_fit] =
        reserve_on(room, short_code_needs(room.part.short_codes, slots.size, slots.count),
                   round_up(divide_up(slots.count, devices.size()), slot_group),
                   slot_bytes - room.part.host_slot_bytes);
    const Home& home = whole.emplace_back(Home{i, 0, slot_bytes, 0, reserved});
    const size_t movable = reserved > 0 ? room.part.host_slot_bytes : 0;
    // A sixteenth is left to jobs and other indexes, and fitting short codes needs memory too.
    rooms.push_back(left_after(room.bytes, room.limit / 16 + for_fit));
    limits.push_back(slots_fitting(rooms.back(), home.slot_bytes - movable + reserved));
  }
  const std::vector<size_t> shares = even_shares(slots.count, limits);
  std::vector<Home> homes;
  size_t left = slots.count;
  size_t host_bytes = 0;
  for (size_t i = 0; i < whole.size(); ++i) {
    Home full = whole[i];
    Home split = full;
    split.host_slot_bytes =
        full.short_slot_bytes > 0 ? devices[full.device].part.host_slot_bytes : 0;
    split.slot_bytes -= split.host_slot_bytes;
    full.slots = shares[i];
    if (split.host_slot_bytes > 0) {
      const size_t spare = rooms[i] - shares[i] * (split.slot_bytes + split.short_slot_bytes);
      full.slots = std::min(shares[i], slots_fitting(spare, split.host_slot_bytes));
      // A part with so few slots would get no short codes.
      if (full.slots < devices[full.device].part.short_codes.least_rows) full.slots = 0;
    }
    split.slots = shares[i] - full.slots;
    homes.insert(homes.end(), {full, split});
    left -= shares[i];
    host_bytes += split.slots * split.host_slot_bytes;
  }
  const Home& rest =
      homes.emplace_back(Home{devices.size(), left, host.part.slot_bytes + slots.value_bytes});
  if (host_bytes + rest.slots * rest.slot_bytes > host.bytes) return {};
  std::erase_if(homes, [](const Home& home) { return home.slots == 0; });
  return homes;
}

std::optional<Home> spilled_home(const SlotsToPlace& slots, size_t device, const Room& room) {
  Home home{device, slots.count, slots.size.header + slots.value_bytes};
  home.file_slot_bytes = slots.size.code;
  const size_t slot_room = room.bytes / slots.count;
  if (slots.count > room.part.most_slots || home.slot_bytes > slot_room) return {};
  const ShortCodeNeeds needs = short_code_needs(room.part.short_codes, slots.size, slots.count);
  home.short_slot_bytes = std::min(needs.slot_bytes, slot_room - home.slot_bytes);
  return home;
}

}  // namespace pgexact
