// Kernels for graphs and state machines: a thread for each edge, or for each machine.
#include "device/cuda/graph_kernels.h"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 256;

// A level may be read while another thread moves it, which at worst takes another sweep.
__global__ void sweep(GraphSpec spec, const Edge* edges, size_t count, uint32_t* levels,
                      uint32_t* changed) {
  const size_t i = size_t{blockIdx.x} * block_threads + threadIdx.x;
  if (i >= count) return;
  const Edge edge = edges[i];
  const uint32_t from = levels[edge.source];
  const uint32_t to = levels[edge.target];
  if (spec.rule == LevelRule::longest) {
    if (to > from) return;
    atomicMax(&levels[edge.target], from + 1);
  } else if (from < spec.last_level && from + 1 < to) {
    atomicMin(&levels[edge.target], from + 1);
  } else if (spec.rule == LevelRule::nearest_either_way && to < spec.last_level && to + 1 < from) {
    atomicMin(&levels[edge.source], to + 1);
  } else {
    return;
  }
  *changed = 1;
}

__global__ void move_machines(const uint64_t* required, const Move* moves, uint32_t steps,
                              Machine* machines, size_t count) {
  const size_t i = size_t{blockIdx.x} * block_threads + threadIdx.x;
  if (i >= count) return;
  Machine machine = machines[i];
  for (; steps > 0; --steps) {
    uint32_t at = machine.state;
    while ((required[at] & ~machine.flags) != 0) ++at;
    if (!take_step(machine, moves[at])) break;
  }
  machines[i] = machine;
}

unsigned blocks_for(size_t count) { return static_cast<unsigned>(count / block_threads + 1); }

}  // namespace

void launch_sweep(cudaStream_t stream, const Graph& graph, uint32_t* levels, uint32_t* changed) {
  sweep<<<blocks_for(graph.edges.size()), block_threads, 0, stream>>>(
      graph.spec, graph.edges.data(), graph.edges.size(), levels, changed);
}

void launch_move(cudaStream_t stream, const Transitions& table, uint32_t steps,
                 std::span<Machine> machines) {
  move_machines<<<blocks_for(machines.size()), block_threads, 0, stream>>>(
      table.required.data(), table.moves.data(), steps, machines.data(), machines.size());
}

}  // namespace pgexact::cuda
