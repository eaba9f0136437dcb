// Where an index's slots go, and what is evicted for them.
#include "worker/placement.h"

#include <random>

#include "device/short/short_coded_part.h"
#include "support.h"

namespace pgexact::test {
namespace {

constexpr size_t gigabyte = size_t{1} << 30;

SlotsToPlace slots_of(size_t count) { return {round_up(count, slot_group), {16, 768}, 8, true}; }

Room gpu(size_t bytes, bool reads_host_memory = true) {
  return {bytes, bytes, {784, max_slots, {131072, 5}, reads_host_memory ? 768U : 0U}, 192 << 20};
}

constexpr size_t megabyte = size_t{1} << 20;
using Positions = std::vector<size_t>;

DeviceMemory gpu_memory(size_t limit) { return {limit, 0, true, gpu(0).part}; }
DeviceMemory cpu_memory(size_t limit) {
  return {limit, 0, false, {784, max_slots, {0, 12}, 0, 1024}};
}

SlotsToPlace slots_taking(size_t bytes) { return slots_of(bytes / 792); }

// Adds an index as the most recently used one.
void add_index(MemoryState& state, size_t device, size_t bytes, bool is_evictable = true) {
  const std::vector<size_t> none(state.devices.size());
  state.indexes.push_back({none, none, is_evictable});
  state.indexes.back().allocated[device] = bytes;
  state.devices[device].used += bytes;
}

}  // namespace

TEST_CASE("only as many indexes are evicted as needed, the least recently used first") {
  MemoryState state{{gpu_memory(16 * gigabyte), cpu_memory(gigabyte)}, true, {}};
  add_index(state, 1, 100 * megabyte);
  add_index(state, 0, 3 * gigabyte, false);
  for (int i = 0; i < 3; ++i) add_index(state, 0, 3 * gigabyte);
  const auto evicted = [&](size_t bytes) {
    const Placement placement = place(state, slots_taking(bytes), Spilling::forbidden);
    REQUIRE(placement.homes.size() == 1);
    return placement.evicted;
  };
  REQUIRE(evicted(2900 * megabyte).empty());
  REQUIRE(evicted(3100 * megabyte) == Positions{2});  // a sixteenth is left for scratch
  REQUIRE(evicted(8 * gigabyte) == Positions{2, 3});
  const Placement refused = place(state, slots_taking(20 * gigabyte), Spilling::forbidden);
  REQUIRE((refused.homes.empty() && refused.evicted.empty()));
}

TEST_CASE("memory that is promised to one index is not given to another") {
  MemoryState state{{gpu_memory(16 * gigabyte)}, false, {{{0}, {10 * gigabyte}, false}}};
  REQUIRE(place(state, slots_taking(6 * gigabyte), Spilling::forbidden).homes.empty());
  REQUIRE(!place(without(state, 0), slots_taking(6 * gigabyte), Spilling::forbidden).homes.empty());
  state.indexes[0].is_evictable = true;
  REQUIRE(place(state, slots_taking(6 * gigabyte), Spilling::forbidden).evicted == Positions{0});
}

TEST_CASE("on the cpu device, an index has room for short codes at every size") {
  const MemoryState state{{cpu_memory(4 * gigabyte)}, false, {}};
  for (size_t tenths = 1; tenths <= 30; ++tenths) {
    CAPTURE(tenths);
    const SlotsToPlace slots = slots_taking(4 * gigabyte / 10 * tenths);
    const Home home = place(state, slots, Spilling::allowed).homes.at(0);
    REQUIRE(home.short_slot_bytes >= 200);
    REQUIRE(home.slots * (home.slot_bytes + home.short_slot_bytes) <= 4 * gigabyte);
    if (tenths != 7) REQUIRE((home.file_slot_bytes > 0) == (tenths > 7));
    const std::vector<Home> unspilled = place(state, slots, Spilling::forbidden).homes;
    REQUIRE((unspilled.empty() == (tenths >= 10) && file_bytes_of(unspilled) == 0));
  }
}

TEST_CASE("an idle index is evicted before another is spilled") {
  MemoryState state{{cpu_memory(4 * gigabyte)}, false, {}};
  add_index(state, 0, 2 * gigabyte);
  for (const size_t bytes : {1600 * megabyte, 2400 * megabyte}) {
    for (const bool is_idle : {true, false}) {
      state.indexes[0].is_evictable = is_idle;
      const Placement placement = place(state, slots_taking(bytes), Spilling::allowed);
      REQUIRE(placement.evicted.size() == (is_idle ? 1 : 0));
      REQUIRE((placement.homes.at(0).file_slot_bytes == 0) == is_idle);
    }
  }
}

TEST_CASE("beside a GPU, an index is spilled only if the host's memory is too small as well") {
  const auto homes = [](size_t host_limit) {
    const MemoryState state{{gpu_memory(4 * gigabyte), cpu_memory(host_limit)}, true, {}};
    return place(state, slots_taking(8 * gigabyte), Spilling::allowed).homes;
  };
  REQUIRE((homes(16 * gigabyte).at(0).device == 0 && file_bytes_of(homes(16 * gigabyte)) == 0));
  REQUIRE((homes(4 * gigabyte).at(0).device == 1 && file_bytes_of(homes(4 * gigabyte)) > 0));
  REQUIRE(homes(100 * megabyte).empty());
}

TEST_CASE(
    "a home grows by a copy only if both copies fit, and evicts only for rows of many slots") {
  const Home last{0, slots_taking(gigabyte).count, 792};
  SlotsToPlace added = slots_taking(100 * megabyte);
  const auto extended = [&](const DeviceMemory& device) {
    MemoryState state{{device}, false, {}};
    add_index(state, 0, gigabyte);
    add_index(state, 0, gigabyte, false);
    return extend(state, last, added);
  };
  REQUIRE(extended(cpu_memory(3 * gigabyte)).homes.at(0).slots == last.slots + added.count);
  REQUIRE(extended(gpu_memory(4 * gigabyte)).homes.size() == 1);
  REQUIRE(extended(gpu_memory(3 * gigabyte)).homes.empty());
  added.may_split = false;
  REQUIRE(extended(gpu_memory(3 * gigabyte)).evicted == Positions{0});
  REQUIRE(extended(gpu_memory(2 * gigabyte)).homes.empty());
}

TEST_CASE("an index spreads evenly, and only if it is large") {
  const std::array rooms{gpu(gigabyte), gpu(20 * gigabyte), gpu(10 * gigabyte)};
  const std::vector<Home> small = homes_on_devices(slots_of(100'000), rooms);
  REQUIRE(small.size() == 1);
  REQUIRE(small[0].device == 1);
  const std::vector<Home> large = homes_on_devices(slots_of(10'000'000), rooms);
  REQUIRE(large.size() == 3);
  REQUIRE(large[0].slots - large[1].slots + slot_group <= 2 * slot_group);
  REQUIRE(large[2].slots == gigabyte / 792 / slot_group * slot_group);
  SlotsToPlace documents = slots_of(10'000'000);
  documents.may_split = false;
  REQUIRE(homes_on_devices(documents, rooms).size() == 1);
  REQUIRE(homes_on_devices(slots_of(50'000'000), rooms).empty());
}

TEST_CASE("a spilled index keeps as much of its short codes as there is room for") {
  const SlotsToPlace slots = slots_of(10'000'000);
  const auto spilled = [&](size_t slot_room) {
    return spilled_home(slots, 0, gpu(slots.count * slot_room)).value_or(Home{});
  };
  REQUIRE(spilled(700).short_slot_bytes ==
          short_code_needs({0, 1}, slots.size, slots.count).slot_bytes);
  REQUIRE(spilled(200).short_slot_bytes == 200 - 24);
  REQUIRE(spilled(24).file_slot_bytes == 768);
  REQUIRE(spilled(23).slots == 0);
}

TEST_CASE("a GPU that is too small keeps every row's short code before any int8 code") {
  const Room host = gpu(100 * gigabyte, false);
  const std::vector<Home> homes =
      homes_with_host(slots_of(100'000'000), std::array{gpu(64 * gigabyte)}, host);
  REQUIRE(homes.size() == 2);
  REQUIRE((homes[0].device == 0 && homes[0].host_slot_bytes == 0 && homes[0].slots > 40'000'000));
  REQUIRE((homes[1].device == 0 && homes[1].host_slot_bytes == 768));
  REQUIRE(
      homes_with_host(slots_of(100'000'000), std::array{gpu(8 * gigabyte)}, host).back().device ==
      1);
  REQUIRE(homes_with_host(slots_of(200'000'000), std::array{gpu(8 * gigabyte)}, host).empty());
}

TEST_CASE("a GPU with a third of an index's size has smaller short codes for all of its rows") {
  for (const size_t rows : {1'000'000, 60'000'000}) {
    const MemoryState state{{gpu_memory(rows * 792 / 3), cpu_memory(100 * gigabyte)}, true, {}};
    const std::vector<Home> homes =
        place(state, slots_of(rows + rows / 16), Spilling::allowed).homes;
    REQUIRE((homes.size() == 1 && homes[0].device == 0 && homes[0].host_slot_bytes == 768));
    REQUIRE(homes[0].short_slot_bytes >= 184);
  }
}

TEST_CASE("homes hold every slot, and none overfills its device") {
  std::minstd_rand random(1);
  const auto amount = [&] { return size_t{random()} << random() % 6 >> random() % 12; };
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<Room> rooms(2 + random() % 3);
    for (Room& room : rooms) room = gpu(amount(), random() % 2 == 0);
    const std::span<const Room> devices = std::span(rooms).first(rooms.size() - 1);
    const SlotsToPlace slots = slots_of(1 + amount() / 500);
    std::vector<Home> homes = homes_on_devices(slots, devices);
    if (homes.empty()) homes = homes_with_host(slots, devices, rooms.back());
    std::vector<size_t> bytes(rooms.size());
    size_t count = 0;
    for (const Home& home : homes) {
      REQUIRE(home.slots % slot_group == 0);
      count += home.slots;
      bytes.at(home.device) += home.slots * (home.slot_bytes + home.short_slot_bytes);
      bytes.back() += home.slots * home.host_slot_bytes;
    }
    REQUIRE((count == slots.count || (count == 0 && slots.count * 792 > rooms.back().bytes)));
    for (size_t i = 0; i < rooms.size(); ++i) REQUIRE(bytes[i] <= rooms[i].bytes);
  }
}

}  // namespace pgexact::test
