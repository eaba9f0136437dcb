// The cpu device's blocks for joins. Each kind of vector has its own layout and kernel.
#pragma once

#include "device/join_device.h"

namespace pgexact {

// One thread's rectangle of a call's pairs.
struct PairPart {
  const Pairs& pairs;
  Range queries;
  Range rows;
  // These two start at the first of all the call's queries.
  std::span<const QueryCoefficients> coefficients;
  std::span<const double> cutoffs;

  double cutoff(size_t query) const { return cutoffs[query - pairs.queries.first]; }
  void offer(size_t query, size_t row, double distance, std::vector<Match>& out) const {
    if (distance <= cutoff(query))
      out.push_back({static_cast<uint32_t>(query), static_cast<uint32_t>(row), distance});
  }
  // The pairs' block of queries, which is of the kind that goes with their rows.
  template <class Block>
  const Block& query_block() const {
    return static_cast<const Block&>(pairs.query_block);
  }
};

class CpuBlock : public VectorBlock {
 public:
  explicit CpuBlock(Shape shape) : shape_(shape) {}

  Shape shape() const { return shape_; }
  // For a block of candidates. Returns how many pairs it compared in full.
  virtual size_t match(const PairPart& part, std::vector<Match>& out) const = 0;

 private:
  Shape shape_;
};

std::unique_ptr<CpuBlock> make_bit_block(const BlockSpec& spec, Budget& memory);
std::unique_ptr<CpuBlock> make_pattern_block(const BlockSpec& spec, Budget& memory);
std::unique_ptr<CpuBlock> make_sparse_block(const BlockSpec& spec, Budget& memory,
                                            ThreadPool& pool);

}  // namespace pgexact
