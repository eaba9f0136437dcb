// The device that every host has: the codecs' Highway kernels on a pool of threads.
#pragma once

#include <cmath>
#include <limits>

#include "device/device.h"
#include "simd/targets.h"
#include "util/host_limits.h"
#include "util/thread_pool.h"

namespace pgexact {

std::unique_ptr<ScanDevice> make_cpu_scans(ThreadPool& pool, Budget& memory);
std::unique_ptr<JoinDevice> make_cpu_joins(ThreadPool& pool, Budget& memory);
std::unique_ptr<GraphDevice> make_cpu_graphs(ThreadPool& pool, Budget& memory);

// The vectors in a dense block that make_cpu_joins() made, for a GPU that leaves float64 to the
// host.
Rows dense_rows(const VectorBlock& block, Range rows);

class CpuDevice final : public Device {
 public:
  // With one thread it starts none and computes in its caller, which suits a backend.
  explicit CpuDevice(size_t threads, size_t memory_limit = std::numeric_limits<size_t>::max())
      : pool_(threads), memory_(memory_limit) {}

  std::string kind() const override { return "cpu"; }
  std::string name() const override {
    return std::string(simd::targets().front().name) + ", " + std::to_string(pool_.size()) +
           (pool_.size() == 1 ? " thread" : " threads");
  }
  // Threads share cores and memory, so their speeds do not add up.
  double least_speedup() const override {
    return std::sqrt(std::min(pool_.size(), usable_cores()));
  }
  Budget& memory() override { return memory_; }
  ScanDevice& scans() override { return *scans_; }
  JoinDevice& joins() override { return *joins_; }
  GraphDevice* graphs() override { return graphs_.get(); }

 private:
  ThreadPool pool_;
  Budget memory_;
  std::unique_ptr<ScanDevice> scans_ = make_cpu_scans(pool_, memory_);
  std::unique_ptr<JoinDevice> joins_ = make_cpu_joins(pool_, memory_);
  std::unique_ptr<GraphDevice> graphs_ = make_cpu_graphs(pool_, memory_);
};

// The one that a backend computes on.
inline CpuDevice& backend_device() {
  static CpuDevice device(1);
  return device;
}

}  // namespace pgexact
