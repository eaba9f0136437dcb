// Launchers of the kernels behind GraphDevice. All pointers are to device memory. A launcher only
// queues its work; Stream::finish() waits for it and reports a failure.
#pragma once

#include <cuda_runtime_api.h>

#include "device/graph_device.h"

namespace pgexact::cuda {

// Goes over every edge, and moves its target's level towards what the rule gives. Sets `changed` if
// it moves any. Nearest levels start from no_level, and longest ones from 0.
void launch_sweep(cudaStream_t stream, const Graph& graph, uint32_t* levels, uint32_t* changed);

void launch_move(cudaStream_t stream, const Transitions& table, uint32_t steps,
                 std::span<Machine> machines);

}  // namespace pgexact::cuda
