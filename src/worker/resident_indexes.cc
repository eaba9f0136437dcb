#include "worker/resident_indexes.h"

#include <sys/stat.h>

#include <chrono>

#include "util/spill_file.h"

namespace pgexact {
namespace {

using ipc::Outcome;

// In seconds. An update that has taken longer is a first upload, and is not worth waiting for.
constexpr double longest_wait = 0.02;
// Loading costs more than a pass in the backend, so two indexes must not keep evicting each other.
constexpr double recent_use = 2;
// An index that has not been used for so long gives way to one that was spilled for its sake.
constexpr double long_disuse = 60;
constexpr double rest_after_disk_failure = 600;
// An update takes as long as a search, so under a stream of writes they come no oftener than this.
constexpr double update_interval = 0.003;
// A part grows by a copy, during which its device does nothing else.
constexpr size_t most_copied_bytes = size_t{2} << 30;

// Leaves room to grow, so that the rows are moved rarely.
size_t capacity_for(size_t slots) {
  constexpr size_t most_spare = size_t{1} << 20;
  return round_up(slots + std::min(slots / 16, most_spare) + 1, slot_group);
}

SlotsToPlace slots_to_place(const ResidentIndex& index, size_t slots) {
  return {slots, index.codec->row_size(), index.columns() * sizeof(uint64_t),
          !index.id.codec.spans_slots()};
}

// 0 if there is no file, and empty if that is unknown.
std::optional<int64_t> file_bytes(std::string_view path) {
  struct stat file {};
  if (stat(std::string(path).c_str(), &file) == 0) return file.st_size;
  return errno == ENOENT ? std::optional<int64_t>(0) : std::nullopt;
}

}  // namespace

ResidentIndexes::ResidentIndexes(std::list<DeviceQueue>& devices, DeviceQueue* host,
                                 std::string spill_folder)
    : device_count_(devices.size()),
      spill_folder_(std::move(spill_folder)),
      waiters_(devices.size() + (host != nullptr ? 1 : 0)) {
  for (DeviceQueue& device : devices) queues_.push_back(&device);
  if (host != nullptr) queues_.push_back(host);
}

ResidentIndexes::List::iterator ResidentIndexes::position_of(const ipc::IndexId& id) {
  return std::ranges::find_if(indexes_, [&](const auto& index) { return index->id == id; });
}

ResidentIndexes::Lookup ResidentIndexes::find(const ipc::IndexState& wanted, uint64_t lag) {
  std::unique_lock lock(mutex_);
  while (true) {
    // Slots that are added go where there is room, so an index that has doubled is placed anew.
    indexes_.remove_if([&](const auto& index) {
      return index->id == wanted.id && wanted.slots > 2 * index->first_slots && !index->leased &&
             (device_count_ > 1 || index->homes.size() > 1);
    });
    const auto found = position_of(wanted.id);
    if (found != indexes_.end()) indexes_.splice(indexes_.end(), indexes_, found);
    const std::shared_ptr<Index> index = found != indexes_.end() ? *found : create(wanted);
    if (index == nullptr) return {Outcome::no_room};
    index->idle = {};
    // A list page adds slots, all free, and counts as no change.
    const bool may_lag =
        index->change > 0 && (index->leased || index->since_update.seconds() < update_interval);
    if (index->change + (may_lag ? lag : 0) >= wanted.change && index->capacity >= wanted.slots)
      return {Outcome::done, index, nullptr, index->change};
    if (!index->leased) {
      auto lease = std::make_unique<Lease>(*this, index);
      index->leased = true;
      index->lease_age = {};
      return {Outcome::stale, nullptr, std::move(lease), index->change};
    }
    const double left = longest_wait - index->lease_age.seconds();
    if (left <= 0) return {Outcome::busy};
    lease_ended_.wait_for(lock, std::chrono::duration<double>(left));
  }
}

std::shared_ptr<ResidentIndexes::Index> ResidentIndexes::create(const ipc::IndexState& wanted) {
  // An index truncated in place keeps its file, so sweep() would miss its earlier build.
  indexes_.remove_if([&](const auto& index) { return index->path.view() == wanted.path.view(); });
  auto index = std::make_shared<Index>(wanted, queues_, waiters_);
  index->first_slots = capacity_for(wanted.slots);
  index->file_bytes = file_bytes(wanted.path.view()).value_or(0);
  return place(*index, index->first_slots, wanted.when_full) ? indexes_.emplace_back(index)
                                                             : nullptr;
}

// Least recently used first.
ResidentIndexes::List ResidentIndexes::evictable(const Index& index,
                                                 ipc::WhenFull when_full) const {
  List found;
  for (const auto& other : indexes_) {
    const bool in_use = when_full == ipc::WhenFull::give_up && other->idle.seconds() < recent_use;
    if (other.get() != &index && !other->leased && !in_use) found.push_back(other);
  }
  return found;
}

// Once those indexes have gone. A sixteenth of the device is left for scratch. A GPU also needs
// some for an upload, which it keeps.
size_t ResidentIndexes::room_on(size_t device, const List& victims) const {
  Device& hardware = queues_[device]->device();
  size_t free = queues_[device]->free_bytes();
  size_t scratch = hardware.memory().used();
  for (const auto& index : indexes_) scratch -= std::min(scratch, index->bytes_on(device));
  const size_t for_upload = hardware.kind() == "cpu" ? 0 : ipc::input_bytes / 4 * 5;
  size_t taken =
      std::max(hardware.memory().limit() / 16, for_upload - std::min(for_upload, scratch));
  for (const auto& index : indexes_) taken += index->promised_on(device);
  for (const auto& index : victims) free += index->bytes_on(device) + index->promised_on(device);
  return free - std::min(free, taken);
}

// Evicts the first few of the victims, unless even all would leave too little room.
bool ResidentIndexes::evict_for(size_t device, size_t bytes, List victims) {
  victims.remove_if([&](const auto& index) { return index->bytes_on(device) == 0; });
  List going;
  while (room_on(device, going) < bytes) {
    if (victims.empty()) return false;
    going.splice(going.end(), victims, victims.begin());
  }
  for (const auto& victim : going) indexes_.remove(victim);
  return true;
}

std::vector<Room> ResidentIndexes::rooms_for(const Index& index, const List& victims) const {
  std::vector<Room> rooms;
  for (size_t i = 0; i < queues_.size(); ++i) {
    Device& device = queues_[i]->device();
    rooms.push_back({room_on(i, victims), device.memory().limit(),
                     device.scans().limits(*index.codec),
                     size_t{device.kind() == "cpu" ? 4U : 192U} << 20});
  }
  return rooms;
}

// Whether a spilled index would do without its file if it were loaded again.
bool ResidentIndexes::would_fit(const Index& index) const {
  List victims = indexes_;
  victims.remove_if([&](const auto& other) {
    return other.get() != &index && other->idle.seconds() < long_disuse;
  });
  const std::vector<Room> rooms = rooms_for(index, victims);
  return !homes_on_devices(slots_to_place(index, capacity_for(index.capacity)),
                           std::span(rooms).first(device_count_))
              .empty();
}

// The last resort. If it fails too, the reason is recorded.
std::vector<Home> ResidentIndexes::spill(const Index& index, const SlotsToPlace& slots,
                                         const Room& host) {
  const auto refuse = [&](ipc::Shortage shortage) {
    refusal_ = {shortage, index.id.database.oid, index.id.index};
    since_refusal_ = {};
    return std::vector<Home>();
  };
  const size_t device = queues_.size() - 1;
  if (spilled_home(slots, device, host, SIZE_MAX).empty()) return refuse(ipc::Shortage::memory);
  if (since_disk_failure_ && since_disk_failure_->seconds() < rest_after_disk_failure)
    return refuse(ipc::Shortage::disk_failure);
  const std::optional<size_t> file_room = SpillFile::room_in(spill_folder_);
  if (!file_room) return refuse(ipc::Shortage::spill_folder);
  const std::vector<Home> homes = spilled_home(slots, device, host, *file_room);
  return homes.empty() ? refuse(ipc::Shortage::disk_space) : homes;
}

void ResidentIndexes::stop_spilling() {
  const std::lock_guard lock(mutex_);
  since_disk_failure_.emplace();
  indexes_.remove_if([](const auto& index) { return index->spilled_bytes() > 0; });
}

ipc::Refusal ResidentIndexes::latest_refusal() {
  const std::lock_guard lock(mutex_);
  ipc::Refusal refusal = refusal_;
  refusal.seconds_ago = since_refusal_.seconds();
  return refusal;
}

// Adds homes for so many more slots. It evicts nothing unless that makes enough room.
bool ResidentIndexes::place(Index& index, size_t slots, ipc::WhenFull when_full) {
  const SlotsToPlace wanted = slots_to_place(index, slots);
  std::vector<Room> rooms = rooms_for(index, {});
  std::vector<Home> homes = homes_on_devices(wanted, std::span(rooms).first(device_count_));
  if (homes.empty()) {
    rooms = rooms_for(index, evictable(index, when_full));
    const std::span<const Room> devices = std::span(rooms).first(device_count_);
    homes = homes_on_devices(wanted, devices);
    if (homes.empty() && queues_.size() > device_count_)
      homes = homes_with_host(wanted, devices, rooms.back());
    if (homes.empty()) homes = spill(index, wanted, rooms.back());
  }
  if (!homes.empty() && refusal_.database == index.id.database.oid &&
      refusal_.index == index.id.index) {
    refusal_ = {};
  }
  std::vector<size_t> needed(queues_.size());
  for (const Home& home : homes) {
    needed[home.device] += home.slots * (home.slot_bytes + home.short_slot_bytes);
    needed.back() += home.slots * home.host_slot_bytes;
  }
  for (size_t i = 0; i < needed.size(); ++i) evict_for(i, needed[i], evictable(index, when_full));
  index.homes.insert(index.homes.end(), homes.begin(), homes.end());
  return !homes.empty();
}

// Growing by a copy needs the old memory and the new at once.
bool ResidentIndexes::extend_last_home(Index& index, size_t slots, ipc::WhenFull when_full) {
  Home& home = index.homes.back();
  const size_t count = home.slots + slots;
  const PartLimits limits = queues_[home.device]->device().scans().limits(*index.codec);
  const size_t bytes =
      (limits.grows_in_place() ? slots : count) * (home.slot_bytes + home.short_slot_bytes);
  const bool suits = index.id.codec.spans_slots()
                         ? count <= limits.most_slots
                         : home.host_slot_bytes == 0 && bytes <= most_copied_bytes;
  // Slots that can start a part of their own evict nothing for the sake of a copy.
  if (!suits || !evict_for(home.device, bytes,
                           index.id.codec.spans_slots() ? evictable(index, when_full) : List{})) {
    return false;
  }
  home.slots = count;
  return true;
}

const Codec& ResidentIndexes::codec_of(const Index& index) { return *index.codec; }

DeviceQueue::Answer ResidentIndexes::scan(Index& index, std::span<const ScanRequest> requests,
                                          const Pause& pause) {
  std::unique_lock lock(mutex_);
  for (const ScanRequest& one : requests) {
    ipc::require(one.ranges.back().end() <= index.capacity, "slot out of range");
  }
  lock.unlock();
  DeviceQueue::Answer answer = index.parts.scan(requests, pause);
  lock.lock();
  index.scans += requests.size();
  if (answer.led_pass) ++index.passes;
  for (const Batch& batch : answer.batches) index.short_codes += batch.short_codes;
  return answer;
}

void ResidentIndexes::find_tids(Index& index, std::span<const Candidate> candidates, Tid* out) {
  const std::shared_lock reading(index.tids_mutex);
  for (const Candidate candidate : candidates) *out++ = index.tids.at(slot_of(candidate));
}

bool ResidentIndexes::read(const ipc::IndexState& wanted, Range slots, ipc::Cursor out) {
  std::unique_lock lock(mutex_);
  const auto found = position_of(wanted.id);
  if (found == indexes_.end() || (*found)->change < wanted.change) return false;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it may be evicted meanwhile
  const std::shared_ptr<Index> index = *found;
  const ipc::RowArea area = index->rows_in(out);
  ipc::require(slots.end() <= index->capacity && slots.count <= area.slots.size(),
               "slot out of range");
  lock.unlock();
  index->parts.read(slots, area.rows, area.values);
  return true;
}

bool ResidentIndexes::evict(uint32_t database, uint32_t oid) {
  const std::lock_guard lock(mutex_);
  return indexes_.remove_if([&](const auto& index) {
    return index->id.database.oid == database && index->id.index == oid;
  }) > 0;
}

bool ResidentIndexes::evict_oldest(const DeviceQueue& device) {
  const std::lock_guard lock(mutex_);
  const auto number = static_cast<size_t>(std::ranges::find(queues_, &device) - queues_.begin());
  const auto found = std::ranges::find_if(indexes_, [&](const auto& index) {
    return index->bytes_on(number) > 0 && index->idle.seconds() >= recent_use;
  });
  if (found == indexes_.end()) return false;
  indexes_.erase(found);
  return true;
}

void ResidentIndexes::sweep() {
  std::unique_lock lock(mutex_);
  const List all = indexes_;
  const auto is_spilled = [](const auto& index) { return index->spilled_bytes() > 0; };
  const bool has_files = std::ranges::any_of(all, is_spilled);
  lock.unlock();
  const bool lacks_disk = has_files && SpillFile::is_disk_nearly_full(spill_folder_);
  for (const std::shared_ptr<Index>& index : all) {
    const std::optional<int64_t> bytes = file_bytes(index->path.view());
    const std::lock_guard removing(mutex_);
    if (index->parts.lacks_memory()) index->may_improve = true;
    if (is_spilled(index) && (lacks_disk || (!index->leased && would_fit(*index))))
      indexes_.remove(index);
    if (!bytes) continue;
    if (*bytes == 0 || *bytes < std::exchange(index->file_bytes, *bytes)) indexes_.remove(index);
  }
}

bool ResidentIndexes::improve() {
  std::unique_lock lock(mutex_);
  List changed;
  for (const auto& index : indexes_) {
    if (index->may_improve) changed.push_front(index);
  }
  for (const auto& index : changed) {
    index->may_improve = false;
    lock.unlock();
    const std::function<void()> work = index->parts.improve();
    lock.lock();
    if (!work) continue;
    index->may_improve = true;
    lock.unlock();
    changed.clear();  // so that evicting an index frees its memory at once
    work();
    return true;
  }
  lock.unlock();  // before the last reference to an evicted index goes
  return false;
}

std::vector<ipc::IndexStatus> ResidentIndexes::list(ipc::DatabaseId database) {
  const std::lock_guard lock(mutex_);
  std::vector<ipc::IndexStatus> listed;
  for (const auto& index : indexes_) {
    if (index->id.database != database || index->change == 0) continue;
    uint32_t cards = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < queues_.size(); ++i) {
      bytes += index->bytes_on(i);
      cards += i < device_count_ && index->bytes_on(i) > 0 ? 1 : 0;
    }
    listed.push_back({index->id.index, static_cast<uint32_t>(index->homes.front().device),
                      index->rows, bytes, index->idle.seconds(), index->scans, index->passes,
                      index->parts.short_code_bytes(), index->short_codes, cards,
                      queues_.size() > device_count_ ? index->bytes_on(device_count_) : 0,
                      index->spilled_bytes()});
  }
  return listed;
}

DeviceQueue& ResidentIndexes::emptiest_device() {
  const auto devices = std::span(queues_).first(device_count_);
  return **std::ranges::max_element(devices, {}, &DeviceQueue::free_bytes);
}

ResidentIndexes::Lease::~Lease() {
  const std::lock_guard lock(owner_.mutex_);
  index_->leased = false;
  // A first upload that was given up is of no use to the next one.
  if (index_->change == 0) owner_.indexes_.remove(index_);
  owner_.lease_ended_.notify_all();
}

ipc::RowArea ResidentIndexes::Lease::rows_in(ipc::Cursor area) const {
  return index_->rows_in(area);
}

bool ResidentIndexes::Lease::reserve(size_t slots, ipc::WhenFull when_full) {
  Index& index = *index_;
  if (slots <= index.capacity) return true;  // only the lease's holder changes the capacity
  std::unique_lock lock(owner_.mutex_);
  bool grown = true;
  if (slots > index.planned_slots()) {
    // A row must not straddle two parts. Failing that, the next search loads the index afresh.
    const size_t more = capacity_for(slots) - index.planned_slots();
    grown = owner_.extend_last_home(index, more, when_full) ||
            (!index.id.codec.spans_slots() && owner_.place(index, more, when_full));
  }
  const std::vector<Home> homes = index.homes;
  lock.unlock();
  try {
    if (grown) index.grow(homes, owner_.spill_folder_);
  } catch (const std::bad_alloc&) {
    grown = false;
  }
  lock.lock();
  if (!grown) {
    owner_.indexes_.remove(index_);
    return false;
  }
  index.capacity = index.planned_slots();
  return true;
}

void ResidentIndexes::Lease::write(std::span<const uint32_t> slots, const EncodedRows& rows,
                                   std::span<const uint64_t> values) {
  index_->parts.write(slots, rows, values);
  const std::lock_guard writing(index_->tids_mutex);
  for (size_t i = 0; i < slots.size(); ++i)
    index_->tids[slots[i]] = tid_in(values[(i + 1) * index_->columns() - 1]);
}

void ResidentIndexes::Lease::finish(uint64_t change, uint64_t rows) {
  const std::lock_guard lock(owner_.mutex_);
  index_->change = std::max(index_->change, change);
  index_->rows = rows;
  index_->since_update = {};
  index_->may_improve = true;
}

}  // namespace pgexact
