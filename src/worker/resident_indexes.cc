#include "worker/resident_indexes.h"

#include <sys/stat.h>

#include <chrono>
#include <shared_mutex>

#include "worker/index_parts.h"

namespace pgexact {
namespace {

using ipc::Outcome;

// In seconds. An update that has taken longer is a first upload, and is not worth waiting for.
constexpr double longest_wait = 0.02;
// Loading costs more than a pass in the backend, so two indexes must not keep evicting each other.
constexpr double recent_use = 2;

// Leaves room to grow, so that the rows are moved rarely.
size_t capacity_for(size_t slots) { return round_up(slots + slots / 16 + 1, slot_group); }

}  // namespace

struct ResidentIndexes::Index {
  Index(const ipc::IndexState& state, DeviceQueue& home)
      : id(state.id),
        path(state.path),
        device(home),
        codec(make_codec(id.codec)),
        limits(home.device().scans().limits(*codec)),
        parts(*codec, columns(), home, limits.most_slots) {}

  size_t columns() const { return id.filter_columns + 1; }
  size_t slot_bytes() const { return limits.slot_bytes + columns() * sizeof(uint64_t); }
  ipc::RowArea rows_in(ipc::Cursor area) const {
    return {area, codec->row_size(), id.filter_columns};
  }
  size_t bytes() const { return capacity * slot_bytes() + parts.short_code_bytes(); }

  const ipc::IndexId id;
  const ipc::Text<128> path;
  DeviceQueue& device;
  const std::unique_ptr<const Codec> codec;
  const PartLimits limits;
  IndexParts parts;

  std::shared_mutex tids_mutex;
  std::vector<Tid> tids;  // by slot

  // Guarded by the owner's mutex.
  size_t capacity = 0;
  size_t promised_bytes = 0;  // of an upload that has not allocated yet
  uint64_t change = 0;
  uint64_t rows = 0;
  bool leased = false;
  bool may_improve = false;
  Stopwatch lease_age;
  Stopwatch idle;
  uint64_t scans = 0;
  uint64_t passes = 0;
  ShortCodeCounts short_codes;
};

ResidentIndexes::List::iterator ResidentIndexes::position_of(const ipc::IndexId& id) {
  return std::ranges::find_if(indexes_, [&](const auto& index) { return index->id == id; });
}

ResidentIndexes::Lookup ResidentIndexes::find(const ipc::IndexState& wanted) {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto found = position_of(wanted.id);
    if (found != indexes_.end()) indexes_.splice(indexes_.end(), indexes_, found);
    const std::shared_ptr<Index> index = found != indexes_.end() ? *found : create(wanted);
    if (index == nullptr) return {Outcome::no_room};
    index->idle = {};
    // A list page adds slots, all free, and counts as no change.
    if (index->change >= wanted.change && index->capacity >= wanted.slots) {
      return {Outcome::done, index};
    }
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
  const auto room = [&](const DeviceQueue& device) {
    auto bytes = static_cast<double>(device.free_bytes());
    for (const auto& other : indexes_) {
      if (&other->device == &device) bytes -= static_cast<double>(other->promised_bytes);
    }
    return bytes;
  };
  auto index = std::make_shared<Index>(wanted, *std::ranges::max_element(devices_, {}, room));
  if (index->limits.most_slots == 0 && host_ != nullptr)
    index = std::make_shared<Index>(wanted, *host_);
  const size_t slots = capacity_for(wanted.slots);
  if (index->limits.most_slots == 0 || !make_room(*index, slots, wanted.when_full)) return nullptr;
  index->promised_bytes = slots * index->slot_bytes();
  return indexes_.emplace_back(index);
}

// Evicts nothing unless that makes enough room. A sixteenth of the device is left for scratch.
bool ResidentIndexes::make_room(const Index& index, size_t slots, ipc::WhenFull when_full) {
  // A row must not straddle two parts.
  if (index.id.codec.spans_slots() && slots > index.limits.most_slots) return false;
  const size_t needed = slots * index.slot_bytes() + index.device.device().memory().limit() / 16;
  size_t available = index.device.free_bytes();
  List victims;
  for (const auto& other : indexes_) {
    if (available >= needed) break;
    if (&other->device != &index.device || other.get() == &index || other->leased) continue;
    if (when_full == ipc::WhenFull::give_up && other->idle.seconds() < recent_use) break;
    available += other->bytes();
    victims.push_back(other);
  }
  if (available < needed) return false;
  for (const auto& victim : victims) indexes_.remove(victim);
  return true;
}

const Codec& ResidentIndexes::codec_of(const Index& index) { return *index.codec; }

DeviceQueue::Answer ResidentIndexes::scan(Index& index, std::span<const ScanRequest> requests) {
  std::unique_lock lock(mutex_);
  for (const ScanRequest& one : requests) {
    ipc::require(one.ranges.back().end() <= index.capacity, "slot out of range");
  }
  lock.unlock();
  DeviceQueue::Answer answer = index.parts.scan(requests);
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
  const auto found = std::ranges::find_if(indexes_, [&](const auto& index) {
    return &index->device == &device && index->idle.seconds() >= recent_use;
  });
  if (found == indexes_.end()) return false;
  indexes_.erase(found);
  return true;
}

void ResidentIndexes::sweep() {
  std::unique_lock lock(mutex_);
  const List all = indexes_;
  lock.unlock();
  for (const std::shared_ptr<Index>& index : all) {
    struct stat file {};
    const std::string path(index->path.view());
    if (stat(path.c_str(), &file) == 0 ? file.st_size > 0 : errno != ENOENT) continue;
    const std::lock_guard removing(mutex_);
    indexes_.remove(index);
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
    const auto device =
        std::ranges::find_if(devices_, [&](DeviceQueue& one) { return &one == &index->device; });
    listed.push_back({index->id.index,
                      static_cast<uint32_t>(std::distance(devices_.begin(), device)), index->rows,
                      index->bytes(), index->idle.seconds(), index->scans, index->passes,
                      index->parts.short_code_bytes(), index->short_codes});
  }
  return listed;
}

DeviceQueue& ResidentIndexes::emptiest_device() {
  return *std::ranges::max_element(devices_, {}, &DeviceQueue::free_bytes);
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
  const size_t capacity = capacity_for(slots);
  std::unique_lock lock(owner_.mutex_);
  // Growing needs the old memory and the new at once. Failing that, the next search loads afresh.
  bool grown = owner_.make_room(index, capacity, when_full);
  lock.unlock();
  try {
    if (grown) {
      std::unique_lock writing(index.tids_mutex);
      index.tids.resize(capacity);
      writing.unlock();
      index.parts.grow(capacity);
    }
  } catch (const std::bad_alloc&) {
    grown = false;
  }
  lock.lock();
  if (!grown) {
    owner_.indexes_.remove(index_);
    return false;
  }
  index.capacity = capacity;
  index.promised_bytes = 0;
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
  index_->may_improve = true;
}

}  // namespace pgexact
