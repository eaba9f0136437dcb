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
  // Where and how new parts are made.
  struct Place {
    DeviceQueue* device;
    size_t part_slots;           // the most that one part may have; a multiple of slot_group
    Budget* host = nullptr;      // if their int8 codes are to be in host memory
    size_t reserve = 0;          // bytes that are set aside for each slot's short code
    std::string spill_folder{};  // if their int8 codes are to be in spill files
  };

  // The codec must outlive this, and so must the threads, on which a scan waits for several
  // devices.
  IndexParts(const Codec& codec, size_t columns, ThreadPool& threads)
      : codec_(codec), columns_(columns), threads_(&threads) {}
  // For parts that are all on one device.
  IndexParts(const Codec& codec, size_t columns, DeviceQueue& device, size_t part_slots)
      : codec_(codec), columns_(columns), place_{&device, part_slots} {}

  // The next slots that are added start a new part, in that place.
  void start_part(const Place& place) {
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
  // The next step towards short codes, of the first part that has one to take.
  std::function<void()> improve();
  bool wants_step() const;                                             // in any part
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
  mutable std::mutex mutex_;  // guards parts_, except for reads by the thread that grows and writes
  std::vector<Part> parts_;
};

}  // namespace pgexact
