#include "worker/calibration.h"

#include <unistd.h>

#include <thread>

#include "cost/measurement.h"
#include "device/cpu/cpu_device.h"
#include "ipc/socket.h"
#include "util/stopwatch.h"

namespace pgexact {
namespace {

double measure_round_trip() {
  constexpr int trips = 20;
  const std::pair<ipc::Socket, ipc::Socket> ends = ipc::Socket::pair();
  const std::jthread echo([&] {
    std::array<std::byte, 1> packet{};
    for (int i = 0; i < trips; ++i) ends.second.send(ends.second.receive(packet));
  });
  std::array<std::byte, 1> packet{};
  std::array<double, trips> times{};
  for (double& time : times) {
    // Both ends sleep between real requests, and waking them is most of the cost.
    usleep(200);
    time = best_time(1, [&] {
      ends.first.send(packet);
      ends.first.receive(packet);
    });
  }
  std::sort(times.begin(), times.end());
  return 2 * times[trips / 2];
}

}  // namespace

Costs measure_costs(DeviceQueue& queue) {
  Device& device = queue.device();
  CpuDevice backend(1);
  Costs costs{measure_device(backend), {}, measure_round_trip(), measure_copy()};
  queue.change([&] { costs.worker = measure_device(device); });
  // The cpu device walks a graph on one thread too.
  if (device.kind() == backend.kind()) costs.worker.edge = costs.backend.edge;
  return cost::without_contention(costs, device.least_speedup());
}

}  // namespace pgexact
