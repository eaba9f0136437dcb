// The cuda device's graphs and state machines.
#include <mutex>

#include "device/cuda/cuda_device.h"
#include "device/cuda/graph_kernels.h"
#include "device/cuda/resources.h"

namespace pgexact::cuda {
namespace {

constexpr size_t sweeps_per_wait = 4;
// A sweep may settle only one level. By this many, one core would be well on its way.
constexpr size_t most_sweeps = 256;

class CudaGraphs final : public GraphDevice {
 public:
  CudaGraphs(int ordinal, Budget& memory) : stream_(ordinal, memory, Priority::low) {}

  // A graph that is too deep for the sweeps, or has a cycle, is left to the host.
  void find_levels(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) override {
    if (!settles(graph, levels, pause)) pgexact::find_levels(graph, levels, pause);
  }

  void move(const Transitions& table, uint32_t steps, std::span<Machine> machines) override {
    const std::lock_guard lock(turn_);
    DeviceArray<uint64_t> required;
    DeviceArray<Move> moves;
    DeviceArray<Machine> own;
    launch_move(stream_.get(),
                {{required.assign(stream_, table.required), table.required.size()},
                 {moves.assign(stream_, table.moves), table.moves.size()}},
                steps, {own.assign(stream_, machines), machines.size()});
    stream_.download(machines, own.data());
    stream_.finish();
  }

 private:
  bool settles(const Graph& graph, std::span<uint32_t> out, const Pause& pause) {
    const std::lock_guard lock(turn_);
    DeviceArray<Edge> edges;
    DeviceArray<uint32_t> levels;
    DeviceArray<uint32_t> changed;
    const Graph own{graph.spec, {edges.assign(stream_, graph.edges), graph.edges.size()}};
    const size_t at_zero = graph.spec.rule == LevelRule::longest ? out.size() : graph.spec.starts;
    check(cudaMemsetAsync(levels.reserve(stream_, out.size()), 0xff, out.size_bytes(),
                          stream_.get()));
    check(cudaMemsetAsync(levels.data(), 0, at_zero * sizeof(uint32_t), stream_.get()));
    changed.reserve(stream_, 1);
    for (size_t done = 0; done < most_sweeps; done += sweeps_per_wait) {
      pause();
      for (size_t i = 0; i < sweeps_per_wait; ++i) {
        check(cudaMemsetAsync(changed.data(), 0, sizeof(uint32_t), stream_.get()));
        launch_sweep(stream_.get(), own, levels.data(), changed.data());
      }
      uint32_t has_changed = 0;
      stream_.download<uint32_t>({&has_changed, 1}, changed.data());
      stream_.finish();
      if (has_changed != 0) continue;
      stream_.download(out, levels.data());
      stream_.finish();
      return true;
    }
    return false;
  }

  std::mutex turn_;
  Stream stream_;
};

}  // namespace

std::unique_ptr<GraphDevice> make_graphs(int ordinal, Budget& memory) {
  return std::make_unique<CudaGraphs>(ordinal, memory);
}

}  // namespace pgexact::cuda
