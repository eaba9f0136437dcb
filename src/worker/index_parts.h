// An index's rows in the worker: a list of parts, each a range of slots on a device.
//
// The ranges are consecutive from slot 0. A part is as long as its device's buffers allow, so most
// indexes have one. One thread at a time may grow or write; any number may scan or read meanwhile.
#pragma once

#include "device/short/short_coded_part.h"
#include "worker/device_queue.h"

namespace pgexact {

class IndexParts {
 public:
  // The codec must outlive this. `part_slots` is a multiple of slot_group.
  IndexParts(const Codec& codec, size_t columns, DeviceQueue& device, size_t part_slots)
      : codec_(codec), columns_(columns), device_(device), part_slots_(part_slots) {}

  // As ShortCodedPart's methods, with slots numbered as the index does.
  void grow(size_t slots);
  void write(std::span<const uint32_t> slots, const EncodedRows& rows,
             std::span<const uint64_t> values = {});
  void read(Range slots, RowSpace out, std::span<uint64_t> values = {}) const;
  DeviceQueue::Answer scan(std::span<const ScanRequest> requests) const;
  // The next step of the first part that has one.
  std::function<void()> improve();
  size_t short_code_bytes() const;

 private:
  struct Part {
    DeviceQueue* device;
    Range slots;
    std::shared_ptr<ShortCodedPart> rows;
  };

  std::vector<Part> parts() const;
  Part make_part(size_t first) const;
  static DeviceQueue::Answer scan_part(const Part& part, std::span<const ScanRequest> requests);

  const Codec& codec_;
  size_t columns_;
  DeviceQueue& device_;  // for new parts
  size_t part_slots_;
  mutable std::mutex mutex_;
  std::vector<Part> parts_;
};

}  // namespace pgexact
