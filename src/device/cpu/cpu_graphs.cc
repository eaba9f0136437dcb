// The cpu device's graphs and state machines.
#include "device/cpu/cpu_device.h"
#include "graph/machine_kernel.h"

namespace pgexact {
namespace {

class CpuGraphs final : public GraphDevice {
 public:
  CpuGraphs(ThreadPool& pool, Budget& memory) : pool_(pool), memory_(memory) {}

  void find_levels(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) override {
    const Budget::Share share = memory_.take(level_bytes(graph));
    pgexact::find_levels(graph, levels, pause);
  }

  void move(const Transitions& table, uint32_t steps, std::span<Machine> machines) override {
    const size_t share = divide_up(size_t{1} << 14, steps);
    pool_.run(divide_up(machines.size(), share), [&](size_t i) {
      const Range own = Range{i * share, share}.within({0, machines.size()});
      simd::move_machines(table, steps, machines.subspan(own.first, own.count));
    });
  }

 private:
  ThreadPool& pool_;
  Budget& memory_;
};

}  // namespace

std::unique_ptr<GraphDevice> make_cpu_graphs(ThreadPool& pool, Budget& memory) {
  return std::make_unique<CpuGraphs>(pool, memory);
}

}  // namespace pgexact
