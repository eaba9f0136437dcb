// pgexact-worker: computes for the backends of one cluster. Its launcher starts it in the data
// directory.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "core/costs.h"
#include "core/cpu_device.h"
#include "core/stopwatch.h"
#include "ipc/protocol.h"
#include "ipc/socket.h"
#include "worker/connection.h"
#include "worker/devices.h"
#include "worker/options.h"
#include "worker/worker.h"

namespace pgexact {
namespace {

constexpr int status_interval_ms = 100;

// The worker holds nothing that must outlive it, and always leaves with status 0 where it can: a
// postmaster that is PID 1 adopts orphans, and takes any other end for a crashed backend.
[[noreturn]] void leave(int /*signal*/ = 0) { _exit(0); }

[[noreturn]] void fail(const ipc::Socket& launcher, const char* error) {
  ipc::Status status{};
  status.version = ipc::protocol_version;
  status.error.assign(error);
  try {
    launcher.send(ipc::bytes_of(status));
  } catch (const ipc::ConnectionError&) {
    // The launcher is gone, and nobody is left to tell.
  }
  leave();
}

void prepare_process() {
  for (const int signal : {SIGTERM, SIGQUIT}) std::signal(signal, leave);
  // The postmaster sends these to the launcher's whole process group.
  for (const int signal : {SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGPIPE}) std::signal(signal, SIG_IGN);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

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

Costs measure_costs(Device& device) {
  CpuDevice backend(1);
  Costs costs{measure_device(backend), measure_device(device), measure_round_trip(),
              measure_copy()};
  if (device.kind() == backend.kind()) {
    // The same code on more threads is not slower; the host was busy while it was timed.
    for (const auto rate : {&DeviceCosts::load, &DeviceCosts::coded, &DeviceCosts::full,
                            &DeviceCosts::dense, &DeviceCosts::code}) {
      costs.worker.*rate = std::min(costs.worker.*rate, costs.backend.*rate);
    }
  }
  return costs;
}

ipc::Socket listen_privately() {
  mkdir(ipc::socket_directory, 0700);
  if (chmod(ipc::socket_directory, 0700) != 0) ipc::throw_system_error("make the socket directory");
  return ipc::Socket::listen(ipc::socket_path);
}

void accept_forever(Worker& worker, const ipc::Socket& listener, const ipc::Socket& launcher) {
  while (true) {
    try {
      std::thread([&worker, &launcher, socket = listener.accept()] {
        try {
          serve_connection(worker, socket);
        } catch (const DeviceError& error) {
          fail(launcher, error.what());
        }
      }).detach();
    } catch (const std::exception& error) {
      worker.note_error(error.what());
      usleep(10'000);  // out of descriptors or threads, most likely
    }
  }
}

void sweep_forever(Worker& worker) {
  while (true) {
    sleep(1);
    try {
      worker.residency().sweep();
    } catch (const std::exception& error) {
      worker.note_error(error.what());
    }
  }
}

[[noreturn]] void run(const Options& options, const ipc::Socket& launcher) {
  const size_t default_pinned = std::min(host_memory_bytes() / 5, size_t{4} << 30);
  Worker worker(open_devices(options),
                options.pinned_memory > 0 ? options.pinned_memory : default_pinned);
  Device& first = *worker.cards().front().device;
  const size_t count = worker.cards().size();
  ipc::Status status{};
  status.version = ipc::protocol_version;
  status.ready = 1;
  status.device.assign(first.kind());
  status.device_name.assign(first.name() +
                            (count > 1 ? " and " + std::to_string(count - 1) + " more" : ""));
  for (const Card& card : worker.cards()) status.device_limit += card.device->memory().limit();
  status.pinned_limit = worker.pinned().limit();
  status.costs = measure_costs(first);

  const ipc::Socket listener = listen_privately();
  std::thread([&] { accept_forever(worker, listener, launcher); }).detach();
  std::thread([&] { sweep_forever(worker); }).detach();
  try {
    do {
      status.device_bytes = 0;
      for (const Card& card : worker.cards()) status.device_bytes += card.device->memory().used();
      status.pinned_bytes = worker.pinned().used();
      status.error.assign(worker.last_error());
      launcher.send(ipc::bytes_of(status));
    } while (!launcher.readable(status_interval_ms));
  } catch (const std::exception&) {
    // Other threads are using `worker`, so this frame must not unwind.
  }
  leave();
}

}  // namespace
}  // namespace pgexact

int main(int argc, char** argv) {
  using namespace pgexact;
  struct stat launcher_end {};
  if (fstat(ipc::launcher_descriptor, &launcher_end) != 0 || !S_ISSOCK(launcher_end.st_mode)) {
    std::fputs("pgexact-worker is started by PostgreSQL: add pgexact to shared_preload_libraries\n",
               stderr);
    return 2;
  }
  prepare_process();
  const ipc::Socket launcher{ipc::Descriptor(ipc::launcher_descriptor)};
  try {
    run(parse_options(std::span(argv, static_cast<size_t>(argc)).subspan(1)), launcher);
  } catch (const std::exception& error) {
    fail(launcher, error.what());
  }
}
