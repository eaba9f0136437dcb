// Collectors that turn the results of a join's steps into SQL rows or a matrix. A collector has one
// block of queries at a time, and take() is called only between begin_block() and end_block(). The
// rows of a block that has ended can wait until the device is at work on the next.
#pragma once

#include <functional>
#include <optional>

#include "extension/functions/jobs/keys.h"
#include "extension/functions/jobs/placed_job.h"
#include "jobs/top_k.h"

namespace pgexact {

// A block of a join's queries.
struct QueryBlock {
  Range queries;
  const KeyList& query_keys;  // from its first query
  const KeyList& row_keys;
};

class JoinCollector : public Collector {
 public:
  virtual void begin_block(const QueryBlock& block) { block_.emplace(block); }
  virtual void end_block() {}
  // Follows each end_block(), before the next. The block's keys must last until then.
  virtual void emit_ended_block() {}

 protected:
  std::optional<QueryBlock> block_;
};

// Keeps each query's k nearest rows, and emits them in order once its block has ended.
class NeighbourCollector final : public JoinCollector {
 public:
  using Emit = std::function<void(Datum query, Datum row, int32 rank, double distance)>;

  NeighbourCollector(size_t k, Emit emit) : k_(k), emit_(std::move(emit)) {}

  size_t k() const override { return k_; }
  std::span<const double> cutoffs(Range queries) override;
  void take(const StepResult& result, const Area& area) override;
  void begin_block(const QueryBlock& block) override;
  void end_block() override;
  void emit_ended_block() override;

 private:
  size_t k_;
  Emit emit_;
  TopK best_{0, 1};
  std::optional<std::pair<QueryBlock, TopK>> ended_;
};

// Gives every query the same cutoff.
class SameCutoffs {
 public:
  explicit SameCutoffs(double cutoff) : cutoff_(cutoff) {}

  std::span<const double> of(Range queries) {
    repeated_.resize(queries.count, cutoff_);
    return repeated_;
  }

 private:
  double cutoff_;
  std::vector<double> repeated_;
};

// Emits each pair at or under a distance as it is found.
class PairCollector final : public JoinCollector {
 public:
  using Emit = std::function<void(Datum query, Datum row, double distance)>;

  PairCollector(double max_distance, Emit emit) : cutoffs_(max_distance), emit_(std::move(emit)) {}

  std::span<const double> cutoffs(Range queries) override { return cutoffs_.of(queries); }
  void take(const StepResult& result, const Area& area) override;

 private:
  SameCutoffs cutoffs_;
  Emit emit_;
};

// Fills a row-major matrix. Raises 22003 for a value that overflowed.
class ValueCollector final : public JoinCollector {
 public:
  ValueCollector(float* matrix, size_t columns) : matrix_(matrix), columns_(columns) {}

  void take(const StepResult& result, const Area& area) override;

 private:
  float* matrix_;
  size_t columns_;
};

}  // namespace pgexact
