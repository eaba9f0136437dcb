#include "worker/index_placer.h"

namespace pgexact {
namespace {

// In seconds. Loading an index costs more than a pass in the backend, so two indexes that are in
// use must not keep evicting each other.
constexpr double least_idle_to_evict = 2;
// An index must have been idle this long before a spilled one is loaded again in its place.
constexpr double least_idle_to_unspill = 60;

// Leaves room to grow, so that the rows are moved rarely.
size_t capacity_for(size_t slots) {
  constexpr size_t most_spare = size_t{1} << 20;
  return round_up(slots + std::min(slots / 16, most_spare) + 1, slot_group);
}

double least_idle_for(ipc::WhenFull when_full) {
  return when_full == ipc::WhenFull::give_up ? least_idle_to_evict : 0;
}

}  // namespace

struct IndexPlacer::Snapshot {
  MemoryState memory;
  std::vector<IndexTable::Index> indexes;  // in the order of memory.indexes
};

IndexPlacer::IndexPlacer(IndexTable& table, std::list<DeviceQueue>& devices, DeviceQueue* host,
                         std::string spill_folder)
    : table_(table),
      has_host_(host != nullptr),
      waiters_(devices.size() + (has_host_ ? 1 : 0)),
      spill_folder_(std::move(spill_folder)) {
  for (DeviceQueue& device : devices) queues_.push_back(&device);
  if (has_host_) queues_.push_back(host);
}

IndexTable::Index IndexPlacer::admit(const ipc::IndexState& wanted) {
  const std::lock_guard lock(placing_);
  if (IndexTable::Index found = table_.find(wanted.id)) return found;
  // An index truncated in place keeps its file, so the sweep would miss its earlier build.
  table_.evict_if([&](const ResidentIndex& other) {
    return other.path() == wanted.path.view() && other.id().build_id != wanted.id.build_id;
  });
  auto index = std::make_shared<ResidentIndex>(wanted, queues_, waiters_);
  const Snapshot now = snapshot(*index, least_idle_for(wanted.when_full));
  const Placement placement = place_slots(now, *index, capacity_for(wanted.slots));
  if (placement.homes.empty()) return nullptr;
  apply(now, placement, *index, {});
  table_.insert(index);
  return index;
}

bool IndexPlacer::plan_growth(ResidentIndex& index, size_t slots, ipc::WhenFull when_full) {
  std::vector<Home> homes = index.homes();
  if (slots <= slots_in(homes)) return true;
  const SlotsToPlace added = index.slots_to_place(capacity_for(slots) - slots_in(homes));
  const std::lock_guard lock(placing_);
  const Snapshot now = snapshot(index, least_idle_for(when_full));
  Placement placement = extend(now.memory, homes.back(), added);
  if (!placement.homes.empty()) {
    homes.pop_back();
  } else if (added.may_split) {
    placement = place_slots(now, index, added.count);
  }
  if (placement.homes.empty()) return false;
  apply(now, placement, index, std::move(homes));
  return true;
}

bool IndexPlacer::evict_oldest(const DeviceQueue& device) {
  const auto number = static_cast<size_t>(std::ranges::find(queues_, &device) - queues_.begin());
  bool is_found = false;
  return table_.evict_if([&](const ResidentIndex& index) {
    const Footprint footprint = index.footprint(least_idle_to_evict);
    return footprint.is_evictable && footprint.allocated[number] > 0 &&
           !std::exchange(is_found, true);
  }) > 0;
}

bool IndexPlacer::would_fit_in_memory(const ResidentIndex& index) const {
  Snapshot now = snapshot(index, least_idle_to_unspill);
  const auto found = std::ranges::find(now.indexes, &index, &IndexTable::Index::get);
  if (found == now.indexes.end() || !index.footprint(0).is_evictable) return false;
  const Placement placement =
      place(without(std::move(now.memory), static_cast<size_t>(found - now.indexes.begin())),
            index.slots_to_place(capacity_for(index.capacity())), Spilling::allowed);
  return !placement.homes.empty() && file_bytes_of(placement.homes) == 0;
}

IndexPlacer::Snapshot IndexPlacer::snapshot(const ResidentIndex& placed,
                                            double least_idle_seconds) const {
  Snapshot now{{{}, has_host_, {}}, table_.all()};
  for (const IndexTable::Index& index : now.indexes)
    now.memory.indexes.push_back(index->footprint(least_idle_seconds));
  for (DeviceQueue* queue : queues_) {
    Device& device = queue->device();
    now.memory.devices.push_back({device.memory().limit(), device.memory().used(),
                                  device.kind() != "cpu", device.scans().limits(placed.codec())});
  }
  return now;
}

// The disk is looked at only if a file is wanted.
Placement IndexPlacer::place_slots(const Snapshot& now, const ResidentIndex& index, size_t count) {
  const SlotsToPlace slots = index.slots_to_place(count);
  Placement placement = place(now.memory, slots, Spilling::allowed);
  ipc::Shortage shortage = ipc::Shortage::memory;
  if (const size_t bytes = file_bytes_of(placement.homes); bytes > 0) {
    shortage = spill_folder_.shortage_for(bytes);
    if (shortage != ipc::Shortage::none) placement = place(now.memory, slots, Spilling::forbidden);
  }
  note_shortage(index, placement.homes.empty() ? shortage : ipc::Shortage::none);
  return placement;
}

// The placement's homes follow those that are `kept`.
void IndexPlacer::apply(const Snapshot& now, const Placement& placement, ResidentIndex& index,
                        std::vector<Home> kept) {
  for (const size_t victim : placement.evicted) table_.evict(*now.indexes[victim]);
  kept.insert(kept.end(), placement.homes.begin(), placement.homes.end());
  index.set_homes(std::move(kept));
}

void IndexPlacer::note_failed_allocation(const ResidentIndex& index) {
  const bool is_spilled = file_bytes_of(index.homes()) > 0;
  note_shortage(index, is_spilled ? ipc::Shortage::disk_space : ipc::Shortage::memory);
}

// Room for one index does not clear the refusal of another.
void IndexPlacer::note_shortage(const ResidentIndex& index, ipc::Shortage shortage) {
  const ipc::Refusal latest{shortage, index.id().database.oid, index.id().index};
  const std::lock_guard lock(refusal_mutex_);
  const bool is_same = refusal_.database == latest.database && refusal_.index == latest.index;
  if (shortage == ipc::Shortage::none && !is_same) return;
  refusal_ = latest;
  since_refusal_ = {};
}

ipc::Refusal IndexPlacer::latest_refusal() const {
  const std::lock_guard lock(refusal_mutex_);
  ipc::Refusal refusal = refusal_;
  refusal.seconds_ago = since_refusal_.seconds();
  return refusal;
}

}  // namespace pgexact
