// What a piece of hardware supplies: memory and kernels. The algorithms are in core.
//
// A device may be used from several threads at once, each with blocks of its own. Calls return
// when their work is done. They throw std::bad_alloc when memory or its budget runs out, and
// DeviceError for anything else.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "codec/int8/int8_codec.h"
#include "codec/int8/quantiser.h"
#include "util/memory.h"
#include "vector/metric.h"
#include "vector/rows.h"

namespace pgexact {

// The device can no longer be trusted; its process should exit.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Match {
  uint32_t query;
  uint32_t row;
  double distance;
};

// A device may lay out the codes of the two sides differently.
enum class Side : uint32_t { queries, candidates };

// A fixed number of vectors in a device's memory, in full and, if asked for, as codes.
class VectorBlock {
 public:
  virtual ~VectorBlock() = default;

  // With a centre, also quantises the rows, and reports on each.
  virtual void write(size_t first, const Rows& rows, const Centre* centre,
                     std::span<CodeStats> out) = 0;
  virtual void set_coefficients(size_t first, std::span<const RowCoefficients> coefficients) = 0;
};

// Every pair of a range of one block and a range of another.
struct Pairs {
  Metric metric;
  const VectorBlock& query_block;
  Range queries;
  const VectorBlock& row_block;
  Range rows;
};

// Rows of a block, sorted into groups.
struct Groups {
  std::span<const uint32_t> members;
  std::span<const uint32_t> ends;  // of each group's members
};

// Index rows and the slots that they go to. No slot comes twice.
struct SlotRows {
  std::span<const uint32_t> slots;
  std::span<const RowCoefficients> coefficients;
  std::span<const int8_t> codes;
};

// A copy of an index's codes in a device's memory. Of all a device's replicas, only one may be in a
// call at a time.
class IndexPart {
 public:
  virtual ~IndexPart() = default;

  virtual size_t bytes_for(size_t slots) const = 0;
  // To a multiple of slot_group. New slots are free.
  virtual void grow(size_t slots) = 0;
  virtual void write(const SlotRows& rows) = 0;
  // Gives back what was written. The codes of a slot that never was are undefined.
  virtual void read(size_t first_slot, std::span<RowCoefficients> coefficients, int8_t* codes) = 0;
  // One pass for all the requests, whose segments must start at the same slots. A segment is
  // scanned as far as any of them asks.
  virtual std::vector<Batch> scan(std::span<const ScanRequest> requests) = 0;

 protected:
  static Range slots_of(std::span<const ScanRequest> requests, size_t segment) {
    uint32_t end = 0;
    for (const ScanRequest& one : requests) end = std::max(end, one.segments[segment].end_slot);
    const size_t first = requests[0].segments[segment].first_slot;
    return {first, end - first};
  }
};

// How much one call may do, so that it ends within a few milliseconds.
struct SliceLimits {
  size_t queries;
  size_t coded_work;  // pairs × dimensions, when codes rule most pairs out
  size_t full_work;   // the same, in full precision
  size_t matches;     // at least `queries`
  size_t streams;     // how many threads, taking turns at calls, keep the device busy
};

// SliceLimits::matches for a device that keeps lists of them, so that those stay a small part of
// its memory.
inline size_t slice_matches(const Budget& memory, size_t streams) {
  return std::clamp<size_t>(memory.limit() / streams / 512, size_t{1} << 14, size_t{1} << 20);
}

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string kind() const = 0;  // as pgexact.device spells it
  virtual std::string name() const = 0;
  virtual std::string driver() const { return ""; }
  virtual Budget& memory() = 0;
  virtual SliceLimits limits() const = 0;

  virtual std::unique_ptr<VectorBlock> make_block(Side side, Shape shape, size_t rows,
                                                  bool coded) = 0;

  // Replaces `out` with the pairs whose distance is at or under their query's cutoff, in any
  // order. With `coefficients`, computes only the distances of pairs that may_match(). Both spans
  // start at the first query of the range. May return false, but only for a slice of more than
  // limits().matches pairs: try a smaller one.
  virtual bool match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
                     std::span<const double> cutoffs, std::vector<Match>& out) = 0;

  // The metric's main sum for every pair, a query's pairs together. At most limits().matches.
  virtual void dense_sums(const Pairs& pairs, std::span<double> out) = 0;

  // Adds each member to its group's row of `sums`, in order.
  virtual void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) = 0;

  virtual std::unique_ptr<IndexPart> make_part(size_t dims) = 0;
  // The most that one part can hold, however much memory is free. A multiple of slot_group.
  virtual size_t most_slots(size_t /*dims*/) const { return max_slots; }

  // Speeds up copies from this host memory until the result is dropped. Empty if it cannot.
  virtual std::shared_ptr<void> pin(std::span<std::byte> /*memory*/) { return nullptr; }
};

}  // namespace pgexact
