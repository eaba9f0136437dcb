// An index's rows in the worker: a list of parts, each a range of slots on a device.
//
// The ranges are consecutive from slot 0. Most indexes have one part, and parts on different
// devices are scanned at once. One thread at a time may grow or write; any number may scan or read
// meanwhile.
#pragma once

#include "device/short/short_coded_part.h"
#include "worker/device_queue.h"

namespace pgexact {

class IndexParts {
 public:
  // Where new slots go.
  struct Place {
    DeviceQueue* device;
    size_t part_slots;           // the most that one part may have; a multiple of slot_group
    Budget* host = nullptr;      // if the parts are to be split ones
    size_t reserve = 0;          // as ShortCodedPart takes it
    std::string spill_folder{};  // if the parts' codes are to be in files
  };

  // The codec must outlive this, and so must the threads, which wait for devices.
  IndexParts(const Codec& codec, size_t columns, ThreadPool& threads)
      : codec_(codec), columns_(columns), threads_(&threads) {}
  // For one device.
  IndexParts(const Codec& codec, size_t columns, DeviceQueue& device, size_t part_slots)
      : codec_(codec), columns_(columns), place_{&device, part_slots} {}

  // The next slots start a part there.
  void move_on(const Place& place) {
    place_ = place;
    last_part_grows_ = false;
  }

  // As ShortCodedPart's methods, with slots numbered as the index does.
  void grow(size_t slots);
  void write(std::span<const uint32_t> slots, const EncodedRows& rows,
             std::span<const uint64_t> values = {});
  void read(Range slots, RowSpace out, std::span<uint64_t> values = {}) const;
  DeviceQueue::Answer scan(
      std::span<const ScanRequest> requests, const Pause& pause = [] {}) const;
  // The next step of the first part that has one.
  std::function<void()> improve();
  bool lacks_memory() const;                                           // in any part
  size_t short_code_bytes(const DeviceQueue* device = nullptr) const;  // on it, or on all

 private:
  struct Part {
    DeviceQueue* device;
    Range slots;
    std::shared_ptr<ShortCodedPart> rows;
  };

  std::vector<Part> parts() const;
  Part make_part(size_t first) const;
  static DeviceQueue::Answer scan_part(const Part& part, std::span<const ScanRequest> requests,
                                       size_t tokens, const Pause& pause);

  const Codec& codec_;
  size_t columns_;
  ThreadPool* threads_ = nullptr;
  Place place_{};
  bool last_part_grows_ = false;
  mutable std::mutex mutex_;
  std::vector<Part> parts_;
};

}  // namespace pgexact
