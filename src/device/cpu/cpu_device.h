// The device that every host has: the Highway kernels on a pool of threads.
#pragma once

#include <limits>

#include "device/cpu/cpu_scans.h"
#include "device/device.h"
#include "util/thread_pool.h"

namespace pgexact {

class CpuDevice final : public Device {
 public:
  // With one thread it starts none, and computes in its caller.
  explicit CpuDevice(size_t threads, size_t memory_limit = std::numeric_limits<size_t>::max())
      : pool_(threads), memory_(memory_limit) {}

  std::string kind() const override { return "cpu"; }
  std::string name() const override;
  Budget& memory() override { return memory_; }
  SliceLimits limits() const override;

  std::unique_ptr<VectorBlock> make_block(Side side, Shape shape, size_t rows, bool coded) override;
  bool match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
             std::span<const double> cutoffs, std::vector<Match>& out) override;
  void dense_sums(const Pairs& pairs, std::span<double> out) override;
  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override;
  std::unique_ptr<IndexPart> make_part(size_t dims) override {
    return make_cpu_replica(pool_, memory_, dims);
  }

 private:
  ThreadPool pool_;
  Budget memory_;
};

}  // namespace pgexact
