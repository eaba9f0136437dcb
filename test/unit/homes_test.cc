// Which devices an index's slots go to.
#include "worker/homes.h"

#include <random>

#include "support.h"

namespace pgexact::test {
namespace {

constexpr size_t gigabyte = size_t{1} << 30;

SlotsToPlace slots_of(size_t count) { return {round_up(count, slot_group), {16, 768}, 8, true}; }

Room gpu(size_t bytes, bool reads_host_memory = true) {
  return {bytes, bytes, {784, max_slots, {131072, 5}, reads_host_memory ? 768U : 0U}, 192 << 20};
}

}  // namespace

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
  const auto spilled = [&](size_t slot_room, size_t file_slot_room = 768) {
    return spilled_home(slots, 0, gpu(slots.count * slot_room), slots.count * file_slot_room);
  };
  REQUIRE(spilled(700).at(0).short_slot_bytes == 276);
  REQUIRE(spilled(200).at(0).short_slot_bytes == 200 - 24);
  REQUIRE(spilled(24).at(0).file_slot_bytes == 768);
  REQUIRE(spilled(23).empty());
  REQUIRE(spilled(700, 767).empty());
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
