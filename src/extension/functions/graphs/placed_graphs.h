// Runs work for a GraphDevice in the worker or in the backend.
#pragma once

#include "device/graph_device.h"
#include "extension/offload/placement.h"

namespace pgexact {

// If the worker fails, the work runs again in the backend. `faster` is as for Placement::choose().
void run_on_graph_device(Placement& placement, const std::function<bool(const Costs&)>& faster,
                         const std::function<void(GraphDevice&)>& work);

}  // namespace pgexact
