// What a join does with the results of its steps.
#pragma once

#include <functional>
#include <optional>

#include "core/job.h"
#include "extension/jobs/keys.h"

namespace pgexact {

class Collector {
 public:
  virtual ~Collector() = default;

  // How many neighbours a query wants; 0 if it wants a value for every row.
  virtual size_t k() const { return 0; }
  virtual std::span<const double> cutoffs() const { return {}; }

  // These number the queries, and the rows, from the start of their input.
  virtual void begin_block(Range queries) = 0;
  virtual void take(const StepResult& result, size_t first_query_in_block, Range rows) = 0;
  virtual void end_block(const KeyList& /*block_keys*/, const KeyList& /*row_keys*/) {}
};

// Keeps each query's k nearest rows, and emits them in order when its block ends.
class NeighbourCollector final : public Collector {
 public:
  using Emit = std::function<void(Datum query, Datum row, int32 rank, double distance)>;

  // Raises 22023 if k is below 1.
  NeighbourCollector(int32 k, Emit emit);

  size_t k() const override { return k_; }
  std::span<const double> cutoffs() const override { return best_.cutoffs(); }
  void begin_block(Range queries) override { best_ = TopK(queries.count, k_); }
  void take(const StepResult& result, size_t first_query_in_block, Range rows) override;
  void end_block(const KeyList& block_keys, const KeyList& row_keys) override;

 private:
  size_t k_;
  Emit emit_;
  TopK best_{0, 1};
};

// Fills a row-major matrix. Raises 22003 for a value that overflowed.
class ValueCollector final : public Collector {
 public:
  ValueCollector(float* matrix, size_t columns) : matrix_(matrix), columns_(columns) {}

  void begin_block(Range queries) override { block_ = queries; }
  void take(const StepResult& result, size_t first_query_in_block, Range rows) override;

 private:
  float* matrix_;
  size_t columns_;
  Range block_;
};

}  // namespace pgexact
