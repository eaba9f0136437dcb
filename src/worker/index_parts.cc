#include "worker/index_parts.h"

#include <numeric>

#include "util/stopwatch.h"

namespace pgexact {
namespace {

// Adds `by` to a candidate's slot. A slot that would leave the range is clamped, which keeps its
// order among the part's candidates.
Candidate shifted(Candidate candidate, int64_t by) {
  if (candidate == no_candidate) return candidate;
  const int64_t slot = std::clamp<int64_t>(slot_of(candidate) + by, 0, UINT32_MAX - 1);
  return candidate - slot_of(candidate) + static_cast<uint64_t>(slot);
}

}  // namespace

std::vector<IndexParts::Part> IndexParts::parts() const {
  const std::lock_guard lock(mutex_);
  return parts_;
}

IndexParts::Part IndexParts::make_part(size_t first) const {
  Device& device = place_.device->device();
  ScanDevice& scans = device.scans();
  std::unique_ptr<IndexPart> plain;
  if (place_.host != nullptr) {
    plain = scans.make_split_part(codec_, columns_, *place_.host);
  } else if (!place_.spill_folder.empty()) {
    plain = scans.make_spilled_part(codec_, columns_, place_.spill_folder);
  } else {
    plain = scans.make_part(codec_, columns_);
  }
  return {place_.device,
          {first, 0},
          std::make_shared<ShortCodedPart>(device, std::move(plain), codec_.row_size(),
                                           scans.limits(codec_).short_codes, place_.reserve)};
}

void IndexParts::grow(size_t slots) {
  std::vector<Part> grown = parts();
  for (size_t end = grown.empty() ? 0 : grown.back().slots.end(); end < slots;
       end = grown.back().slots.end()) {
    if (!std::exchange(last_part_grows_, true) || grown.back().slots.count == place_.part_slots)
      grown.push_back(make_part(end));
    Part& part = grown.back();
    const size_t most_added = part.device->device().scans().limits(codec_).growth_slots;
    const size_t count =
        std::min({place_.part_slots, slots - part.slots.first, part.slots.count + most_added});
    part.device->grow(*part.rows, count);
    part.slots.count = count;
  }
  const std::lock_guard lock(mutex_);
  parts_ = std::move(grown);
}

void IndexParts::write(std::span<const uint32_t> slots, const EncodedRows& rows,
                       std::span<const uint64_t> values) {
  std::vector<uint32_t> own;
  for (size_t done = 0; done < slots.size(); done += own.size()) {
    const auto ends_before = [&](const Part& one) { return one.slots.end() <= slots[done]; };
    const Part& part = parts_.at(static_cast<size_t>(std::ranges::count_if(parts_, ends_before)));
    own.clear();
    for (const uint32_t slot : slots.subspan(done)) {
      if (slot - part.slots.first >= part.slots.count) break;
      own.push_back(static_cast<uint32_t>(slot - part.slots.first));
    }
    part.device->change([&] {
      part.rows->write(own, rows.slice({done, own.size()}));
      if (columns_ > 0)
        part.rows->write_values(own, values.subspan(done * columns_, own.size() * columns_));
    });
  }
}

void IndexParts::read(Range slots, RowSpace out, std::span<uint64_t> values) const {
  for (const Part& part : parts()) {
    const Range shared = slots.within(part.slots);
    if (shared.count == 0) continue;
    std::vector<uint32_t> own(shared.count);
    std::iota(own.begin(), own.end(), static_cast<uint32_t>(shared.first - part.slots.first));
    part.device->change([&] {
      part.rows->read(own, out.from(shared.first - slots.first));
      if (columns_ > 0)
        part.rows->read_values(
            own, values.subspan((shared.first - slots.first) * columns_, own.size() * columns_));
    });
  }
}

std::function<void()> IndexParts::improve() {
  std::function<void()> work;
  for (const Part& part : parts()) {
    if (work) break;
    part.device->change_in_background([&] {
      const Stopwatch held;
      work = part.rows->improve(
          [&] { return part.device->may_keep_device(*part.rows, held.seconds()); });
    });
  }
  return work;
}

bool IndexParts::wants_step() const {
  return std::ranges::any_of(parts(), [](const Part& part) { return part.rows->wants_step(); });
}

size_t IndexParts::short_code_bytes(const DeviceQueue* device) const {
  size_t bytes = 0;
  for (const Part& part : parts()) {
    if (device == nullptr || device == part.device) bytes += part.rows->short_code_bytes();
  }
  return bytes;
}

DeviceQueue::Answer IndexParts::scan(std::span<const ScanRequest> requests,
                                     const Pause& pause) const {
  const size_t tokens = requests[0].query(0).size() / codec_.query_size();
  const std::vector<Part> all = parts();
  if (all.size() == 1) return all[0].device->scan(*all[0].rows, requests, tokens, pause);
  std::vector<DeviceQueue*> devices;
  for (const Part& part : all) {
    if (std::ranges::count(devices, part.device) == 0) devices.push_back(part.device);
  }
  std::vector<DeviceQueue::Answer> answers(all.size());
  const auto scan_on = [&](size_t device) {
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].device == devices[device]) answers[i] = scan_part(all[i], requests, tokens, pause);
    }
  };
  if (threads_ != nullptr) {
    threads_->run(devices.size(), scan_on);
  } else {
    scan_on(0);
  }
  std::vector<Selector> merged = selectors_for(requests);
  DeviceQueue::Answer answer;
  for (const DeviceQueue::Answer& own : answers) {
    for (size_t i = 0; i < own.batches.size(); ++i) merged[i].merge(own.batches[i]);
  }
  answer.led_pass = answers[0].led_pass;
  answer.batches = take_batches(merged);
  return answer;
}

// Returns no batches if the requests name none of the part's slots.
DeviceQueue::Answer IndexParts::scan_part(const Part& part, std::span<const ScanRequest> requests,
                                          size_t tokens, const Pause& pause) {
  const size_t first = part.slots.first;
  size_t skipped = 0;
  std::vector<Range> ranges;
  for (const Range range : pass_ranges(requests)) {
    const Range shared = range.within(part.slots);
    if (range.end() <= first) {
      ++skipped;
    } else if (range.first < part.slots.end()) {
      ranges.push_back({shared.first - first, shared.count});
    }
  }
  if (ranges.empty()) return {};
  std::vector<ScanRequest> own;
  for (const ScanRequest& request : requests) {
    const size_t size = request.query(0).size();
    own.push_back({ranges, request.queries.subspan(skipped * size, ranges.size() * size),
                   shifted(request.from, -static_cast<int64_t>(first)), request.wanted,
                   request.mask.from(first), request.enough, request.sieve});
  }
  pause();
  DeviceQueue::Answer answer = part.device->scan(*part.rows, own, tokens, pause);
  for (Batch& batch : answer.batches) {
    for (Candidate& candidate : batch.candidates) candidate += first;
    batch.limit = shifted(batch.limit, static_cast<int64_t>(first));
  }
  return answer;
}

}  // namespace pgexact
