#include "worker/resident_indexes.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <shared_mutex>

#include "worker/index_parts.h"

namespace pgexact {
namespace {

using ipc::Outcome;

// An update that has taken longer is an upload, and is not worth waiting for.
constexpr double longest_wait = 0.02;
// Loading costs more than a scan in the backend, so two indexes must not keep evicting each other.
constexpr double recent_use = 2;

// Room to grow, so that a copy is moved rarely.
size_t capacity_for(size_t slots) { return round_up(slots + slots / 16 + 1, slot_group); }

size_t free_bytes(const Card& card) {
  const Budget& memory = card.device->memory();
  return memory.limit() - memory.used();
}

}  // namespace

// Guarded by the mutex, but for the part, which the card's queue guards, and the TIDs.
struct ResidentIndexes::Copy : std::enable_shared_from_this<Copy> {
  ipc::IndexId key;
  ipc::Text<128> path;
  Card* card = nullptr;
  std::unique_ptr<IndexPart> part;
  std::shared_mutex tids_mutex;
  std::vector<format::Tid> tids;  // by slot
  size_t capacity = 0;
  size_t promised_bytes = 0;  // of an upload that has not allocated yet
  uint64_t change = 0;
  uint64_t rows = 0;
  bool leased = false;
  Stopwatch lease_age;
  Stopwatch idle;
  uint64_t scans = 0;
  uint64_t passes = 0;
};

ResidentIndexes::Lookup ResidentIndexes::find(const ipc::IndexState& index) {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto found =
        std::ranges::find_if(copies_, [&](const auto& copy) { return copy->key == index.key; });
    if (found != copies_.end()) copies_.splice(copies_.end(), copies_, found);
    const std::shared_ptr<Copy> copy = found != copies_.end() ? *found : create(index);
    if (copy == nullptr) return {Outcome::no_room};
    copy->idle = {};
    // A list page adds slots, all free, and counts as no change.
    if (copy->change >= index.change && copy->capacity >= index.slots) return {Outcome::done, copy};
    if (!copy->leased) {
      auto lease = std::make_unique<Lease>(*this, copy);
      copy->leased = true;
      copy->lease_age = {};
      return {Outcome::stale, nullptr, std::move(lease), copy->change};
    }
    const double left = longest_wait - copy->lease_age.seconds();
    if (left <= 0) return {Outcome::busy};
    lease_ended_.wait_for(lock, std::chrono::duration<double>(left));
  }
}

std::shared_ptr<ResidentIndexes::Copy> ResidentIndexes::create(const ipc::IndexState& index) {
  // An index truncated in place keeps its file, so sweep() would miss its earlier build.
  copies_.remove_if([&](const auto& copy) { return copy->path.view() == index.path.view(); });
  auto copy = std::make_shared<Copy>();
  copy->key = index.key;
  copy->path = index.path;
  const auto room = [&](const Card& card) {
    auto bytes = static_cast<double>(free_bytes(card));
    for (const auto& other : copies_) {
      if (other->card == &card) bytes -= static_cast<double>(other->promised_bytes);
    }
    return bytes;
  };
  copy->card = &*std::ranges::max_element(cards_, {}, room);
  Device& device = *copy->card->device;
  copy->part = make_split_replica(device, index.key.dims, device.most_slots(index.key.dims));
  copy->promised_bytes = copy->part->bytes_for(capacity_for(index.slots));
  if (!make_room(*copy->card, copy->promised_bytes, nullptr, index.insist != 0)) return nullptr;
  return copies_.emplace_back(copy);
}

// Evicts nothing unless that makes enough room. A sixteenth of the card is left for scratch.
bool ResidentIndexes::make_room(Card& card, size_t bytes, const Copy* spared, bool insist) {
  const size_t needed = bytes + card.device->memory().limit() / 16;
  size_t available = free_bytes(card);
  std::vector<const Copy*> victims;
  for (const auto& copy : copies_) {
    if (available >= needed) break;
    if (copy->card != &card || copy.get() == spared || copy->leased) continue;
    if (!insist && copy->idle.seconds() < recent_use) break;
    available += copy->part->bytes_for(copy->capacity);
    victims.push_back(copy.get());
  }
  if (available < needed) return false;
  copies_.remove_if([&](const auto& copy) { return std::ranges::count(victims, copy.get()) > 0; });
  return true;
}

DeviceQueue::Answer ResidentIndexes::scan(Copy& copy, std::span<const ScanRequest> requests) {
  {
    const std::lock_guard lock(mutex_);
    for (const ScanRequest& one : requests) {
      ipc::require(one.segments.back().end_slot <= copy.capacity, "scan is past the copy's end");
    }
  }
  DeviceQueue::Answer answer = copy.card->queue.scan(*copy.part, requests);
  const std::lock_guard lock(mutex_);
  copy.scans += requests.size();
  if (answer.led_pass) ++copy.passes;
  return answer;
}

void ResidentIndexes::find_tids(Copy& copy, std::span<const Candidate> candidates,
                                format::Tid* out) {
  const std::shared_lock reading(copy.tids_mutex);
  for (const Candidate candidate : candidates) *out++ = copy.tids.at(slot_of(candidate));
}

bool ResidentIndexes::read(const ipc::IndexState& index, size_t first_slot,
                           std::span<RowCoefficients> coefficients, format::Tid* tids,
                           int8_t* codes) {
  std::unique_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(copies_, [&](const auto& copy) { return copy->key == index.key; });
  if (found == copies_.end() || (*found)->change < index.change) return false;
  const std::shared_ptr<Copy> copy = (*found)->shared_from_this();  // it may be evicted meanwhile
  ipc::require(first_slot + coefficients.size() <= copy->capacity, "slot out of range");
  lock.unlock();
  if (!coefficients.empty())
    copy->card->queue.change([&] { copy->part->read(first_slot, coefficients, codes); });
  const std::shared_lock reading(copy->tids_mutex);
  std::ranges::copy(std::span(copy->tids).subspan(first_slot, coefficients.size()), tids);
  return true;
}

bool ResidentIndexes::evict(uint32_t database, uint32_t index) {
  const std::lock_guard lock(mutex_);
  return copies_.remove_if([&](const auto& copy) {
    return copy->key.database.oid == database && copy->key.index == index;
  }) > 0;
}

bool ResidentIndexes::evict_oldest(const Card& card) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(copies_, [&](const auto& copy) {
    return copy->card == &card && copy->idle.seconds() >= recent_use;
  });
  if (found == copies_.end()) return false;
  copies_.erase(found);
  return true;
}

void ResidentIndexes::sweep() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Copy>> held(copies_.begin(), copies_.end());
  lock.unlock();
  for (const std::shared_ptr<Copy>& copy : held) {
    struct stat file {};
    const std::string path(copy->path.view());
    if (stat(path.c_str(), &file) == 0 ? file.st_size > 0 : errno != ENOENT) continue;
    const std::lock_guard removing(mutex_);
    copies_.remove(copy);
  }
}

std::vector<ipc::ResidentIndex> ResidentIndexes::list(ipc::DatabaseId database) {
  const std::lock_guard lock(mutex_);
  std::vector<ipc::ResidentIndex> listed;
  for (const auto& copy : copies_) {
    if (copy->key.database != database || copy->change == 0) continue;
    const auto card = std::ranges::find_if(cards_, [&](Card& one) { return &one == copy->card; });
    listed.push_back({copy->key.index, static_cast<uint32_t>(std::distance(cards_.begin(), card)),
                      copy->rows, copy->part->bytes_for(copy->capacity), copy->idle.seconds(),
                      copy->scans, copy->passes});
  }
  return listed;
}

Card& ResidentIndexes::emptiest_card() { return *std::ranges::max_element(cards_, {}, free_bytes); }

ResidentIndexes::Lease::~Lease() {
  const std::lock_guard lock(owner_.mutex_);
  copy_->leased = false;
  // A first upload that was given up is of no use to the next one.
  if (copy_->change == 0) owner_.copies_.remove(copy_);
  owner_.lease_ended_.notify_all();
}

size_t ResidentIndexes::Lease::dims() const { return copy_->key.dims; }

bool ResidentIndexes::Lease::write(size_t slots, const SlotRows& rows,
                                   std::span<const format::Tid> tids, bool insist) {
  Copy& copy = *copy_;
  // Only the lease's holder changes the capacity.
  if (slots > copy.capacity) {
    const size_t capacity = capacity_for(slots);
    std::unique_lock lock(owner_.mutex_);
    // Growing needs the old memory and the new at once. Failing that, the next scan loads afresh.
    bool grown = owner_.make_room(*copy.card, copy.part->bytes_for(capacity), &copy, insist);
    lock.unlock();
    try {
      if (grown) {
        std::unique_lock writing(copy.tids_mutex);
        copy.tids.resize(capacity);
        writing.unlock();
        copy.card->queue.change([&] { copy.part->grow(capacity); });
      }
    } catch (const std::bad_alloc&) {
      grown = false;
    }
    lock.lock();
    if (!grown) {
      owner_.copies_.remove(copy_);
      return false;
    }
    copy.capacity = capacity;
    copy.promised_bytes = 0;
  }
  if (!rows.slots.empty()) copy.card->queue.change([&] { copy.part->write(rows); });
  const std::lock_guard writing(copy.tids_mutex);
  for (size_t i = 0; i < rows.slots.size(); ++i) copy.tids[rows.slots[i]] = tids[i];
  return true;
}

void ResidentIndexes::Lease::finish(uint64_t change, uint64_t rows) {
  const std::lock_guard lock(owner_.mutex_);
  copy_->change = std::max(copy_->change, change);
  copy_->rows = rows;
}

}  // namespace pgexact
