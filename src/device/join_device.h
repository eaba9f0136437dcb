// The half of a device that compares many vectors with many: memory and kernels for jobs/job.h.
//
// Several threads may call it at once, each with blocks of its own. A call returns when its work is
// done. It throws std::bad_alloc when memory or its budget runs out, and DeviceError otherwise.
#pragma once

#include <stdexcept>

#include "codec/int8/formulas.h"
#include "codec/int8/projection.h"

namespace pgexact {

struct Match {
  uint32_t query;
  uint32_t row;
  double distance;
};

// A device may lay out the codes of the two sides differently.
enum class Side : uint32_t { queries, candidates };

struct BlockSpec {
  Side side;
  Metric metric;
  Shape shape;
  size_t cells;
  bool coded;  // only dense vectors can be
};

class VectorBlock;

struct StoredRows {
  VectorBlock& block;
  Shape shape;
  Range rows;
};

// Vectors in a device's memory, in full and, if asked for, as codes.
class VectorBlock {
 public:
  virtual ~VectorBlock() = default;

  // Stores rows from `first` on. With a coding, also quantises them and fills in their CodeStats.
  virtual void write(size_t first, const Rows& rows, const Coding* coding,
                     std::span<CodeStats> out) = 0;

  // These are for a block with codes.
  virtual void read(Range /*rows*/, std::byte* /*out*/) {}
  // As write(), from another block of the same device.
  virtual void copy(size_t first, const StoredRows& from, const Coding& coding,
                    std::span<CodeStats> out) {
    RowBuffer held(from.shape, from.rows.count);
    from.block.read(from.rows, held.extend(from.rows.count));
    write(first, held.rows(), &coding, out);
  }
  // Quantises stored rows again. A coding of other dimensions spoils the codes of all other rows.
  virtual void encode(Range /*rows*/, const Coding& /*coding*/, std::span<CodeStats> /*out*/) {}
  virtual void set_coefficients(size_t /*first*/,
                                std::span<const RowCoefficients> /*coefficients*/) {}
};

// The first cell of each of a block's sparse rows.
class SparseCells {
 public:
  explicit SparseCells(size_t capacity) : capacity_(capacity) {}

  // Puts these rows after the first `first`. Throws std::length_error if they do not fit.
  std::span<const size_t> place(size_t first, const Rows& rows) {
    const size_t start = cells_.at(first);
    if (start + rows.all_cells() > capacity_) throw std::length_error("too many rows");
    cells_.resize(first);
    for (size_t i = 0; i < rows.count; ++i) cells_.push_back(start + rows.cell_of(i));
    cells_.push_back(start + rows.all_cells());
    return std::span(cells_).subspan(first, rows.count);
  }
  std::span<const size_t> all() const { return std::span(cells_).first(cells_.size() - 1); }

 private:
  size_t capacity_;
  std::vector<size_t> cells_{0};  // and the end of the last
};

// Every pair of a range of one block and a range of another.
struct Pairs {
  Metric metric;
  const VectorBlock& query_block;
  Range queries;
  const VectorBlock& row_block;
  Range rows;
};

// Only each query's k nearest rows matter, of those whose tag is not its own. The spans are of
// whole blocks.
struct Nearest {
  size_t k;
  std::span<const CodeStats> query_stats;  // if there are codes
  std::span<const int64_t> query_tags;     // or none
  std::span<const int64_t> row_tags;

  bool have_equal_tags(size_t query, size_t row) const {
    return !query_tags.empty() && !row_tags.empty() && query_tags[query] == row_tags[row];
  }
};

// What became of the pairs that passed a call's screening.
struct Effort {
  size_t verified = 0;     // had their distance computed
  size_t passed_over = 0;  // were ruled out by their query's k nearest
};

// Rows of a block, sorted into groups.
struct Groups {
  std::span<const uint32_t> members;
  std::span<const uint32_t> ends;  // of each group's members
};

// Kernels work best on a multiple of this many queries.
inline constexpr size_t query_multiple = 192;

// How much one call may do, so that it ends within a few milliseconds.
struct SliceLimits {
  size_t queries;
  size_t coded_work;  // pairs × dimensions, when codes rule most pairs out
  size_t full_work;   // the same, in full precision
  size_t matches;     // at least `queries`
  size_t streams;     // how many threads, taking turns at calls, keep the device busy
  size_t stride = 1;  // how many times k matches a query may have, if the device passes over most
};

// What bears on projecting a job's vectors: rough ratios to the speed of screening.
struct ProjectionCosts {
  double rotation;  // a float32 multiplication on the device, in multiplications of codes
  double fit;       // the same, on the host's threads
  double verify;    // a pair in full, in screenings of a pair
};

// SliceLimits::matches for a device whose streams each keep a list of matches. It keeps those lists
// small beside the device's memory.
inline size_t slice_matches(const Budget& memory, size_t streams) {
  return std::clamp<size_t>(memory.limit() / streams / 512, size_t{1} << 14, size_t{1} << 20);
}

class JoinDevice {
 public:
  virtual ~JoinDevice() = default;

  virtual SliceLimits limits() const = 0;
  virtual ProjectionCosts projection_costs() const = 0;
  // For the part of the device's work that the host does.
  virtual ThreadPool& threads() = 0;

  // Whether it has kernels for such vectors.
  virtual bool takes(Element /*element*/) const { return true; }
  virtual std::unique_ptr<VectorBlock> make_block(const BlockSpec& spec) = 0;

  // Replaces `out` with the pairs whose distance is at or under their query's cutoff, in any
  // order. With `coefficients`, computes only the distances of pairs that may_match(). Both spans
  // start at the first query of the range. May leave out pairs that do not matter to `nearest`, but
  // keeps ties. May return nothing, but only for a slice of more than limits().matches pairs: try a
  // smaller one.
  virtual std::optional<Effort> match(const Pairs& pairs,
                                      std::span<const QueryCoefficients> coefficients,
                                      std::span<const double> cutoffs, const Nearest& nearest,
                                      std::vector<Match>& out) = 0;

  // For dense vectors: the metric's main sum for every pair, a query's pairs together. At most
  // limits().matches.
  virtual void dense_sums(const Pairs& pairs, std::span<double> out) = 0;

  // Adds each dense member to its group's row of `sums`, in order.
  virtual void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) = 0;
};

}  // namespace pgexact
