// The short codes of one index part, in a GPU's memory, and the pass over them.
//
// It takes calls as its part does, and must not outlive it. It has the part's slots, once grow()
// has been called after the part's own.
#pragma once

#include "codec/short/short_coder.h"
#include "device/scan_device.h"

namespace pgexact {

// Empty for a request that the pass left to the int8 codes.
using ShortBatches = std::vector<std::optional<Batch>>;

class ShortStore {
 public:
  virtual ~ShortStore() = default;

  // New blocks are undefined until they are written.
  virtual void grow(size_t blocks) = 0;
  // Stores blocks under these numbers. With no codes, it stores only what their rows share.
  virtual void write(std::span<const uint32_t> numbers, std::span<const ShortBlock> blocks,
                     std::span<const std::byte> codes) = 0;

  // Whether a pass for these requests would be quicker than one over the int8 codes, if few rows
  // survived.
  virtual bool suits(std::span<const ScanRequest> requests) const = 0;
  // For requests that it suits. A batch is the one that the int8 codes give for the same limit.
  virtual ShortBatches scan(std::span<const ScanRequest> requests) = 0;
};

}  // namespace pgexact
