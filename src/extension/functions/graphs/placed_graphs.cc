#include "extension/functions/graphs/placed_graphs.h"

#include "device/cpu/cpu_device.h"
#include "ipc/remote_graphs.h"

namespace pgexact {

void run_on_graph_device(Placement& placement, const std::function<bool(const Costs&)>& faster,
                         const std::function<void(GraphDevice&)>& work) {
  if (WorkerLink* link = placement.choose(faster)) {
    try {
      const Placement::Timer timer = placement.time_worker();
      ipc::RemoteGraphs remote(link->client());
      return work(remote);
    } catch (const ipc::ConnectionError& error) {
      placement.fall_back(error);
    }
  }
  const Placement::Timer timer = placement.time_backend();
  work(*backend_device().graphs());
}

}  // namespace pgexact
