// The half of a device that holds index parts, and makes passes over them.
//
// Only one call at a time may run on a device's index parts, though others may come while a pass
// yields its turn; worker/device_queue.h sees to that. A call returns when its work is done. It
// throws std::bad_alloc when memory or its budget runs out, and DeviceError otherwise.
#pragma once

#include <stdexcept>
#include <string>

#include "codec/codec.h"

namespace pgexact {

class HostPart;
class ShortCoder;
class ShortStore;

// Some of an index's slots, numbered from 0, in a device's memory.
class IndexPart {
 public:
  virtual ~IndexPart() = default;

  // `slots` is the new size, a multiple of slot_group. New slots are free.
  virtual void grow(size_t slots) = 0;
  // A slot for each row, and no slot twice.
  virtual void write(std::span<const uint32_t> slots, const EncodedRows& rows) = 0;
  // Reads rows back as they were written. The code of a slot that was never written is undefined.
  virtual void read(std::span<const uint32_t> slots, RowSpace out) = 0;
  // The same for the slots' values, which are given a slot after another.
  virtual void write_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) = 0;
  virtual void read_values(std::span<const uint32_t> slots, std::span<uint64_t> out) = 0;
  // One pass, over the pass_ranges() of requests that can share it.
  virtual std::vector<Batch> scan(std::span<const ScanRequest> requests) = 0;
  // Whether the request is likely to read so little that sharing a pass would gain nothing. On a
  // device that takes brief passes, several threads may call this and scan() at once.
  virtual bool is_brief(const ScanRequest& /*request*/) { return false; }

  // A part whose PartLimits::short_codes allows them has one of these two, for its short codes.
  // On the cpu device they are ordered into cells, and read the rows where they lie.
  virtual HostPart* on_host() { return nullptr; }
  // On a GPU they lie in a store, which is empty at first. The coder must outlive it.
  virtual std::unique_ptr<ShortStore> make_short_store(const ShortCoder& /*coder*/) {
    throw std::logic_error("the part has no store for short codes");
  }
};

struct ShortCodeTerms {
  size_t least_rows = SIZE_MAX;  // with fewer, they would make no pass quicker
  // In rows of an int8 pass. It allows for real queries, which are less like the rows than a fit's.
  double survivor_cost = 0;
};

struct PartLimits {
  size_t slot_bytes;  // without its values
  // A multiple of slot_group; 0 if the device has no kernel for the codec.
  size_t most_slots;
  ShortCodeTerms short_codes{};
  size_t host_slot_bytes = 0;  // of slot_bytes, those that the device can read from host memory
  size_t growth_slots = max_slots;  // the most to add in one call, if a part grows in place

  bool grows_in_place() const { return growth_slots < max_slots; }
};

class ScanDevice {
 public:
  virtual ~ScanDevice() = default;

  virtual PartLimits limits(const Codec& codec) const = 0;
  // How many brief passes may run at once, beside one of any length.
  virtual size_t most_brief_passes() const { return 0; }
  // Empty at first. Each slot has so many values besides. The codec must outlive it.
  virtual std::unique_ptr<IndexPart> make_part(const Codec& codec, size_t columns) = 0;
  // The same, but its host_slot_bytes are in host memory, and count against that budget.
  virtual std::unique_ptr<IndexPart> make_split_part(const Codec& codec, size_t columns,
                                                     Budget& /*host*/) {
    return make_part(codec, columns);
  }
  // For the cpu device: the same, but its codes are in a file in that folder, and in no budget.
  virtual std::unique_ptr<IndexPart> make_spilled_part(const Codec& /*codec*/, size_t /*columns*/,
                                                       const std::string& /*folder*/) {
    throw OutOfDeviceMemory();
  }
};

}  // namespace pgexact
