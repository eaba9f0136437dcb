#include "worker/resident_index.h"

namespace pgexact {
namespace {

// A GPU cannot yield within a launch, which reads a whole part. Most take 25 to 50 ms to read all
// of their memory, so a part gets an eighth of it. That does not suit rows of several slots, which
// must not straddle parts.
size_t part_slots(Device& device, const Codec& codec, const Home& home) {
  constexpr size_t least_bytes = size_t{1} << 30;
  const PartLimits limits = device.scans().limits(codec);
  if (device.kind() == "cpu" || codec.spec().spans_slots() || home.host_slot_bytes > 0)
    return limits.most_slots;
  const size_t bytes = std::max(device.memory().limit() / 8, least_bytes);
  return std::min(limits.most_slots, round_up(bytes / limits.slot_bytes, slot_group));
}

}  // namespace

ResidentIndex::ResidentIndex(const ipc::IndexState& state, std::span<DeviceQueue* const> all_queues,
                             ThreadPool& waiters)
    : id(state.id),
      path(state.path),
      queues(all_queues),
      codec(make_codec(id.codec)),
      parts(*codec, columns(), waiters) {}

void ResidentIndex::grow(std::span<const Home> wanted, const std::string& spill_folder) {
  size_t slots = 0;
  for (const Home& home : wanted) slots += home.slots;
  std::unique_lock writing(tids_mutex);
  tids.resize(slots);
  writing.unlock();
  slots = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Home& home = wanted[i];
    if (i == allocated_homes) {
      DeviceQueue* queue = queues[home.device];
      parts.move_on({queue, part_slots(queue->device(), *codec, home),
                     home.host_slot_bytes > 0 ? &queues.back()->device().memory() : nullptr,
                     home.short_slot_bytes, home.file_slot_bytes > 0 ? spill_folder : ""});
      ++allocated_homes;
    }
    parts.grow(slots += home.slots);
  }
}

size_t ResidentIndex::planned_slots() const {
  size_t slots = 0;
  for (const Home& home : homes) slots += home.slots;
  return slots;
}

size_t ResidentIndex::spilled_bytes() const {
  size_t bytes = 0;
  for (const Home& home : homes) bytes += home.slots * home.file_slot_bytes;
  return bytes;
}

size_t ResidentIndex::slot_bytes_on(size_t device, Range slots) const {
  size_t bytes = 0;
  size_t first = 0;
  for (const Home& home : homes) {
    const size_t count = slots.within({std::exchange(first, first + home.slots), home.slots}).count;
    if (home.device == device) bytes += count * home.slot_bytes;
    if (device + 1 == queues.size()) bytes += count * home.host_slot_bytes;
  }
  return bytes;
}

size_t ResidentIndex::bytes_on(size_t device) const {
  return slot_bytes_on(device, {0, capacity}) + parts.short_code_bytes(queues[device]);
}

size_t ResidentIndex::promised_on(size_t device) const {
  size_t bytes = slot_bytes_on(device, {capacity, max_slots});
  if (parts.short_code_bytes(queues[device]) > 0) return bytes;
  for (const Home& home : homes)
    bytes += home.device == device ? home.slots * home.short_slot_bytes : 0;
  return bytes;
}

}  // namespace pgexact
