#include "worker/resident_index.h"

#include <sys/stat.h>

namespace pgexact {
namespace {

// In seconds. An update that has taken longer is a first upload, and is not worth waiting for.
constexpr double longest_lease_wait = 0.02;
// An update takes as long as a search, so under a stream of writes they come no oftener than this.
constexpr double update_interval = 0.003;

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

// 0 if there is no file, and empty if that is unknown.
std::optional<int64_t> file_bytes(std::string_view path) {
  struct stat file {};
  if (stat(std::string(path).c_str(), &file) == 0) return file.st_size;
  return errno == ENOENT ? std::optional<int64_t>(0) : std::nullopt;
}

}  // namespace

ResidentIndex::ResidentIndex(const ipc::IndexState& state, std::span<DeviceQueue* const> queues,
                             ThreadPool& waiters)
    : id_(state.id),
      path_(state.path),
      queues_(queues),
      codec_(make_codec(id_.codec)),
      parts_(*codec_, columns(), waiters),
      file_bytes_(file_bytes(path()).value_or(0)) {}

std::pair<ResidentIndex::Access, uint64_t> ResidentIndex::request_access(
    const ipc::IndexState& wanted, uint64_t lag) {
  std::unique_lock lock(mutex_);
  if (is_evicted_) return {Access::retry, 0};
  idle_ = {};
  const bool may_lag = change_ > 0 && (is_leased_ || since_update_.seconds() < update_interval);
  // Free slots can be added to an index without a change, so the capacity is compared too.
  if (change_ + (may_lag ? lag : 0) >= wanted.change && capacity_ >= wanted.slots)
    return {Access::granted, change_};
  if (!std::exchange(is_leased_, true)) {
    lease_age_ = {};
    return {Access::leased, change_};
  }
  const double left = longest_lease_wait - lease_age_.seconds();
  if (left <= 0) return {Access::busy, 0};
  lease_ended_.wait_for(lock, std::chrono::duration<double>(left));
  return {Access::retry, 0};
}

DeviceQueue::Answer ResidentIndex::scan(std::span<const ScanRequest> requests, const Pause& pause) {
  const size_t slots = capacity();
  for (const ScanRequest& one : requests)
    ipc::require(one.ranges.back().end() <= slots, "slot out of range");
  DeviceQueue::Answer answer = parts_.scan(requests, pause);
  const std::lock_guard lock(mutex_);
  scans_ += requests.size();
  if (answer.led_pass) ++passes_;
  for (const Batch& batch : answer.batches) {
    short_codes_ += batch.short_codes;
    if (requests[0].recall.is_set()) count_recall(requests[0].recall.share, batch.recall);
  }
  return answer;
}

void ResidentIndex::count_recall(double target, const RecallReport& report) {
  // Any role can name any number of targets.
  constexpr size_t most_targets = 16;
  auto found = std::ranges::find(recall_, target, &ipc::RecallStatus::target);
  if (found == recall_.end()) {
    if (recall_.size() == most_targets) recall_.pop_back();
    found = recall_.insert(recall_.end(), {id_.index, target, 0, 0, 0, 0});
  }
  ++found->searches;
  found->visited += report.visited;
  if (report.kind == RecallReport::Kind::audit) {
    ++found->audited;
    found->measured += report.measured;
  }
  std::rotate(recall_.begin(), found, found + 1);
}

std::vector<ipc::RecallStatus> ResidentIndex::recall_status() const {
  const std::lock_guard lock(mutex_);
  return recall_;
}

void ResidentIndex::find_tids(std::span<const Candidate> candidates, Tid* out) const {
  const std::shared_lock reading(tids_mutex_);
  for (const Candidate candidate : candidates) *out++ = tids_.at(slot_of(candidate));
}

bool ResidentIndex::read(uint64_t change, Range slots, ipc::Cursor out) const {
  std::unique_lock lock(mutex_);
  if (change_ < change) return false;
  const ipc::RowArea area = rows_in(out);
  ipc::require(slots.end() <= capacity_ && slots.count <= area.slots.size(), "slot out of range");
  lock.unlock();
  parts_.read(slots, area.rows, area.values);
  return true;
}

size_t ResidentIndex::capacity() const {
  const std::lock_guard lock(mutex_);
  return capacity_;
}

void ResidentIndex::allocate(const std::string& spill_folder) {
  const std::vector<Home> planned = homes();
  std::unique_lock writing(tids_mutex_);
  tids_.resize(slots_in(planned));
  writing.unlock();
  size_t slots = 0;
  for (size_t i = 0; i < planned.size(); ++i) {
    const Home& home = planned[i];
    if (i == allocated_homes_) {
      DeviceQueue* queue = queues_[home.device];
      parts_.start_part({queue, part_slots(queue->device(), *codec_, home),
                         home.host_slot_bytes > 0 ? &queues_.back()->device().memory() : nullptr,
                         home.short_slot_bytes, home.file_slot_bytes > 0 ? spill_folder : ""});
      ++allocated_homes_;
    }
    parts_.grow(slots += home.slots);
  }
  const std::lock_guard lock(mutex_);
  capacity_ = slots;
}

void ResidentIndex::write(std::span<const uint32_t> slots, const EncodedRows& rows,
                          std::span<const uint64_t> values) {
  parts_.write(slots, rows, values);
  const std::lock_guard writing(tids_mutex_);
  for (size_t i = 0; i < slots.size(); ++i)
    tids_[slots[i]] = tid_in(values[(i + 1) * columns() - 1]);
}

void ResidentIndex::finish_update(uint64_t change, uint64_t rows) {
  const std::lock_guard lock(mutex_);
  change_ = std::max(change_, change);
  rows_ = rows;
  since_update_ = {};
  may_improve_ = true;
}

void ResidentIndex::end_lease() {
  const std::lock_guard lock(mutex_);
  is_leased_ = false;
  lease_ended_.notify_all();
}

SlotsToPlace ResidentIndex::slots_to_place(size_t count) const {
  return {count, codec_->row_size(), columns() * sizeof(uint64_t), !id_.codec.spans_slots()};
}

std::vector<Home> ResidentIndex::homes() const {
  const std::lock_guard lock(mutex_);
  return homes_;
}

void ResidentIndex::set_homes(std::vector<Home> homes) {
  const std::lock_guard lock(mutex_);
  if (homes_.empty()) first_slots_ = slots_in(homes);
  homes_ = std::move(homes);
}

// The bytes that these slots take on the device, without their short codes.
size_t ResidentIndex::slot_bytes_on(size_t device, Range slots) const {
  size_t bytes = 0;
  size_t first = 0;
  for (const Home& home : homes_) {
    const size_t count = slots.within({std::exchange(first, first + home.slots), home.slots}).count;
    if (home.device == device) bytes += count * home.slot_bytes;
    if (device + 1 == queues_.size()) bytes += count * home.host_slot_bytes;
  }
  return bytes;
}

size_t ResidentIndex::allocated_bytes_on(size_t device) const {
  return slot_bytes_on(device, {0, capacity_}) + parts_.short_code_bytes(queues_[device]);
}

Footprint ResidentIndex::footprint(double least_idle_seconds) const {
  const std::lock_guard lock(mutex_);
  Footprint footprint{{}, {}, !is_leased_ && idle_.seconds() >= least_idle_seconds};
  for (size_t device = 0; device < queues_.size(); ++device) {
    footprint.allocated.push_back(allocated_bytes_on(device));
    footprint.promised.push_back(slot_bytes_on(device, {capacity_, max_slots}));
  }
  for (const Home& home : homes_) {
    if (parts_.short_code_bytes(queues_[home.device]) == 0)
      footprint.promised[home.device] += home.slots * home.short_slot_bytes;
  }
  return footprint;
}

bool ResidentIndex::has_outgrown_placement(size_t slots, bool has_several_devices) const {
  const std::lock_guard lock(mutex_);
  return slots > 2 * first_slots_ && !is_leased_ && (has_several_devices || homes_.size() > 1);
}

void ResidentIndex::mark_evicted() {
  const std::lock_guard lock(mutex_);
  is_evicted_ = true;
}

bool ResidentIndex::has_lost_file() {
  // The earlier size is read first, or another caller's newer one would look like a cut.
  std::unique_lock lock(mutex_);
  const int64_t before = file_bytes_;
  lock.unlock();
  const std::optional<int64_t> bytes = file_bytes(path());
  if (!bytes) return false;
  lock.lock();
  file_bytes_ = std::max(file_bytes_, *bytes);
  return *bytes == 0 || *bytes < before;
}

std::function<void()> ResidentIndex::improve() {
  if (!may_improve_.exchange(false)) return nullptr;
  std::function<void()> work = parts_.improve();
  if (work) may_improve_ = true;
  return work;
}

void ResidentIndex::retry_short_codes() {
  if (parts_.wants_step()) may_improve_ = true;
}

bool ResidentIndex::is_loaded() const {
  const std::lock_guard lock(mutex_);
  return change_ > 0;
}

ipc::IndexStatus ResidentIndex::status(bool has_host) const {
  const std::lock_guard lock(mutex_);
  ipc::IndexStatus status{};
  status.index = id_.index;
  status.device = static_cast<uint32_t>(homes_.front().device);
  status.rows = rows_;
  status.idle_seconds = idle_.seconds();
  status.scans = scans_;
  status.passes = passes_;
  status.short_code_bytes = parts_.short_code_bytes();
  status.short_codes = short_codes_;
  status.spilled_bytes = file_bytes_of(homes_);
  for (size_t device = 0; device < queues_.size(); ++device) {
    const size_t bytes = allocated_bytes_on(device);
    status.bytes += bytes;
    if (has_host && device + 1 == queues_.size()) {
      status.host_bytes = bytes;
    } else if (bytes > 0) {
      ++status.devices;
    }
  }
  return status;
}

}  // namespace pgexact
