// What short codes need of an index part whose rows are in the host's memory, or mapped into it.
//
// It takes calls as the part does.
#pragma once

#include "codec/codec.h"

namespace pgexact {

// Whether a pass runs this request's sieve itself.
using RunsSieve = std::function<bool(const ScanRequest&)>;

class HostPart {
 public:
  virtual ~HostPart() = default;

  // These two are for all the slots, and hold until the part grows.
  virtual EncodedRows rows() const = 0;
  virtual ValueTable values() const = 0;

  // Makes a pass that reads few of the int8 rows, out of order. The sieves that it does not run
  // itself are run first, and reach it as masks.
  virtual std::vector<Batch> scan_scattered(std::span<const ScanRequest> requests,
                                            const RunsSieve& runs_sieve, const Scan& pass) = 0;
};

}  // namespace pgexact
